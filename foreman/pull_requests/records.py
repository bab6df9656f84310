"""Each Task's pull request: what it should say, what it has been told, and what was last seen."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, TypeVar

from sqlalchemy import Connection, Row, func, literal, or_, select, text, update
from sqlalchemy.dialects.postgresql import JSONB, insert

from foreman.checks import results
from foreman.db.rows import typed
from foreman.db.tables import NOW, pull_requests, tasks
from foreman.db.tables import events as events_table
from foreman.model.checks.ci import Ci, CiState
from foreman.model.forge import PullRequest, PullState
from foreman.model.task import BlockedOn, Kind, TaskState
from foreman.pull_requests import polling, statuses
from foreman.pull_requests.rows import Hold, OpenedRow, PullRequestRow
from foreman.queue import runs, stacks
from foreman.queue.record import events

Shape = TypeVar("Shape", bound=PullRequestRow)

SEEN = ("state", "base", "head_sha", "updated_at", "merged_at")

_WITH_TASKS = """
    SELECT p.*, t.identifier, t.initiative_id, t.repository_id, t.title, t.goal, t.acceptance,
           t.issue_key, t.issue_url, t.pull_request AS url, t.state AS task_state, t.reason,
           t.boundaries, t.kind, t.blocked_on, t.repairs_granted,
           p.due_at <= clock_timestamp() AS due,
           clock_timestamp() - p.changed_at AS idle,
           t.key, t.attempts, (SELECT recipe->>'pull_request_title' FROM attempts
                               WHERE task_id = t.id AND number = t.attempts) AS title_template,
           i.title AS initiative_title, r.reviewers, b.name AS branch, b.head_sha AS pushed_sha,
           (SELECT clock_timestamp() - max(at) FROM pushes
            WHERE branch_id = b.id AND new_sha = b.head_sha) AS since_push,
           EXISTS (SELECT FROM pull_requests other JOIN tasks its ON its.id = other.task_id
                   WHERE its.repository_id = t.repository_id
                     AND other.ci IN ('passed', 'failed', 'red_on_base', 'pending')) AS expects_ci,
           b.stands_on, coalesce(t.base_branch, repo.default_branch) AS destination,
           coalesce(repo.upstream_url <> '', false) AS from_fork,
           coalesce(CASE WHEN coalesce(repo.upstream_url, '') = '' THEN b.target END,
                    t.base_branch, repo.default_branch) AS wanted_target,
           EXISTS (SELECT FROM repairs WHERE task_id = t.id AND ended_at IS NULL) AS repairing,
           EXISTS (SELECT FROM dispatches WHERE task_id = t.id AND state <> 'ended') AS busy
    FROM pull_requests p
    JOIN tasks t ON t.id = p.task_id
    JOIN initiatives i ON i.id = t.initiative_id
    JOIN runs r ON r.id = i.id
    JOIN repositories repo ON repo.id = t.repository_id
    JOIN branches b ON b.id = t.branch_id
"""


def find(connection: Connection, task_id: int) -> PullRequestRow | None:
    this = text(f"{_WITH_TASKS} WHERE p.task_id = :task")
    row = connection.execute(this, {"task": task_id}).one_or_none()
    return _typed(PullRequestRow, row) if row else None


def get(connection: Connection, task_id: int) -> PullRequestRow:
    row = find(connection, task_id)
    assert row, "a Task's pull request is recorded before it is opened, and never deleted"
    return row


def lock(connection: Connection, row: PullRequestRow) -> PullRequestRow:
    """Takes its Run's lock, and reads it again."""
    runs.lock(connection, row.initiative_id)
    return get(connection, row.task_id)


def unfinished(connection: Connection, repository_id: int) -> list[OpenedRow]:
    """Those of Tasks that are not finished: first those with news, then the longest overdue."""
    query = text(f"""
        {_WITH_TASKS}
        WHERE repo.id = :repository AND t.state NOT IN ('done', 'dropped') AND p.number IS NOT NULL
        ORDER BY CASE WHEN p.unread > 0 THEN p.changed_at END DESC NULLS LAST,
                 p.unpublished = 0, p.due_at
    """)
    return [
        _typed(OpenedRow, row) for row in connection.execute(query, {"repository": repository_id})
    ]


