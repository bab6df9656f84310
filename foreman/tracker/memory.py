"""Initiative memory: what Workers and people have found out, for the Workers that follow."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, func, insert, select

from foreman.db.rows import typed
from foreman.db.tables import memories, tasks

_ENTRIES = select(memories, tasks.c.identifier).outerjoin_from(memories, tasks)


@dataclass(frozen=True)
class MemoryRow:
    id: int
    kind: str
    body: str
    identifier: str | None  # its Task's
    author: str
    by_agent: bool
    at: datetime


def add(
    connection: Connection,
    initiative_id: int,
    kind: str,
    body: str,
    *,
    author: str,
    by_agent: bool,
    task_id: int | None = None,
) -> int:
    added: int = connection.execute(
        insert(memories)
        .values(
            initiative_id=initiative_id,
            task_id=task_id,
            kind=kind,
            body=body,
            author=author,
            by_agent=by_agent,
        )
        .returning(memories.c.id)
    ).scalar_one()
    return added


def get(connection: Connection, entry_id: int) -> MemoryRow:
    return typed(MemoryRow, connection.execute(_ENTRIES.where(memories.c.id == entry_id)).one())


def newest(
    connection: Connection, initiative_id: int, kind: str | None, limit: int
) -> tuple[list[MemoryRow], int]:
    """Oldest first, and how many there are in all."""
    wanted = [memories.c.initiative_id == initiative_id]
    wanted += [memories.c.kind == kind] if kind else []
    rows = connection.execute(_ENTRIES.where(*wanted).order_by(memories.c.id.desc()).limit(limit))
    entries = [typed(MemoryRow, row) for row in rows]
    return entries[::-1], connection.execute(select(func.count()).where(*wanted)).scalar_one()
