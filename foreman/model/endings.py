"""How a Dispatch ends: what becomes of its Task, its attempt and the work that follows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from foreman.model.dispatches import GateResult, Stage, Step
from foreman.model.tasks import TaskState
from foreman.model.text import clip, plural
from foreman.model.turns import ACCOUNT_FAILURES, PASSING_FAILURES, Failure

MAX_BACKOFF_SECONDS = 300
MAX_SETBACK_SECONDS = 30
# Tries at a remote: a few if it looks like a mistake, and twelve hours' worth for an outage.
SETBACKS_FOR_A_MISTAKE = 2
SETBACKS_FOR_AN_OUTAGE = 12 * 3600 // MAX_SETBACK_SECONDS
MAX_CRASHES = 5


@dataclass(frozen=True)
class Successor:
    """The Dispatch that carries on. A step or stage of None means the same one again."""

    step: Step | None = None
    stage: Stage | None = None
    delay_seconds: float = 0
    same_attempt: bool = True
    setback: bool = False
    crash: bool = False
    # None keeps those of the Dispatch that ends.
    needs: frozenset[str] | None = None
    brief: Mapping[str, object] | None = None


@dataclass(frozen=True)
class Ending:
    outcome: str
    reason: str | None = None
    successor: Successor | None = None
    spends_retry: bool = False
    state: TaskState | None = None  # None leaves it to the outcome

    def task_state(self, *, attempt_open: bool) -> TaskState:
        if self.state:
            return self.state
        if self.successor is None:
            return TaskState.IN_REVIEW if self.outcome == "completed" else TaskState.BLOCKED
        return TaskState.RUNNING if attempt_open and self.successor.same_attempt else TaskState.TODO


def completed() -> Ending:
    return Ending("completed")


def blocked(outcome: str, reason: str) -> Ending:
    return Ending(outcome, reason)


def interrupted(reason: str) -> Ending:
    return Ending("interrupted", reason, Successor())


def steered() -> Ending:
    return Ending("steered", successor=Successor())


def branch_gone(name: str) -> Ending:
    """Pushing it again would bring back a branch that was merged and deleted."""
    reason = f'its branch "{name}" is no longer on the remote.'
    return Ending("branch_gone", reason, state=TaskState.IN_REVIEW)


def work_elsewhere() -> Ending:
    reason = "the host that holds the finished turn's work is gone, so the turn runs again"
    return Ending("interrupted", reason, Successor(stage=Stage.TURN))


def conflicted(files: Sequence[str], brief: Mapping[str, object]) -> Ending:
    reason = f"a merge conflicts in {clip(', '.join(files), 500)}, which goes to the Worker"
    resolve = Successor(Step.REPAIR, Stage.TURN, brief={"cause": "conflict", **brief})
    return Ending("conflict", reason, resolve)


def crashed(reason: str, *, crashes: int) -> Ending:
    """Costs no retry, but it is counted: the Task itself may be what kills its guard."""
    if crashes + 1 >= MAX_CRASHES:
        return blocked("crashed", f"{reason}, for the {MAX_CRASHES}th time.")
    return Ending("interrupted", reason, Successor(delay_seconds=crashes, crash=True))


def remote_unreachable(reason: str, *, outage: bool, setbacks: int) -> Ending:
    if setbacks >= (SETBACKS_FOR_AN_OUTAGE if outage else SETBACKS_FOR_A_MISTAKE):
        return blocked("unreachable", f"{reason} Check the URL and the host's git credentials.")
    delay = min(2 ** min(setbacks, 10), MAX_SETBACK_SECONDS)
    return Ending("unreachable", reason, Successor(delay_seconds=delay, setback=True))


def after_failed_turn(
    failure: Failure, step: Step, *, retries_spent: int, retry_cap: int, backoff_seconds: float
) -> Ending:
    reason = f"the turn failed ({failure.kind}): {clip(failure.message, 1000)}"
    # A follow-up belongs to the attempt that was handed off.
    same_attempt = step != Step.IMPLEMENT
    if failure.kind in ACCOUNT_FAILURES:
        return Ending(failure.kind, reason, Successor(same_attempt=same_attempt))
    if failure.kind not in PASSING_FAILURES:
        return blocked(failure.kind, reason)
    if retries_spent >= retry_cap:
        return blocked(failure.kind, f"{reason} That reaches the retry cap of {retry_cap}.")
    delay = min(backoff_seconds * 2**retries_spent, MAX_BACKOFF_SECONDS)
    successor = Successor(delay_seconds=delay, same_attempt=same_attempt)
    return Ending(failure.kind, reason, successor, spends_retry=True)


def after_report(outcome: str, summary: str, blockers: list[str]) -> Ending | None:
    """None when the work goes on to its Hand-off."""
    if outcome == "done":
        return None
    said = clip("; ".join([summary.rstrip("."), *blockers]), 2000)
    return blocked(outcome, f"the Worker reported {outcome}: {said}")


def after_failed_recheck(task: str, result: GateResult) -> Ending:
    """No turn is spent: the commit may be a person's, who is not done with it."""
    remedy = f"Push a fix, or have the Worker try with: opsee foreman retry {task}"
    return blocked("gate_failed", f"{result.describe()} on {result.sha[:10]}. {remedy}")


def after_failed_gate(result: GateResult, *, gate_round: int, gate_retries: int) -> Ending:
    if gate_round > gate_retries:
        tried = plural(gate_retries, "fix turn")
        return blocked("gate_failed", f"{result.describe()} after {tried}, which is the cap.")
    return Ending("gate_failed", result.describe(), Successor(Step.GATE, Stage.TURN))