def to_close(connection: Connection, repository_id: int) -> list[PullRequestRow]:
    """Those of dropped Tasks. One with no number may have been opened just before a crash."""
    query = text(f"""
        {_WITH_TASKS} WHERE repo.id = :repository AND t.state = 'dropped' AND p.state = 'open'
    """)
    return [
        _typed(PullRequestRow, row)
        for row in connection.execute(query, {"repository": repository_id})
    ]


def is_closing(connection: Connection, task_id: int) -> bool:
    row = find(connection, task_id)
    return row is not None and (row.task_state, row.state) == (TaskState.DROPPED, PullState.OPEN)


def note_closed(connection: Connection, seen: PullRequestRow, pull: PullRequest | None) -> None:
    """`pull` is what was left of a dropped Task's pull request, if it had one."""
    row = lock(connection, seen)
    change(connection, row.task_id, state=pull.state if pull else PullState.CLOSED)
    if pull:
        record(connection, row, pull.state, url=pull.url, base=pull.base)
        tell_stack(connection, row.task_id)


def any_unopened(connection: Connection, repository_id: int) -> bool:
    query = text(f"""
        SELECT EXISTS ({_WITH_TASKS}
                       WHERE repo.id = :repository AND t.state NOT IN ('done', 'dropped'))
    """)
    return bool(connection.scalar(query, {"repository": repository_id}))


def change(connection: Connection, task_id: int, **values: object) -> None:
    this = update(pull_requests).where(pull_requests.c.task_id == task_id)
    connection.execute(this.values(values))


def keep(connection: Connection, task_id: int, **values: object) -> None:
    """Starts the Task's record, if it has none."""
    row = insert(pull_requests).values(task_id=task_id, **values)
    connection.execute(row.on_conflict_do_nothing())


def note_news(connection: Connection, task_id: int) -> None:
    """The pull request, whether or not it is open yet, has something new to say."""
    keep(connection, task_id)
    change(connection, task_id, unpublished=pull_requests.c.unpublished + 1)
    poll_soon(connection, task_id)


def note_readiness(connection: Connection, run_id: int) -> None:
    """Has the watcher republish each open pull request of a locked Run whose readiness changed."""
    query = text(f"""
        {_WITH_TASKS} WHERE i.id = :run AND p.state = 'open' AND p.number IS NOT NULL
                        AND t.state NOT IN ('done', 'dropped')
    """)
    rows = [_typed(OpenedRow, row) for row in connection.execute(query, {"run": run_id})]
    found, repositories = results.of_tasks(connection, [row.task_id for row in rows]), set()
    for row in rows:
        if note_ready_status(connection, row, statuses.of_readiness(row, found[row.task_id])):
            publish_soon(connection, row.task_id)
            repositories.add(row.repository_id)
    for repository_id in sorted(repositories):
        polling.poll_soon(connection, repository_id)


def note_ready_status(
    connection: Connection, row: PullRequestRow, status: statuses.Status | None
) -> bool:
    """Keeps what it has been told of its readiness, or is about to be. False if that is no news."""
    said = status and f"{row.pushed_sha} {status.state} {status.summary}"
    if is_news := row.said.get("readiness") != said:
        note_said(connection, row.task_id, "readiness", said)
    return is_news


def publish_soon(connection: Connection, task_id: int) -> None:
    """For news that no person made, so that there are no new remarks to read."""
    change(connection, task_id, unpublished=pull_requests.c.unpublished + 1, due_at=NOW)


def poll_soon(connection: Connection, task_id: int) -> None:
    """Has the watcher look soon, and then often."""
    change(connection, task_id, changed_at=NOW, due_at=NOW, unread=1)


def note_opened(connection: Connection, task_id: int, pull: PullRequest) -> None:
    row = lock(connection, get(connection, task_id))
    if row.number == pull.number:
        note_changed(connection, row, pull)
        change(connection, task_id, hold=None)
        return
    fresh: dict[str, object] = {"said": {}, "heard": [], "hold": None, "conflict": None}
    change(connection, task_id, number=pull.number, target=pull.base, ci_sha=None, **fresh)
    note_seen(connection, task_id, pull)
    link(connection, task_id, pull.url)
    record(connection, row, "opened", url=pull.url, base=pull.base)
    tell_stack(connection, task_id)


def tell_stack(connection: Connection, task_id: int) -> None:
    """The others in its stack list it, so their descriptions are out of date."""
    for member in stacks.place(connection, task_id):
        if member.id != task_id and member.pull_request:
            note_news(connection, member.id)


