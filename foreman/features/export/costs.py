"""A feature run's turns, from the one ledger, rolled up. Absent is never zero."""

from collections.abc import Mapping, Sequence
from typing import Any

from foreman.views.usage.cost_text import Rollup

Entry = Mapping[str, Any]

# Each of a Rollup's counts of tokens, by the name that `run.json` has for it.
_TOKENS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "total_tokens": "total_tokens",
    "cache_creation_input_tokens": "cache_write_tokens",
    "cache_read_input_tokens": "cache_read_tokens",
}
_MISSING = {"model": ["model"], "usage": ["usage"], "cost": ["cost_total", "cost_currency"]}


def entry(turn: Entry) -> dict[str, Any]:
    known = {name: value for name, value in turn.items() if value is not None}
    if "cost_total" in known:
        known["cost_currency"] = "USD"
    rollup = _rollup([known])
    missing = [name for what in rollup.missing for name in _MISSING[what]]
    return known | {"status": rollup.status.value, "missing": missing}


def attribution(entries: Sequence[Entry], created_at: str) -> dict[str, Any]:
    """As `run.json` holds it."""
    totals = _totals(entries)
    return {
        "schema_version": 1,
        "updated_at": entries[-1]["recorded_at"] if entries else created_at,
        "status": totals["status"],
        "totals": totals,
        "by_agent": _grouped(entries, "agent"),
        "by_slice": _grouped(entries, "slice_id"),
        "entries": entries,
    }


def report(run_id: str, entries: Sequence[Entry]) -> dict[str, Any]:
    totals = _totals(entries)
    keys = {"agent": "agent", "step": "step", "slice": "slice_id"}
    groups = {name: _grouped(entries, key) for name, key in keys.items()}
    return {
        "schema_version": 1,
        "run_id": run_id,
        **{name: totals[name] for name in ("status", "entry_count", "request_count")},
        **{f"{name}_count": len(group) for name, group in groups.items()},
        "unattributed_step_entry_count": sum("step" not in each for each in entries),
        "totals": totals,
        **{f"by_{name}": group for name, group in groups.items()},
    }


def _grouped(entries: Sequence[Entry], key: str) -> dict[str, Any]:
    names = dict.fromkeys(each[key] for each in entries if key in each)
    return {name: _totals([it for it in entries if it.get(key) == name]) for name in names}


def _totals(entries: Sequence[Entry]) -> dict[str, Any]:
    rollup = _rollup(entries)
    amounts = {name: getattr(rollup, field) for name, field in _TOKENS.items()}
    if rollup.cost_usd is not None:
        amounts |= {"cost_total": rollup.cost_usd, "cost_currency": "USD"}
    missing = list(dict.fromkeys(name for each in entries for name in each["missing"]))
    return {
        "status": rollup.status.value,
        "entry_count": rollup.turns,
        "request_count": rollup.turns,
        **{name: amount for name, amount in amounts.items() if amount is not None},
        "mixed_currency": False,  # every vendor reports in dollars
        "missing": missing if entries else ["entries"],
    }


def _rollup(entries: Sequence[Entry]) -> Rollup:
    def reporting(*names: str) -> int:
        return sum(any(name in each for name in names) for each in entries)

    def total(name: str) -> Any:
        return round(sum(each.get(name, 0) for each in entries), 9) if reporting(name) else None

    return Rollup(
        name=None,
        title=None,
        turns=len(entries),
        turns_with_model=reporting("model"),
        turns_with_tokens=reporting(*_TOKENS),
        turns_with_cost=reporting("cost_total"),
        cost_usd=total("cost_total"),
        **{field: total(name) for name, field in _TOKENS.items()},
    )
