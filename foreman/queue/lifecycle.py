"""A Task's lifecycle: every way in which its state changes.

Each function makes the move and does all that follows from it, in the caller's transaction. The
caller holds the Run's lock. `model/task.py` has the moves that are allowed.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

from sqlalchemy import Connection

from foreman.model.dispatch import NO_BRIEF, TRIALS, Claim, DispatchBrief, Stage, Step
from foreman.model.ending import Ending
from foreman.model.fleet.host import BROWSER, Incarnation
from foreman.model.outcome import Outcome
from foreman.model.stop import Stop
from foreman.model.task import Block, TaskRow, TaskState, may_move
from foreman.queue import (
    admission,
    blockers,
    breakers,
    dependents,
    dispatches,
    leases,
    runs,
    stacks,
    stop_requests,
    task_state,
    tasks,
)
from foreman.queue.record import attempts

# A restack waits this long after a merge, so that several in a row cost each branch only one.
NEXT_MERGE_SECONDS = 3.0


def admit(connection: Connection, run_id: int) -> None:
    """After a Run's Tasks were added or edited: queues each that is Ready, and blocks each that
    cannot run as it is."""
    _follow_drops(connection, run_id)
    _queue_ready(connection, run_id)
    resume_fixed(connection, run_id)


def enqueue(
    connection: Connection,
    task_id: int,
    step: Step,
    stage: Stage,
    *,
    needs: Iterable[str] = (),
    brief: DispatchBrief = NO_BRIEF,
    reason: str | None = None,
    delay_seconds: float = 0,
) -> bool:
    """Queues one step for a Task, as part of its latest attempt if it has had one.

    False, with nothing changed, if the Task is finished, or if it or its branch has a Dispatch.
    """
    task = tasks.get(connection, task_id)
    state = TaskState.RUNNING if task.attempts else TaskState.TODO
    if not may_move(task.kind, task.state, state):
        return False
    if not dispatches.add_follow_up(connection, task, step, stage, needs, brief, delay_seconds):
        return False
    task_state.move(connection, state, {task_id: reason})
    if step != Step.RETRIAL:
        runs.wake(connection, task.initiative_id)
    return True


def claim(
    connection: Connection,
    dispatch_id: int,
    me: Incarnation,
    lease_seconds: float,
    token: int | None = None,
) -> Claim | None:
    """Starts a reserved Dispatch on a host. It takes the Run's lock itself.

    `token` is the one that the host drew to prepare it.
    """
    if claimed := leases.acquire(connection, dispatch_id, me, lease_seconds, token):
        task_state.move(connection, TaskState.RUNNING, {claimed.task_id: None})
    return claimed


def settle(connection: Connection, dispatch_id: int, ending: Ending) -> Ending:
    """Ends a Dispatch: its Slot, its attempt, its Task and its successor.

    The caller holds the lease, or has proof that it lapsed. Returns the ending as it was recorded,
    since a person's control takes the place of the host's.
    """
    ending = stop_requests.applied_to(connection, dispatch_id, ending)
    ended, successor = dispatches.end(connection, dispatch_id, ending.outcome), ending.successor
    run_id, task_id = ended.run_id, ended.task_id
    state = ending.task_state(attempt_open=ended.attempt_id is not None)
    attempts.change_open(connection, task_id, reason=ending.reason)
    if not (successor.same_attempt if successor else state == TaskState.RUNNING):
        attempts.close(connection, task_id, ending.outcome, ending.reason)
    why = ending.block() if state == TaskState.BLOCKED else ending.reason
    task_state.move(connection, state, {task_id: why}, ending.outcome)
    if successor is None and ended.step in TRIALS:
        return ending  # it is no news to the Breakers or the Run, unless its answer is
    if successor is None:
        breakers.note_ending(connection, run_id, state, ending.outcome)
    if ending.spends_retry:
        tasks.spend_retry(connection, task_id)
    # A Run of one dispatch starts no second attempt.
    if successor and (successor.same_attempt or not runs.get(connection, run_id).only_task_id):
        dispatches.add_successor(connection, ended, successor)
        return ending
    if ending.outcome == Outcome.COMPLETED:
        restack_if_stale(connection, task_id)
    follow_change(connection, run_id, [task_id])
    if state == TaskState.TODO and successor is None:
        _queue_ready(connection, run_id, [task_id])
    return ending


def block(connection: Connection, run_id: int, blocks: Mapping[int, Block]) -> None:
    """A Task that a host is working on is blocked once that host has stopped."""
    _stop(connection, run_id, TaskState.BLOCKED, Stop.CANCEL, Outcome.STOPPED, blocks)


def finish(connection: Connection, run_id: int, task_id: int) -> None:
    _stop(connection, run_id, TaskState.DONE, Stop.DONE, Outcome.COMPLETED, {task_id: None})


def drop(connection: Connection, run_id: int, reasons: Mapping[int, str]) -> None:
    _stop(connection, run_id, TaskState.DROPPED, Stop.DROP, Outcome.DROPPED, reasons)


def send_to_review(
    connection: Connection, run_id: int, task_id: int, reason: str | None = None
) -> None:
    """For a Task that has no Dispatch, and whose checks have passed."""
    if task_state.move(connection, TaskState.IN_REVIEW, {task_id: reason}):
        restack_if_stale(connection, task_id)
        follow_change(connection, run_id, [task_id])


def reopen(connection: Connection, run_id: int, reasons: Mapping[int, str | None]) -> None:
    """Sends Tasks that have no Dispatch back to `todo`, and queues those that are Ready."""
    if moved := task_state.move(connection, TaskState.TODO, reasons):
        follow_change(connection, run_id, moved)
        _queue_ready(connection, run_id, moved)


def hold(connection: Connection, task_id: int, reason: str | None) -> None:
    """Keeps a Task from starting until it is labelled again. A turn under way goes on."""
    task = tasks.get(connection, task_id)
    if task.state != TaskState.RUNNING:
        dispatches.withdraw(connection, [task_id])
    tasks.set_columns(connection, [task_id], held=True)
    set_reason(connection, task, reason)


def set_reason(connection: Connection, task: TaskRow, reason: str | None) -> None:
    """Says what a Task is waiting for. One that has stopped keeps the reason why it did."""
    if task.state in (TaskState.TODO, TaskState.RUNNING):
        task_state.move(connection, task.state, {task.id: reason})


def follow_change(
    connection: Connection, run_id: int, task_ids: Sequence[int], *, merged: bool = False
) -> None:
    """After Tasks came to rest, or their branches moved: tells all that depends on them."""
    _follow_drops(connection, run_id)
    related = stacks.related(connection, task_ids)
    if waiting := [task_id for task_id, state in related.items() if state == TaskState.TODO]:
        _queue_ready(connection, run_id, waiting)
    for task_id, state in related.items():
        if state == TaskState.IN_REVIEW:
            restack_if_stale(connection, task_id, NEXT_MERGE_SECONDS if merged else 0)
    resume_fixed(connection, run_id)
    dependents.tell_watchers(connection, run_id, task_ids)
    runs.wake(connection, run_id)


def restack_if_stale(connection: Connection, task_id: int, delay_seconds: float = 0) -> None:
    if stacks.is_stale(connection, task_id):
        enqueue(connection, task_id, Step.RESTACK, Stage.HANDOFF, delay_seconds=delay_seconds)


def resume_fixed(connection: Connection, run_id: int) -> bool:
    """Checks again each Task whose Defects have no fix still to come. True if there was one."""
    resumed = False
    for fixed in dependents.fixed(connection, run_id):
        if fixed.still_waits:
            if not _check_again(connection, fixed):
                continue  # its branch is busy, and the end of that Dispatch leads back here
            resumed = True
        dependents.stop_awaiting_fixes(connection, fixed.verdict_id)
    return resumed


def _check_again(connection: Connection, fixed: dependents.FixedRound) -> bool:
    if fixed.closed_by_hand:  # so the branch may hold a commit that no Gate has passed
        return enqueue(connection, fixed.task_id, Step.GATE, Stage.GATES)
    return enqueue(connection, fixed.task_id, Step.VERIFY, Stage.TURN, needs=[BROWSER])


def _stop(
    connection: Connection,
    run_id: int,
    state: TaskState,
    stop: Stop,
    outcome: Outcome,
    reasons: Mapping[int, Block | str | None],
) -> None:
    """Tasks that are finished stay as they are."""
    reasons = {it: reasons[it] for it in tasks.unfinished_among(connection, list(reasons))}
    running = stop_requests.request(connection, stop, reasons)
    idle = {task_id: why for task_id, why in reasons.items() if task_id not in running}
    for task_id in attempts.open_among(connection, list(idle)):
        why = idle[task_id]
        attempts.close(connection, task_id, outcome, why.reason if isinstance(why, Block) else why)
    if moved := task_state.move(connection, state, idle):
        follow_change(connection, run_id, moved, merged=state == TaskState.DONE)


def _queue_ready(connection: Connection, run_id: int, among: Collection[int] | None = None) -> None:
    ready, refused = admission.sort_out(connection, run_id, among)
    if ready:
        dispatches.add_first(connection, ready)
        runs.wake(connection, run_id)
    if refused:
        block(connection, run_id, refused)


def _follow_drops(connection: Connection, run_id: int) -> None:
    if not dependents.any_dropped(connection, run_id):
        return
    blockers.forget_clashes_with_dropped(connection, run_id)
    if fixes := dependents.fixes_of_dropped(connection, run_id):
        drop(connection, run_id, fixes)
    to_block, freed = dependents.of_dropped(connection, run_id)
    if to_block:
        block(connection, run_id, to_block)
    if freed:
        reopen(connection, run_id, dict.fromkeys(freed))
