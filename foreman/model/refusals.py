"""Work that cannot be pushed as it is: it goes back to the Worker once, and then to a person."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from foreman.model import endings
from foreman.model.dispatches import Stage, Step
from foreman.model.endings import Ending, Successor
from foreman.model.text import clip, one_line

REFUSED = "handoff_refused"
_KEY = "refusal"


class Fault(StrEnum):
    UNFINISHED = "unfinished"
    ELSEWHERE = "elsewhere"
    COMMIT = "commit"
    MARKERS = "markers"
    PURGED = "purged"
    FILTER = "filter"
    SECRET = "secret"
    IGNORED = "ignored"


_REASONS = {
    Fault.UNFINISHED: "the Worker left git in the middle of",
    Fault.ELSEWHERE: "the Worker left some of its work off its branch, in",
    Fault.COMMIT: "what the Worker left uncommitted could not be committed:",
    Fault.MARKERS: "the Worker left conflict markers in",
    Fault.PURGED: "commits were removed from the remote, and without them its work conflicts in",
    Fault.FILTER: "a clean filter did not run, so these would be pushed unfiltered:",
    Fault.SECRET: "its commits would publish",
    Fault.IGNORED: "all that the Worker changed is ignored by git:",
}
_REMEDIES = {
    Fault.FILTER: " If the filter is not configured, have the Run Recipe's setup do that.",
    Fault.SECRET: (
        " A made-up key or token needs its path in the recipe's allow_secrets. A host's value that "
        "is no secret needs to be on the base branch, as in a .env.example."
    ),
}


@dataclass(frozen=True)
class Refusal:
    fault: Fault
    details: Sequence[str]
    # The files that are known to have had a conflict.
    conflicted: Sequence[str] = ()


def send_back(task: str, refusal: Refusal, step: Step, brief: Mapping[str, Any]) -> Ending:
    earlier = in_brief(brief) or {"asked": [], "conflicted": []}
    reason = f"{_REASONS[refusal.fault]} {_listed(refusal)}. Nothing was pushed."
    if refusal.fault in earlier["asked"]:
        remedy = f"{_REMEDIES.get(refusal.fault, '')} To try again: opsee foreman retry {task}"
        return endings.blocked(REFUSED, f"{reason} It was asked to mend that, and did not.{remedy}")
    asked = {
        "fault": refusal.fault,
        "details": list(refusal.details),
        "asked": [*earlier["asked"], refusal.fault],
        "conflicted": [*earlier["conflicted"], *refusal.conflicted],
    }
    turn = Step.REPAIR if step == Step.RESTACK else None
    return Ending(REFUSED, reason, Successor(turn, Stage.TURN, brief={**brief, _KEY: asked}))


def in_brief(brief: Mapping[str, Any]) -> Mapping[str, Any] | None:
    return brief.get(_KEY)


def forgotten(brief: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in brief.items() if name != _KEY}


def _listed(refusal: Refusal) -> str:
    listed = one_line("; ".join(refusal.details)).rstrip(".")
    # A hook's verdict is at the end of its output.
    return listed[-1000:] if refusal.fault == Fault.COMMIT else clip(listed, 1000)
