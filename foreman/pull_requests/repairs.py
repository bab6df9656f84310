"""Repairs: starting one within the cap, its outcome, and what a person decides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import Connection, insert, select, text, update

from foreman.checks import trial_results
from foreman.db.rows import typed
from foreman.db.tables import NOW, repairs
from foreman.errors import BadInput
from foreman.model.dispatch import DispatchBrief, Stage, Step
from foreman.model.task import FINISHED, Block, BlockedOn, TaskState
from foreman.pull_requests import polling, records
from foreman.pull_requests.repair_causes import Cause, RepairNeed
from foreman.pull_requests.rows import PullRequestRow
from foreman.queue import controls, lifecycle, tasks
from foreman.queue.record import events
from foreman.text import plural

# Replies spend no repair, up to this many, or a bot that answers each one would never stop.
FREE_REPLIES = 10

_CONCLUDE_UNWATCHED = text("""
    UPDATE repairs r SET ended_at = clock_timestamp(), new_sha = b.head_sha, problem = t.reason
    FROM tasks t JOIN branches b ON b.id = t.branch_id
    WHERE t.id = r.task_id AND t.initiative_id = :run AND r.ended_at IS NULL
      AND NOT EXISTS (SELECT FROM pull_requests WHERE task_id = t.id)
      AND NOT EXISTS (SELECT FROM dispatches WHERE task_id = t.id AND state <> 'ended')
""")


@dataclass(frozen=True)
class RepairRow:
    id: int
    cause: Cause
    subject: str
    sha: str
    title: str
    summary: str | None
    new_sha: str | None
    problem: str | None
    started_at: datetime
    ended_at: datetime | None

    @property
    def is_reply(self) -> bool:
        """Whether it answered a person in words alone."""
        unchanged = self.ended_at is not None and self.new_sha == self.sha
        return self.cause == Cause.QUESTION or (self.cause == Cause.REVIEW and unchanged)


def of_task(connection: Connection, task_id: int) -> list[RepairRow]:
    query = select(repairs).where(repairs.c.task_id == task_id)
    rows = connection.execute(query.order_by(repairs.c.id))
    return [typed(RepairRow, row, cause=Cause(row.cause)) for row in rows]


def counted(made: Sequence[RepairRow]) -> list[RepairRow]:
    """Those of a Task's repairs that count toward its cap."""
    free = [it for it in made if it.is_reply][:FREE_REPLIES]
    return [it for it in made if it not in free]


def spent(connection: Connection, task_id: int) -> int:
    return len(counted(of_task(connection, task_id)))


def left(connection: Connection, task_id: int, cap: int) -> int:
    """Below zero if the cap has been lowered since they were made."""
    return cap + tasks.get(connection, task_id).repairs_granted - spent(connection, task_id)


def is_repairable(row: PullRequestRow, cap: int) -> bool:
    """Whether a pull request is waiting for people, at the commit that its branch is known at."""
    waiting = (row.state, row.task_state, row.busy) == ("open", TaskState.IN_REVIEW, False)
    allowed = not row.taken_over and cap + row.repairs_granted > 0
    return bool(waiting and allowed and row.head_sha == row.pushed_sha)


def start(connection: Connection, seen: PullRequestRow, need: RepairNeed, cap: int) -> None:
    """Queues the repair or, at the cap, hands the Task to a person.

    `seen` is the pull request as it was when the trouble was found.
    """
    row = records.lock(connection, seen)
    made = of_task(connection, row.task_id)
    repeated = any(
        it.subject == need.subject and it.cause in (need.cause, Cause.QUESTION) for it in made
    )
    if repeated or row.head_sha != seen.head_sha or not is_repairable(row, cap):
        return
    allowed, used = cap + row.repairs_granted, len(counted(made))
    if used >= allowed:
        if not need.only_asks or len(made) - used >= FREE_REPLIES:
            _give_up(connection, row, need, used)
            return
        need = replace(need, cause=Cause.QUESTION)
    enqueue(connection, row.task_id, row.pushed_sha, need, cap)


