"""Guidance for a Task's agent: waiting, then sent with a turn, then received."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, exists, insert, select, update

from foreman.db.tables import dispatches, steers
from foreman.model.dispatch import Claim
from foreman.model.stop import Stop


@dataclass(frozen=True)
class Guidance:
    id: int
    author: str
    body: str


def add(connection: Connection, task_id: int, body: str, author: str) -> None:
    connection.execute(insert(steers).values(task_id=task_id, body=body, author=author))


def is_waiting(connection: Connection, task_id: int) -> bool:
    waiting = exists().where(steers.c.task_id == task_id, steers.c.state == "waiting")
    return bool(connection.scalar(select(waiting)))


def unreceived(connection: Connection, task_id: int) -> list[Guidance]:
    """What the next turn must carry. That includes what went with a turn that never ran."""
    wanted = select(steers.c.id, steers.c.author, steers.c.body).order_by(steers.c.id)
    rows = connection.execute(
        wanted.where(steers.c.task_id == task_id, steers.c.state != "received")
    )
    return [Guidance(*row) for row in rows]


def given(connection: Connection, task_id: int) -> list[Guidance]:
    """All that its Worker has been told."""
    said = select(steers.c.id, steers.c.author, steers.c.body).order_by(steers.c.id)
    rows = connection.execute(said.filter_by(task_id=task_id, state="received"))
    return [Guidance(*row) for row in rows]


def send(connection: Connection, claim: Claim, guidance: Sequence[Guidance]) -> None:
    these = update(steers).where(steers.c.id.in_([it.id for it in guidance]))
    connection.execute(these.values(state="sent"))
    if not is_waiting(connection, claim.task_id):
        answered = (dispatches.c.id == claim.dispatch_id) & (dispatches.c.stop == Stop.STEER)
        connection.execute(update(dispatches).where(answered).values(stop=None))


def acknowledge(connection: Connection, task_id: int) -> None:
    sent = update(steers).where(steers.c.task_id == task_id, steers.c.state == "sent")
    connection.execute(sent.values(state="received"))
