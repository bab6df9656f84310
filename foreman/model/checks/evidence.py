"""Evidence: what the Foreman itself found out about a change. No agent's claim is part of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from foreman.model.checks.finding import Finding


class Proof(StrEnum):
    """What a change's new tests showed on its base."""

    FAILS = "fails without the change"
    PASSES = "passes without it"
    NO_TEST = "adds no test"
    NOT_RUN = "could not be run without the change"


@dataclass(frozen=True)
class DiffSize:
    files: int
    added: int
    removed: int


@dataclass(frozen=True)
class Evidence:
    sha: str
    # The commit that the change is measured against.
    start: str
    # A digest of the change and its contract, which a clean restack leaves as it was.
    change: str
    size: DiffSize
    # Only the first few hundred.
    files: Sequence[str]
    proof: Proof
    findings: Sequence[Finding]
    # The tip of the base branch when the Gates ran, if the commit holds it.
    base_tip: str | None

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> "Evidence":
        typed = {
            "size": DiffSize(**stored["size"]),
            "proof": Proof(stored["proof"]),
            "findings": [*map(Finding.of, stored["findings"])],
        }
        return cls(**{**stored, **typed})
