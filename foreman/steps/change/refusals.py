"""Work that cannot be pushed as it is: it goes back to the Worker once, and then to a person."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from foreman.model import ending as endings
from foreman.model.dispatch import DispatchBrief, SentBack, Stage, Step, policy_of
from foreman.model.ending import Ending, Successor
from foreman.model.outcome import Outcome
from foreman.text import clip, one_line


class Fault(StrEnum):
    UNFINISHED = "unfinished"
    ELSEWHERE = "elsewhere"
    COMMIT = "commit"
    MARKERS = "markers"
    PURGED = "purged"
    FILTER = "filter"
    POINTER = "pointer"
    SECRET = "secret"
    IGNORED = "ignored"


_REASONS = {
    Fault.UNFINISHED: "the Worker left git in the middle of",
    Fault.ELSEWHERE: "the Worker left some of its work off its branch, in",
    Fault.COMMIT: "what the Worker left uncommitted could not be committed:",
    Fault.MARKERS: "the Worker left conflict markers in",
    Fault.PURGED: "commits were removed from the remote, and without them its work conflicts in",
    Fault.FILTER: "a clean filter did not run, so these would be pushed unfiltered:",
    Fault.POINTER: "these are Git LFS pointers to content that is nowhere to be found:",
    Fault.SECRET: "its commits would publish",
    Fault.IGNORED: "all that the Worker changed is ignored by git:",
}
_REMEDIES = {
    Fault.FILTER: (
        " If the filter is not configured, have the Run Recipe's setup do that. For Git LFS, "
        "install git-lfs on the host."
    ),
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


def send_back(task: str, refusal: Refusal, step: Step, brief: DispatchBrief) -> Ending:
    asked, conflicted = (
        (brief.refusal.asked, brief.refusal.conflicted) if brief.refusal else ((), ())
    )
    reason = f"{_REASONS[refusal.fault]} {_listed(refusal)}. Nothing was pushed."
    if refusal.fault in asked:
        cause = (
            f"{reason} It was asked to mend that, and did not.{_REMEDIES.get(refusal.fault, '')}"
        )
        remedy = f"To try again: opsee foreman retry {task}"
        return endings.blocked(Outcome.HANDOFF_REFUSED, cause, remedy)
    sent = SentBack(
        refusal.fault,
        list(refusal.details),
        [*asked, refusal.fault],
        [*conflicted, *refusal.conflicted],
    )
    turn = None if policy_of(step).workers_turn else Step.REPAIR
    again = Successor(turn, Stage.TURN, brief=replace(brief, refusal=sent))
    return Ending(Outcome.HANDOFF_REFUSED, reason, again)


def _listed(refusal: Refusal) -> str:
    listed = one_line("; ".join(refusal.details)).rstrip(".")
    # A hook's verdict is at the end of its output.
    return listed[-1000:] if refusal.fault == Fault.COMMIT else clip(listed, 1000)