def enqueue(connection: Connection, task_id: int, sha: str, need: RepairNeed, cap: int) -> bool:
    """The caller holds the Run's lock, and has looked at the cap."""
    task, used = tasks.get(connection, task_id), spent(connection, task_id)
    brief = DispatchBrief(cause=need.cause, text=need.text)
    if not lifecycle.enqueue(connection, task_id, Step.REPAIR, Stage.TURN, brief=brief):
        return False
    facts = {"cause": need.cause, "title": need.title, "sha": sha}
    connection.execute(insert(repairs).values(task_id=task_id, subject=need.subject, **facts))
    records.note_heard(connection, task_id, need.remarks)
    # Whether the answer to a remark is a repair is known only once it has pushed.
    place = {"number": None if need.remarks else used + 1, "cap": cap + task.repairs_granted}
    events.record(connection, task.initiative_id, "repair", task_id, **facts, **place)
    return True


def _give_up(connection: Connection, row: PullRequestRow, need: RepairNeed, made: int) -> None:
    command = f"opsee foreman repair {row.identifier}"
    block = Block.saying(
        BlockedOn.REPAIR_CAP,
        f"{need.title} needs a repair, and {plural(made, 'repair')} is the cap.",
        f"Allow another with `{command} --grant 1`, or take the branch over with "
        f"`{command} --take-over`.",
    )
    lifecycle.block(connection, row.initiative_id, {row.task_id: block})
    records.note_news(connection, row.task_id)


def grant(connection: Connection, task_id: int, more: int, cap: int, who: str) -> None:
    """Also hands back a branch that was taken over."""
    task = tasks.lock(connection, task_id)
    clashes = task.state == TaskState.IN_REVIEW and trial_results.has_problem(connection, task_id)
    on_a_plain_remote = clashes and records.find(connection, task_id) is None
    row = None if on_a_plain_remote else _lock_for_a_person(connection, task_id)
    if not task.attempts:
        raise BadInput(f"No single Worker wrote {task.identifier}, so none can repair it.")
    # The cap may have been lowered since they were made.
    owed = max(task.repairs_granted, spent(connection, task_id) - cap)
    tasks.set_columns(connection, [task_id], repairs_granted=owed + more)
    controls.record(connection, task, "grant", who, repairs=more)
    if clashes:
        trial_results.ask_again(connection, task_id)
    if row:
        records.change(connection, task_id, taken_over=False)
        _back_to_review(connection, row)
    lifecycle.restack_if_stale(connection, task_id)


def take_over(connection: Connection, task_id: int, who: str) -> None:
    row = _lock_for_a_person(connection, task_id)
    if row.busy:
        raise BadInput(
            f"{row.identifier} is being worked on. Wait, or first run: "
            f"opsee foreman cancel {row.identifier}"
        )
    records.change(connection, task_id, taken_over=True)
    controls.record(connection, tasks.get(connection, task_id), "take_over", who)
    _back_to_review(connection, row)


def _lock_for_a_person(connection: Connection, task_id: int) -> PullRequestRow:
    task = tasks.lock(connection, task_id)
    row = records.find(connection, task_id)
    if row is None or row.number is None or row.state != "open" or task.state in FINISHED:
        raise BadInput(f"{task.identifier} has no open pull request to repair.")
    return row


def _back_to_review(connection: Connection, row: PullRequestRow) -> None:
    if row.blocked_on == BlockedOn.REPAIR_CAP:
        lifecycle.send_to_review(connection, row.initiative_id, row.task_id)
    records.change(connection, row.task_id, hold=None)
    records.poll_soon(connection, row.task_id)
    polling.poll_soon(connection, row.repository_id)


def note_summary(connection: Connection, task_id: int, summary: str) -> None:
    """Kept apart from the attempt's report, which a turn that fixes a Gate replaces."""
    _change_open(connection, task_id, summary=summary)


def conclude(connection: Connection, task_id: int, sha: str, problem: str | None) -> bool:
    """False if no repair was under way."""
    return _change_open(connection, task_id, new_sha=sha, problem=problem, ended_at=NOW)


def conclude_abandoned(connection: Connection, seen: PullRequestRow) -> bool:
    """For a repair whose last Dispatch ended without a word, as when its turn failed."""
    row = records.lock(connection, seen)
    if row.busy or not conclude(connection, row.task_id, row.pushed_sha, row.reason):
        return False
    records.note_news(connection, row.task_id)
    return True


def conclude_without_pull_request(connection: Connection, run_id: int) -> None:
    """Those of a locked Run that are over, and that no watcher will conclude."""
    connection.execute(_CONCLUDE_UNWATCHED, {"run": run_id})


def _change_open(connection: Connection, task_id: int, **values: object) -> bool:
    under_way = update(repairs).where(repairs.c.task_id == task_id, repairs.c.ended_at.is_(None))
    return connection.execute(under_way.values(values)).rowcount > 0
