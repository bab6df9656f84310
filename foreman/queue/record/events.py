"""The Run Record."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, insert, select

from foreman.db.tables import events, tasks

PAGE = 1000
_INSERT = insert(events)


@dataclass(frozen=True)
class EventRow:
    id: int
    at: datetime
    kind: str
    identifier: str | None  # its Task's
    data: Mapping[str, Any]


def record(
    connection: Connection, run_id: int, kind: str, task_id: int | None, /, **data: object
) -> None:
    """The caller holds the Run's lock."""
    connection.execute(_INSERT, {"run_id": run_id, "kind": kind, "task_id": task_id, "data": data})


def page_after(connection: Connection, run_id: int, after_id: int) -> list[EventRow]:
    named = select(events.c.id, events.c.at, events.c.kind, tasks.c.identifier, events.c.data)
    later = named.outerjoin_from(events, tasks).where(
        events.c.run_id == run_id, events.c.id > after_id
    )
    return [EventRow(*row) for row in connection.execute(later.order_by(events.c.id).limit(PAGE))]
