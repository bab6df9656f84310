"""Repairs: starting one within the cap, its outcome, and what a person decides."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, insert, select, update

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
    allowed, used, cause = cap + row.repairs_granted, len(counted(made)), need.cause
    if used >= allowed:
        if not need.only_asks or len(made) - used >= FREE_REPLIES:
            _give_up(connection, row, need, used)
            return
        cause = Cause.QUESTION
    brief = DispatchBrief(cause=cause, text=need.text)
    if lifecycle.enqueue(connection, row.task_id, Step.REPAIR, Stage.TURN, brief=brief):
        facts = {"cause": cause, "title": need.title, "sha": row.head_sha}
        connection.execute(
            insert(repairs).values(task_id=row.task_id, subject=need.subject, **facts)
        )
        records.note_heard(connection, row.task_id, need.remarks)
        # Whether the answer to a remark is a repair is known only once it has pushed.
        place = {"number": None if need.remarks else used + 1, "cap": allowed}
        events.record(connection, row.initiative_id, "repair", row.task_id, **facts, **place)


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
    row = _lock_for_a_person(connection, task_id)
    if not row.attempts:
        raise BadInput(f"No single Worker wrote {row.identifier}, so none can repair it.")
    # The cap may have been lowered since they were made.
    owed = max(row.repairs_granted, spent(connection, task_id) - cap)
    records.change(connection, task_id, repairs_granted=owed + more, taken_over=False)
    controls.record(connection, tasks.get(connection, task_id), "grant", who, repairs=more)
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


def _change_open(connection: Connection, task_id: int, **values: object) -> bool:
    under_way = update(repairs).where(repairs.c.task_id == task_id, repairs.c.ended_at.is_(None))
    return connection.execute(under_way.values(values)).rowcount > 0
