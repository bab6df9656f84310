"""Issue syncs, when each is next due, and the issues that each has turned into Tasks."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Row, delete, func, select, text, update
from sqlalchemy.dialects.postgresql import insert

from foreman.db.rows import typed
from foreman.db.tables import NOW, mirrored_issues, mirrors, outbox
from foreman.errors import BadInput
from foreman.issues.config import IssueSync
from foreman.issues.rules import Link
from foreman.model.task import TaskState
from foreman.queue.record.issue_updates import topic
from foreman.text import clip

_STATUSES = text("""
    SELECT m.*, i.repository_url, i.project,
           (SELECT count(*) FROM mirrored_issues WHERE mirror_id = m.id) AS issues,
           (SELECT count(*) FROM outbox WHERE topic = 'mirror:' || m.id) AS waiting,
           (SELECT problem FROM outbox WHERE topic = 'mirror:' || m.id AND problem IS NOT NULL
            ORDER BY id LIMIT 1) AS write_problem
    FROM mirrors m JOIN initiatives i ON i.id = m.initiative_id ORDER BY m.id
""")

# While a tracker is down, its write-backs wait for a sync that works.
_DUE = text("""
    SELECT *, due_at <= clock_timestamp() AS sync_due FROM mirrors m
    WHERE due_at <= clock_timestamp() OR problem IS NULL AND EXISTS (
        SELECT FROM (SELECT DISTINCT ON (stream) due_at FROM outbox
                     WHERE topic = 'mirror:' || m.id ORDER BY stream, id) head
        WHERE head.due_at <= clock_timestamp())
""")

# Deleting an issue, or a relation, changes no list. So a live one is read again now and then.
_LINKS = text("""
    SELECT l.*, t.issue_key, t.state,
           l.fingerprint IS NULL OR l.look_at IS NOT NULL
               OR t.state IN ('todo', 'running', 'blocked') AND NOT (t.held AND l.waits_for = '{}')
                  AND l.seen_at < clock_timestamp() - interval '10 minutes' AS stale,
           EXISTS (SELECT FROM outbox WHERE topic = :topic AND stream = l.issue_id) AS behind
    FROM mirrored_issues l JOIN tasks t ON t.id = l.task_id
    WHERE l.mirror_id = :mirror ORDER BY l.task_id
