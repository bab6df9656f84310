"""What a Task is waiting for, and what would move it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, select, text

from foreman.db.tables import features
from foreman.fleet import accounts, control_plane
from foreman.model.checks.readiness import Standing
from foreman.model.dispatch import DispatchState, Stage, Step
from foreman.model.fleet.account import AccountState, AccountStatus
from foreman.model.scheduling.pins import eligible, unseen
from foreman.model.summary import TaskView
from foreman.model.task import Kind, TaskRow, TaskState
from foreman.queue import runs, tasks
from foreman.text import plural, rfc3339
from foreman.views import tasks as task_views
from foreman.views.event_text import doing, duration

_LAST_DISPATCH = text("""
    SELECT d.route, d.state, d.step, d.stage, h.name, a.name,
           extract(epoch FROM clock_timestamp() - d.claimed_at)::float8, d.expires_at, (
               SELECT count(*) FROM dispatches o
               WHERE o.state = 'queued' AND o.run_id = d.run_id AND o.lane = d.lane
                 AND (-o.priority, o.task_id) < (-d.priority, d.task_id)
           )
    FROM dispatches d
    LEFT JOIN hosts h ON h.id = d.host_id
    LEFT JOIN accounts a ON a.id = d.account_id
    WHERE d.task_id = :task ORDER BY d.id DESC LIMIT 1
""")


RESTART_BEAT = "Start the control plane again: opsee foreman down && opsee foreman up --detach"


@dataclass(frozen=True)
class LastDispatch:
    state: str
    step: str
    stage: str
    host: str | None
    account: str | None
    seconds: float | None  # since it was claimed
    expires_at: datetime | None
    ahead: int  # queued in its Run, and served before it


@dataclass(frozen=True)
class Situation:
    task: TaskView
    dispatch: LastDispatch | None = None
    blockers: Sequence[TaskView] = ()  # those that are not done
    accounts: Sequence[AccountStatus] = ()  # those that may serve it
    unseen: Sequence[str] = ()  # why others may not, under its Run's budget
    lands_on: str | None = None
    feature_run: str | None = None  # the one that it is a slice of
    # Its reason is what keeps it queued now, and not how its last Dispatch ended.
    held_up: bool = False
    beat_alive: bool = True


@dataclass(frozen=True)
class Explanation:
    sentence: str
    remedy: str | None = None  # None if it moves by itself, or the sentence says what to do


def of(connection: Connection, task: TaskRow) -> Situation:
    [view] = task_views.list_tasks(connection, task.initiative_id, only=[task.id])
    blockers = task_views.list_tasks(connection, None, only=view.after)
    run = runs.get(connection, task.initiative_id)
    route, *last = connection.execute(_LAST_DISPATCH, {"task": task.id}).first() or [""]
    statuses = accounts.statuses(connection)
    return Situation(
        task=view,
        dispatch=LastDispatch(*last) if last else None,
        blockers=[it for it in blockers if it.state != TaskState.DONE],
        accounts=eligible(route, run.preference, statuses, run.budgeted),
        unseen=list(unseen(eligible(route, run.preference, statuses), run.budgeted)),
        lands_on=tasks.get(connection, task.lands_on_id).identifier if task.lands_on_id else None,
        feature_run=connection.scalar(select(features.c.name).filter_by(id=task.initiative_id))
        if task.kind == Kind.SLICE
        else None,
        beat_alive=control_plane.beat_alive(connection),
        held_up=view.reason != task.reason,
    )


def explain(it: Situation) -> Explanation:
    predicate, remedy = _explain(it)
    # A full stop after a command would be copied with it.
    closed = predicate.endswith((".", "?", "!")) or (remedy is None and ": opsee " in predicate)
    return Explanation(f"{it.task.identifier} {predicate}{'' if closed else '.'}", remedy)


def open_slots(it: AccountStatus) -> int:
    """Those that a Ready Task could take now, which leaves out the Verifiers' reserve."""
    if it.state != AccountState.ACTIVE or not it.hosts:
        return 0
    return max(0, len(it.free_slots) - max(0, it.account.reserve - it.verifying))


