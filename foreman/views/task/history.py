"""An Initiative's Tasks and a Task's past, a page at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, case, select

from foreman.db import tables
from foreman.db.tables import dispatches, events, tasks
from foreman.model.task import LISTED_KINDS, TaskState

_LATEST_EVENTS = 200
_MOST_TELLING_FIRST = (TaskState.RUNNING, TaskState.BLOCKED, TaskState.IN_REVIEW, TaskState.TODO)


@dataclass(frozen=True)
class AttemptView:
    number: int
    started_at: datetime
    outcome: str | None
    report: dict[str, Any] | None


def task_ids(
    connection: Connection, run_id: int, state: TaskState | None, limit: int, offset: int
) -> Sequence[int]:
    wanted = select(tasks.c.id).where(
        tasks.c.initiative_id == run_id,
        tasks.c.kind.in_(LISTED_KINDS),
        tasks.c.state.in_([state] if state else list(TaskState)),
    )
    return connection.scalars(wanted.order_by(tasks.c.id).limit(limit).offset(offset)).all()


def liveliest(connection: Connection, run_id: int, limit: int) -> Sequence[int]:
    """The Tasks to draw when not all can be."""
    ranks = {state: rank for rank, state in enumerate(_MOST_TELLING_FIRST)}
    wanted = select(tasks.c.id).where(
        tasks.c.initiative_id == run_id, tasks.c.kind.in_(LISTED_KINDS)
    )
    ranked = wanted.order_by(case(ranks, value=tasks.c.state, else_=len(ranks)), tasks.c.id)
    return connection.scalars(ranked.limit(limit)).all()


def ready(connection: Connection, run_id: int) -> Sequence[int]:
    """The Tasks that wait for a first turn or another attempt, the next to be served first."""
    waiting = select(dispatches.c.task_id).where(
        dispatches.c.run_id == run_id,
        dispatches.c.state.in_(("scheduled", "queued", "reserved")),
        dispatches.c.attempt_id.is_(None),
    )
    order = dispatches.c.state == "scheduled", dispatches.c.priority.desc(), dispatches.c.task_id
    return connection.scalars(waiting.order_by(*order)).all()


def attempts(connection: Connection, task_id: int) -> list[AttemptView]:
    """The newest first."""
    stored = tables.attempts.c
    its = select(*(stored[it.name] for it in fields(AttemptView))).where(stored.task_id == task_id)
    return [AttemptView(*row) for row in connection.execute(its.order_by(stored.number.desc()))]


def latest_events(
    connection: Connection, run_id: int, task_id: int | None = None
) -> list[dict[str, Any]]:
    """Of the Run, or of one of its Tasks. The newest first."""
    which = events.c.task_id == task_id if task_id else events.c.run_id == run_id
    named = select(events, tasks.c.identifier).outerjoin_from(events, tasks).where(which)
    rows = connection.execute(named.order_by(events.c.id.desc()).limit(_LATEST_EVENTS))
    return [row.data | {"kind": row.kind, "at": row.at, "task": row.identifier} for row in rows]