""")


@dataclass(frozen=True)
class SyncStatus:
    sync: IssueSync
    repository_url: str
    project: str
    issues: int
    waiting: int  # write-backs
    tried_at: datetime | None
    synced_at: datetime | None
    problem: str | None
    write_problem: str | None


@dataclass(frozen=True)
class DueSync:
    sync: IssueSync
    sync_due: bool  # otherwise only its write-backs are
    synced_at: datetime | None
    problem: str | None


@dataclass(frozen=True)
class MirroredIssue:
    """A row of `mirrored_issues`, whose table says what each column is."""

    task_id: int
    mirror_id: int
    issue_id: str
    fingerprint: str | None
    labelling: str
    approved: str
    waits_for: Sequence[str]
    taken: bool
    look_at: datetime | None
    outdated: bool


@dataclass(frozen=True)
class LinkRow(MirroredIssue):
    issue_key: str
    state: TaskState
    stale: bool  # it is due to be read again
    behind: bool  # it has write-backs waiting


def _sync(row: Row[Any]) -> IssueSync:
    return typed(IssueSync, row, dispatchers=tuple(row.dispatchers))


def statuses(connection: Connection) -> list[SyncStatus]:
    return [typed(SyncStatus, row, sync=_sync(row)) for row in connection.execute(_STATUSES)]


def named(connection: Connection, name: str) -> SyncStatus:
    for status in statuses(connection):
        if name.lower() in (status.sync.name.lower(), str(status.sync.id)):
            return status
    raise BadInput(f'There is no mirror "{clip(name, 80)}". See: opsee tracker list')


def refuse_duplicate(connection: Connection, sync: IssueSync) -> None:
    """Also takes a lock, until the sync is added."""
    connection.execute(select(func.pg_advisory_xact_lock(func.hashtext("mirrors"))))
    for known in (status.sync for status in statuses(connection)):
        if known.name.lower() == sync.name.lower():
            raise BadInput(f'There is already a mirror "{known.name}".')
        watched = {f"{it.url} {it.source} {it.label}".lower() for it in (known, sync)}
        if len(watched) == 1:
            raise BadInput(f'"{known.name}" already mirrors those issues. Give this one a --label.')


def add(connection: Connection, sync: IssueSync) -> None:
    values = asdict(sync) | {"dispatchers": list(sync.dispatchers)}
    del values["id"]
    connection.execute(insert(mirrors).values(values))


def exists(connection: Connection, mirror_id: int) -> bool:
    return connection.scalar(select(mirrors.c.id).where(mirrors.c.id == mirror_id)) is not None


def remove(connection: Connection, mirror_id: int) -> None:
    connection.execute(delete(outbox).where(outbox.c.topic == topic(mirror_id)))
    connection.execute(delete(mirrored_issues).where(mirrored_issues.c.mirror_id == mirror_id))
    connection.execute(delete(mirrors).where(mirrors.c.id == mirror_id))


def due(connection: Connection) -> list[DueSync]:
    return [typed(DueSync, row, sync=_sync(row)) for row in connection.execute(_DUE)]


def ask_for_sync(connection: Connection, mirror_id: int) -> datetime:
    """The sync that answers it is the first whose `tried_at` is this or later."""
    return _set(connection, mirror_id, due_at=NOW)


def begin_sync(connection: Connection, sync: IssueSync) -> datetime:
    return _set(connection, sync.id, due_at=NOW + timedelta(seconds=sync.every_seconds))


def end_sync(connection: Connection, mirror_id: int, began: datetime, problem: str | None) -> None:
    if problem:
        # No turn waits for a tracker that is down.
        asked = (mirrored_issues.c.mirror_id == mirror_id) & mirrored_issues.c.look_at.is_not(None)
        connection.execute(update(mirrored_issues).where(asked).values(look_at=None))
    synced = {} if problem else {"synced_at": began}
    _set(connection, mirror_id, tried_at=began, problem=problem, **synced)


def hasten_write_backs(connection: Connection, mirror_id: int) -> None:
    connection.execute(update(outbox).where(outbox.c.topic == topic(mirror_id)).values(due_at=NOW))


def _set(connection: Connection, mirror_id: int, **values: object) -> datetime:
    connection.execute(update(mirrors).where(mirrors.c.id == mirror_id).values(values))
    now: datetime = connection.execute(select(NOW)).scalar_one()
    return now


def links(connection: Connection, mirror_id: int) -> dict[str, LinkRow]:
    """By the issue's id."""
    rows = connection.execute(_LINKS, {"mirror": mirror_id, "topic": topic(mirror_id)})
    return {row.issue_id: typed(LinkRow, row, state=TaskState(row.state)) for row in rows}


def link_of(row: LinkRow) -> Link:
    return Link(
        row.task_id,
        row.state,
        taken=row.taken,
        labelling=row.labelling,
        approved=row.approved,
        refreshing=row.look_at is not None,
    )


def link(connection: Connection, task_id: int) -> MirroredIssue | None:
    mine = select(mirrored_issues).where(mirrored_issues.c.task_id == task_id)
    row = connection.execute(mine).first()
    return typed(MirroredIssue, row) if row else None


def add_link(connection: Connection, mirror_id: int, issue_id: str, task_id: int) -> None:
    row = insert(mirrored_issues).values(mirror_id=mirror_id, issue_id=issue_id, task_id=task_id)
    connection.execute(row)


def remove_link(connection: Connection, task_id: int) -> None:
    connection.execute(delete(mirrored_issues).where(mirrored_issues.c.task_id == task_id))


def change_link(connection: Connection, task_id: int, **values: object) -> None:
    this = update(mirrored_issues).where(mirrored_issues.c.task_id == task_id)
    connection.execute(this.values(values))


def doubt_open_issues(connection: Connection, mirror_id: int) -> None:
    """Has the next sync read again each issue whose Task may yet run."""
    connection.execute(
        text("""
            UPDATE mirrored_issues SET fingerprint = NULL FROM tasks t
            WHERE t.id = task_id AND mirror_id = :mirror
              AND t.state NOT IN ('in_review', 'done', 'dropped')
        """),
        {"mirror": mirror_id},
    )


def ask_for_refresh(connection: Connection, task_id: int) -> None:
    if found := link(connection, task_id):
        change_link(connection, task_id, look_at=NOW)
        ask_for_sync(connection, found.mirror_id)