def _explain(it: Situation) -> tuple[str, str | None]:
    task, last = it.task, it.dispatch
    if last and last.state == DispatchState.RUNNING:
        account = f" as {last.account}" if last.account else ""
        watch = f"To watch it: opsee foreman logs {task.identifier}"
        release = f"To hand it back: opsee foreman release {task.identifier}"
        return (
            f"is {doing(last.step, last.stage)} on host {last.host}{account}, "
            f"{duration(last.seconds or 0)} after it started",
            release if last.step == Step.ATTACH else watch,
        )
    if last and last.state != DispatchState.ENDED:
        return _waiting(it, last)
    if it.feature_run and task.state != TaskState.DONE:
        see = f"See: opsee factory status {it.feature_run}"
        return (
            f"is a slice of a feature run: {(task.reason or task.state).removesuffix(f' {see}')}",
            see,
        )
    match task.state:
        case TaskState.DONE:
            return "is done", None
        case TaskState.IN_REVIEW:
            return _in_review(it)
        case TaskState.BLOCKED:
            return f"is blocked: {task.reason}", task.remedy_to_add
        case TaskState.DROPPED:
            return f"was dropped: {task.reason}", None
        case TaskState.TODO if it.blockers and task.reason:
            return _behind(task.reason, it.blockers)
        case TaskState.RUNNING:
            return f"is in a person's hands: {task.reason}", None
    return f"is not queued: {task.reason or 'it waits for its Run to be submitted again'}", None


def _waiting(it: Situation, dispatch: LastDispatch) -> tuple[str, str | None]:
    task = it.task
    if not it.beat_alive:
        return "waits because beat is dead", RESTART_BEAT
    if dispatch.state == DispatchState.RESERVED:
        return "is about to start: a host is claiming it", None
    if dispatch.state == DispatchState.SCHEDULED and dispatch.expires_at:
        return f"is queued again at {rfc3339(dispatch.expires_at)}, after this: {task.reason}", None
    if it.held_up:
        return f"is queued: {task.reason}", None
    usable = [s for s in it.accounts if s.hosts and not s.paused_until and not s.needs_person]
    full = dispatch.stage == Stage.TURN and usable and not any(map(open_slots, usable))
    ahead = f", behind {plural(dispatch.ahead, 'Task')} of its Run" if dispatch.ahead else ""
    if not full:
        return f"waits for a host to have room{ahead}", "For more room, start another Worker host."
    loads = ", ".join(f"{s.account.name} {len(s.held)}/{s.account.cap}" for s in usable)
    first = usable[0].account
    return (
        ". ".join([f"waits for a free Slot ({loads}){ahead}", *it.unseen[:1]]),
        "It starts when a turn ends. For more Slots: "
        f"opsee foreman account set {first.name} --cap {first.cap + 1}",
    )


def _in_review(it: Situation) -> tuple[str, str | None]:
    task = it.task
    if it.lands_on:
        return f"has landed on the branch of {it.lands_on}, and is merged with it", None
    if task.standing == Standing.HELD:
        return f"is held: {task.reason}", task.remedy_to_add
    if not task.ready:
        return f"is not ready yet: {task.reason}", None
    what = "its pull request" if task.pull_request else f"branch {task.branch}"
    return (
        " ".join([f"waits for a person to review and merge {what}.", *task.caveats]),
        task.pull_request or f"If the merge goes unnoticed: opsee task done {task.identifier}",
    )


def _behind(reason: str, blockers: Sequence[TaskView]) -> tuple[str, str | None]:
    # In a stack, one that is in review holds nothing back, so any other says more.
    order = [
        TaskState.DROPPED,
        TaskState.BLOCKED,
        TaskState.TODO,
        TaskState.RUNNING,
        TaskState.IN_REVIEW,
    ]
    first = min(blockers, key=lambda it: (order.index(it.state), it.ready))
    state = f"{first.identifier} is {first.state.replace('_', ' ').replace('todo', 'waiting too')}"
    if first.ready:
        return reason, f"{state}: merge {first.pull_request or f'branch {first.branch}'}"
    if first.state == TaskState.IN_REVIEW:
        state += ", and not ready"
    return reason, f"{state}. See: opsee foreman why {first.identifier}"