def link(connection: Connection, task_id: int, url: str | None) -> None:
    connection.execute(update(tasks).where(tasks.c.id == task_id).values(pull_request=url))


def note_seen(connection: Connection, task_id: int, pull: PullRequest) -> None:
    change(connection, task_id, **{name: getattr(pull, name) for name in SEEN})
    poll_soon(connection, task_id)


def note_changed(connection: Connection, seen: PullRequestRow, pull: PullRequest) -> None:
    row = lock(connection, seen)
    # A Dispatch may have reopened or replaced it since `pull` was read.
    if row.number != pull.number or (row.updated_at and pull.updated_at < row.updated_at):
        return
    note_seen(connection, row.task_id, pull)
    if pull.state != row.state:
        action = "reopened" if pull.state == PullState.OPEN else pull.state
        record(connection, row, action, base=pull.base)


def record(connection: Connection, row: PullRequestRow, action: str, **facts: object) -> None:
    """The caller holds the Run's lock."""
    facts = {"action": action, "url": row.url, **facts}
    events.record(connection, row.initiative_id, "pull_request", row.task_id, **facts)


def note_polled(connection: Connection, row: PullRequestRow, seconds: float, *, read: bool) -> None:
    """Unless it was made due again during the poll."""
    unchanged = pull_requests.c.due_at == row.due_at
    this = update(pull_requests).where(pull_requests.c.task_id == row.task_id, unchanged)
    unread = max(row.unread - read, 0)
    connection.execute(this.values(due_at=NOW + timedelta(seconds=seconds), unread=unread))


def note_heard(connection: Connection, task_id: int, remarks: Sequence[str]) -> None:
    if remarks:
        change(connection, task_id, heard=pull_requests.c.heard + list(remarks))


def take_write_lock(connection: Connection, task_id: int, seconds: float) -> bool:
    """Gives the watcher the sole right to write to it, unless a Dispatch may be doing so."""
    writing = text("""
        SELECT EXISTS (SELECT FROM dispatches d JOIN tasks t ON t.id = d.task_id
                       WHERE d.state = 'running' AND :task IN (t.id, t.lands_on_id))
    """)
    lock(connection, get(connection, task_id))
    if connection.scalar(writing, {"task": task_id}) or is_write_locked(connection, task_id):
        return False
    hold_write_lock(connection, task_id, seconds)
    return True


def hold_write_lock(connection: Connection, task_id: int, seconds: float) -> None:
    change(connection, task_id, writer_until=NOW + timedelta(seconds=seconds))


def is_write_locked(connection: Connection, task_id: int) -> bool:
    taken = select(pull_requests.c.writer_until > NOW).where(pull_requests.c.task_id == task_id)
    return bool(connection.scalar(taken))


def note_said(connection: Connection, task_id: int, part: str, what: object) -> None:
    said = pull_requests.c.said.op("||")(literal({part: what}, JSONB))
    change(connection, task_id, said=said)


def note_published(connection: Connection, row: PullRequestRow) -> None:
    """News that came after `row` was read is still to be published."""
    left = func.greatest(pull_requests.c.unpublished - row.unpublished, 0)
    change(connection, row.task_id, unpublished=left)


def gate_results(connection: Connection, row: PullRequestRow) -> Sequence[dict[str, Any]]:
    """Every Gate that has run on the Task's branch, oldest first."""
    on_branch = or_(tasks.c.id == row.task_id, tasks.c.lands_on_id == row.task_id)
    query = select(events_table.c.data).join_from(events_table, tasks)
    wanted = (events_table.c.run_id == row.initiative_id, events_table.c.kind == "gate", on_branch)
    return connection.scalars(query.where(*wanted).order_by(events_table.c.id)).all()


def latest_report(connection: Connection, task_id: int) -> dict[str, Any] | None:
    query = text("SELECT report FROM attempts WHERE task_id = :task ORDER BY number DESC LIMIT 1")
    report: dict[str, Any] | None = connection.scalar(query, {"task": task_id})
    return report


def _typed(shape: type[Shape], row: Row[Any]) -> Shape:
    asked = row.ci and row.ci_sha == row.pushed_sha
    return typed(
        shape,
        row,
        state=PullState(row.state),
        hold=row.hold and Hold(row.hold),
        known_ci=Ci(CiState(row.ci), row.ci_failed) if asked else None,
        kind=Kind(row.kind),
        task_state=TaskState(row.task_state),
        blocked_on=row.blocked_on and BlockedOn(row.blocked_on),
    )
