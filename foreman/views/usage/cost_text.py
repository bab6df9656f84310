"""Spend as the vendors reported it. An estimate is named as one, and absent is never zero."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any

from foreman.text import dollars, plural

GROUPINGS = ("run", "task", "account", "step", "role", "model", "escalation")


class Coverage(StrEnum):
    AVAILABLE = "available"  # every turn named its model, its tokens and its cost
    PARTIAL = "partial"
    UNAVAILABLE = "unavailable"  # no turn reported tokens or a cost


@dataclass(frozen=True)
class Rollup:
    """The sums over some finished turns, each of which counts only its own share."""

    name: str | None  # None for the total, and for turns that named no model
    title: str | None
    turns: int
    turns_with_model: int
    turns_with_tokens: int
    turns_with_cost: int
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None
    cache_write_tokens: int | None
    total_tokens: int | None
    cost_usd: float | None
    turns_estimated: int = 0

    @property
    def missing(self) -> list[str]:
        reported = {
            "model": self.turns_with_model,
            "usage": self.turns_with_tokens,
            "cost": self.turns_with_cost,
        }
        absent = [what for what, count in reported.items() if count < self.turns]
        return absent if self.turns else ["turns"]

    @property
    def status(self) -> Coverage:
        if not (self.turns_with_tokens or self.turns_with_cost):
            return Coverage.UNAVAILABLE
        return Coverage.PARTIAL if self.missing else Coverage.AVAILABLE

    def as_data(self) -> dict[str, Any]:
        return asdict(self) | {"status": self.status, "missing": self.missing}


@dataclass(frozen=True)
class SpendReport:
    totals: Rollup
    groups: Mapping[str, Sequence[Rollup]]  # by each of GROUPINGS


def tokens(count: int | None) -> str:
    return "-" if count is None else f"{count:,}"


def cost_of(rollup: Mapping[str, Any]) -> str:
    """A sum that some turns are missing from is only a floor, and is marked as one."""
    if rollup["cost_usd"] is None:
        return "-"
    floor = rollup["turns_with_cost"] < rollup["turns"]
    return ("≥" if floor else "") + dollars(rollup["cost_usd"])


def tokens_of(rollup: Mapping[str, Any]) -> str:
    floor = rollup["total_tokens"] is not None and rollup["turns_with_tokens"] < rollup["turns"]
    return ("≥" if floor else "") + tokens(rollup["total_tokens"])


def coverage_note(rollup: Mapping[str, Any]) -> str | None:
    gaps = [
        f"{plural(silent, 'turn')} reported no {what}"
        for what in ("tokens", "cost")
        if (silent := rollup["turns"] - rollup[f"turns_with_{what}"])
    ]
    notes = [f"{', and '.join(gaps)}. What is missing is unknown, not zero."] if gaps else []
    if estimated := rollup["turns_estimated"]:
        notes.append(f"The cost of {plural(estimated, 'turn')} cut short is estimated from tokens.")
    return " ".join(notes) or None
