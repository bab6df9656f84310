"""What a person's control does to the end of a Dispatch.

The request is written on the Dispatch under its Run's lock, and read by whoever settles it. So it
holds even if the turn ends by itself at the same moment, or the host dies before it hears.
"""

from dataclasses import dataclass
from enum import StrEnum

from foreman.model.dispatch import NO_BRIEF, DispatchBrief, Stage, Step, policy_of
from foreman.model.ending import Ending, Successor
from foreman.model.outcome import MEANINGS, Outcome
from foreman.model.task import BlockedOn, TaskState


class Stop(StrEnum):
    CANCEL = "cancel"
    STEER = "steer"
    ATTACH = "attach"
    RELEASE = "release"
    DONE = "done"
    DROP = "drop"


@dataclass(frozen=True)
class PendingControls:
    stop: Stop | None = None
    # Of a cancel or a drop.
    reason: str | None = None
    blocked_on: BlockedOn | None = None
    remedy: str | None = None
    has_guidance: bool = False
    holder: str | None = None  # who has the Task attached
    session_host: str | None = None


def carry_on(why: str) -> Successor:
    """The Worker goes on within its attempt, even if its vendor has no sessions."""
    return Successor(
        Step.IMPLEMENT, Stage.TURN, needs=frozenset(), brief=DispatchBrief(continued=why)
    )


def open_terminal(session_host: str | None) -> Successor:
    needs = frozenset({f"host:{session_host}"})
    return Successor(Step.ATTACH, Stage.TURN, needs=needs, brief=NO_BRIEF)


def attached_to(holder: str) -> str:
    return f"{holder} has it attached. `opsee foreman release` hands it back to the fleet."


def apply_controls(ending: Ending, step: Step, stage: Stage, pending: PendingControls) -> Ending:
    if pending.stop == Stop.CANCEL:
        return Ending(
            Outcome.STOPPED, pending.reason, blocked_on=pending.blocked_on, remedy=pending.remedy
        )
    if pending.stop == Stop.DROP:
        return Ending(Outcome.DROPPED, pending.reason)
    if pending.stop == Stop.DONE:
        return Ending(Outcome.COMPLETED, state=TaskState.DONE)
    if pending.holder and pending.stop == Stop.ATTACH:
        return Ending(
            Outcome.ATTACHED, attached_to(pending.holder), open_terminal(pending.session_host)
        )
    if pending.holder:
        reason = ending.reason if ending.outcome == Outcome.NO_TERMINAL else None
        said = " ".join(filter(None, [reason, attached_to(pending.holder)]))
        return Ending(Outcome.ATTACHED, said)
    if step == Step.ATTACH and pending.stop != Stop.RELEASE:
        # A planning session. With nobody at it any more, it is not one to rescue.
        return Ending(ending.outcome, ending.reason, state=TaskState.DONE)
    if pending.stop == Stop.RELEASE:
        return Ending(Outcome.RELEASED, None, carry_on("release"))
    if pending.has_guidance and (pending.stop == Stop.STEER or MEANINGS[ending.outcome].last_turn):
        mid_turn = policy_of(step).workers_turn and stage == Stage.TURN
        same = mid_turn and step != Step.IMPLEMENT
        return Ending(Outcome.STEERED, None, Successor() if same else carry_on("steer"))
    return ending
