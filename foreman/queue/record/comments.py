"""Comments on Tasks."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, select
from sqlalchemy.dialects.postgresql import insert

from foreman.db.rows import typed
from foreman.db.tables import comments
from foreman.queue.record import issue_updates

FOREMAN = "foreman"


@dataclass(frozen=True)
class CommentRow:
    id: int
    author: str
    body: str
    by_agent: bool
    at: datetime


def add(
    connection: Connection,
    task_id: int,
    body: str,
    *,
    author: str = FOREMAN,
    by_agent: bool = False,
    once: str | None = None,
) -> bool:
    """False if the Task already has a comment with the key `once`. Its issue gets a copy."""
    added = keep(connection, task_id, body, author=author, by_agent=by_agent, once=once)
    if added:
        issue_updates.copy_comment(connection, task_id, author, body)
    return added


def keep(
    connection: Connection,
    task_id: int,
    body: str,
    *,
    author: str,
    by_agent: bool = False,
    once: str | None = None,
) -> bool:
    """The same, for this tracker alone."""
    row = insert(comments).values(
        task_id=task_id, body=body, author=author, by_agent=by_agent, once=once
    )
    return connection.scalar(row.on_conflict_do_nothing().returning(comments.c.id)) is not None


def on(connection: Connection, task_id: int) -> list[CommentRow]:
    said = select(comments).where(comments.c.task_id == task_id)
    return [typed(CommentRow, row) for row in connection.execute(said.order_by(comments.c.id))]
