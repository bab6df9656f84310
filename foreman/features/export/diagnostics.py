"""The diagnostics envelope. It is worked out when asked for, and never stored."""

from collections.abc import Iterator, Mapping
from typing import Any

from foreman.features.preconditions import damage
from foreman.features.state import Feature, now

# The most pressing first.
_CLASSIFICATIONS = ("invalid", "blocked", "needs-human", "recoverable", "terminal")
_CONDITIONS = (
    *("invalid-run-state", "missing-worktree", "missing-heartbeat-process"),
    *("stale-heartbeat", "protected-gate", "terminal-run"),
)
_STATUS_AND_SEVERITY = {
    "invalid": ("error", "critical"),
    "blocked": ("error", "error"),
    "needs-human": ("warning", "warning"),
    "recoverable": ("warning", "warning"),
    "terminal": ("ok", "info"),
    "healthy": ("ok", "info"),
}
Item = dict[str, Any]


def diagnose(feature: Feature, lapsed: Mapping[int, str], held_up: Mapping[int, str]) -> Item:
    """By Task: `lapsed` has the host whose lease ran out, `held_up` why none can take the work."""
    items = sorted(
        [*_of_state(feature), *_of_liveness(feature, lapsed, held_up)],
        key=lambda item: (
            _CLASSIFICATIONS.index(item["classification"]),
            _CONDITIONS.index(item["condition"]),
        ),
    )
    classification = items[0]["classification"] if items else "healthy"
    status, severity = _STATUS_AND_SEVERITY[classification]
    return {
        "schema_version": 1,
        "checked_at": now(),
        "authoritative": classification != "invalid",
        "status": status,
        "severity": severity,
        "classification": classification,
        "summary": items[0]["message"] if items else "No diagnostics",
        "items": items,
    }


def _item(
    condition: str, classification: str, message: str, action: str, **evidence: object
) -> Item:
    status, severity = _STATUS_AND_SEVERITY[classification]
    liveness_only = "heartbeat" in condition
    source = (
        {"source": "leases", "liveness_only": True} if liveness_only else {"source": "run.json"}
    )
    return {
        "condition": condition,
        "classification": classification,
        "severity": severity,
        "status": status,
        "message": message,
        "action": action,
        "authoritative": not liveness_only,
        "checked_at": now(),
        "evidence": source | evidence,
    }


def _of_state(feature: Feature) -> Iterator[Item]:
    name, halt = feature.name, feature.halt
    if problems := damage(feature):
        action = "Trust nothing in it. Restore the database, or start the feature again."
        yield _item("invalid-run-state", "invalid", f"{'; '.join(problems)}.", action)
    if halt and halt.cause == "branch":
        action = f"Put the branch back, then run: opsee factory resume {name}"
        yield _item("missing-worktree", "blocked", halt.reason, action, branch=feature.branch)
    if gate := feature.pending_approval:
        action = (
            f"opsee factory show {name} {gate}, then: opsee factory answer {name} {gate} approve"
        )
        message = f"The {gate} Approval awaits an answer."
        yield _item("protected-gate", "needs-human", message, action, gate=gate)
    if feature.status == "completed":
        task = feature.ending.get("task")  # which an earlier release did not keep
        action = f"To see whether it is ready: opsee foreman {f'why {task}' if task else 'review'}"
        yield _item("terminal-run", "terminal", feature.ending["summary"], action)
    elif feature.status == "partial":
        action = f"To build the rest: opsee factory continue {name}"
        yield _item("terminal-run", "terminal", feature.ending["reason"], action)
    elif feature.status != "running":
        again = f"continue {name}" if feature.status == "blocked" else "start"
        action = f"To try again: opsee factory {again}. To drop it: opsee factory cleanup {name}"
        yield _item("terminal-run", feature.status, feature.ending["reason"], action)


def _of_liveness(
    feature: Feature, lapsed: Mapping[int, str], held_up: Mapping[int, str]
) -> Iterator[Item]:
    if feature.halt and feature.halt.cause != "branch":
        action = f"opsee factory resume {feature.name}"
        yield _item("missing-heartbeat-process", "recoverable", feature.halt.reason, action)
    for order in feature.orders.values():
        if host := lapsed.get(order.task_id):
            message = f"Host {host} has stopped renewing its lease on {order.subject}."
            action = "The next tick hands the work on. If none comes: opsee foreman doctor"
            yield _item("stale-heartbeat", "recoverable", message, action, host=host)
        elif reason := held_up.get(order.task_id):
            message = f"Its next step ({order.subject}) cannot start: {reason}"
            yield _item("missing-heartbeat-process", "recoverable", message, "opsee foreman status")
