"""How a Dispatch ends: what becomes of its Task, its attempt and the work that follows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from foreman.model.dispatch import DispatchBrief, Escalation, GateResult, Stage, Step
from foreman.model.outcome import MEANINGS, Outcome
from foreman.model.task import Block, BlockedOn, TaskState
from foreman.model.turn import ACCOUNT_FAILURES, PASSING_FAILURES, Failure, FailureKind
from foreman.text import clip, plural

MAX_BACKOFF_SECONDS = 300
MAX_REMOTE_BACKOFF_SECONDS = 30
# Tries at a remote: a few if it looks like a mistake, and twelve hours' worth for an outage.
TRIES_FOR_A_MISTAKE = 2
TRIES_FOR_AN_OUTAGE = 12 * 3600 // MAX_REMOTE_BACKOFF_SECONDS
MAX_CRASHES = 5


# When a host dies, nothing says which of its Tasks was the cause. One that was there this many
# times gets a host to itself, so that the next death is its own and no neighbour's.
CRASHES_BEFORE_ISOLATION = 3


@dataclass(frozen=True)
class Successor:
    """The Dispatch that carries on. A step or stage of None means the same one again."""

    step: Step | None = None
    stage: Stage | None = None
    delay_seconds: float = 0
    same_attempt: bool = True
    remote_failure: bool = False
    crash: bool = False
    # None keeps those of the Dispatch that ends.
    needs: frozenset[str] | None = None
    brief: DispatchBrief | None = None
    escalation: Escalation | None = None


@dataclass(frozen=True)
class Ending:
    outcome: Outcome
    reason: str | None = None
    successor: Successor | None = None
    spends_retry: bool = False
    # None leaves these to the outcome.
    state: TaskState | None = None
    blocked_on: BlockedOn | None = None
    remedy: str | None = None

    def task_state(self, *, attempt_open: bool) -> TaskState:
        if self.successor is None:
            return self.state or MEANINGS[self.outcome].state
        return TaskState.RUNNING if attempt_open and self.successor.same_attempt else TaskState.TODO

    def block(self) -> Block:
        """For one that leaves its Task blocked."""
        on = self.blocked_on or MEANINGS[self.outcome].blocked_on
        return Block(on, self.reason or f"its last step ended as {self.outcome}.", self.remedy)


def completed() -> Ending:
    return Ending(Outcome.COMPLETED)


def blocked(outcome: Outcome, cause: str, remedy: str | None = None) -> Ending:
    """Give a `remedy` if a plain `retry` is not the answer. The reason then ends with it."""
    return Ending(outcome, f"{cause} {remedy}" if remedy else cause, remedy=remedy)


def interrupted(reason: str) -> Ending:
    return Ending(Outcome.INTERRUPTED, reason, Successor())


def over_budget(why: str) -> Ending:
    """The tick holds its successor back until there is something to spend."""
    return Ending(Outcome.OVER_BUDGET, f"its turn was stopped: {why}.", Successor())


def steered() -> Ending:
    return Ending(Outcome.STEERED, successor=Successor())


def branch_gone(name: str) -> Ending:
    """Pushing it again would bring back a branch that was merged and deleted."""
    reason = f'its branch "{name}" is no longer on the remote.'
    return Ending(Outcome.BRANCH_GONE, reason)


def work_elsewhere() -> Ending:
    reason = "the host that holds the finished turn's work is gone, so the turn runs again"
    return Ending(Outcome.INTERRUPTED, reason, Successor(stage=Stage.TURN))


def conflicted(files: Sequence[str], brief: DispatchBrief) -> Ending:
    reason = f"a merge conflicts in {clip(', '.join(files), 500)}, which goes to the Worker"
    resolve = Successor(
        Step.REPAIR, Stage.TURN, brief=replace(brief, cause=brief.cause or "conflict")
    )
    return Ending(Outcome.CONFLICT, reason, resolve)


def crashed(reason: str, *, crashes: int) -> Ending:
    """Costs no retry, but it is counted: the Task itself may be what kills its guard."""
    if crashes + 1 >= MAX_CRASHES:
        return blocked(Outcome.CRASHED, f"{reason}, for the {MAX_CRASHES}th time.")
    return Ending(Outcome.INTERRUPTED, reason, Successor(delay_seconds=crashes, crash=True))


def remote_unreachable(reason: str, *, outage: bool, remote_failures: int) -> Ending:
    if remote_failures >= (TRIES_FOR_AN_OUTAGE if outage else TRIES_FOR_A_MISTAKE):
        return blocked(
            Outcome.UNREACHABLE, f"{reason} Check the URL and the host's git credentials."
        )
    delay = min(2 ** min(remote_failures, 10), MAX_REMOTE_BACKOFF_SECONDS)
    return Ending(Outcome.UNREACHABLE, reason, Successor(delay_seconds=delay, remote_failure=True))


def after_failed_turn(
    failure: Failure, step: Step, *, retries_spent: int, retry_cap: int, backoff_seconds: float
) -> Ending:
    if failure.kind == FailureKind.OVER_BUDGET:
        return over_budget(failure.message)
    reason = f"the turn failed ({failure.kind}): {clip(failure.message, 1000)}"
    outcome = Outcome(failure.kind)
    # A follow-up belongs to the attempt that was handed off.
    same_attempt = step != Step.IMPLEMENT
    if failure.kind in ACCOUNT_FAILURES:
        return Ending(outcome, reason, Successor(same_attempt=same_attempt))
    if failure.kind not in PASSING_FAILURES and not failure.may_be_the_accounts:
        return blocked(outcome, reason)
    if retries_spent >= retry_cap:
        return blocked(outcome, f"{reason} That reaches the retry cap of {retry_cap}.")
    delay = min(backoff_seconds * 2**retries_spent, MAX_BACKOFF_SECONDS)
    successor = Successor(delay_seconds=delay, same_attempt=same_attempt)
    return Ending(outcome, reason, successor, spends_retry=True)


def after_report(outcome: str, summary: str, blockers: list[str]) -> Ending | None:
    """None when the work goes on to its Hand-off."""
    if outcome == "done":
        return None
    said = clip("; ".join([summary.rstrip("."), *blockers]), 2000)
    return blocked(Outcome(outcome), f"the Worker reported {outcome}: {said}")


def after_failed_recheck(task: str, result: GateResult) -> Ending:
    """No turn is spent: the commit may be a person's, who is not done with it."""
    remedy = f"Push a fix, or have the Worker try with: opsee foreman retry {task}"
    return blocked(Outcome.GATE_FAILED, f"{result.describe()} on {result.sha[:10]}.", remedy)


def after_failed_gate(result: GateResult, *, gate_round: int, gate_retries: int) -> Ending:
    if gate_round > gate_retries:
        tried = plural(gate_retries, "fix turn")
        return blocked(Outcome.GATE_FAILED, f"{result.describe()} after {tried}, which is the cap.")
    return Ending(Outcome.GATE_FAILED, result.describe(), Successor(Step.GATE, Stage.TURN))


def after_lapse(host: str, *, host_died: bool, crashes: int) -> Ending:
    if not host_died:
        return interrupted(f"host {host} could not renew its lease in time")
    if crashes + 1 >= MAX_CRASHES:
        return blocked(
            Outcome.CRASHED,
            f"its host has died {MAX_CRASHES} times under it, lately with nothing else running "
            f"there. See whether it uses up the memory or the disk of host {host}.",
        )
    return Ending(Outcome.INTERRUPTED, f"host {host} stopped answering", Successor(crash=True))
