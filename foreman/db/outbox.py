"""The outbox. A message is delivered at least once, and in order within its stream."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, delete, insert, text, update

from foreman.db.database import Database
from foreman.db.tables import NOW, outbox
from foreman.errors import ForemanError

NOTIFY = "notify"
# A Task that a feature run awaits has moved. The stream is the run's id.
FEATURES = "features"
_LONGEST_WAIT_SECONDS = 60

_HEADS = text("""
    SELECT id, stream, payload, tries FROM (
        SELECT DISTINCT ON (stream) * FROM outbox WHERE topic = :topic ORDER BY stream, id
    ) head WHERE due_at <= clock_timestamp() ORDER BY id LIMIT 100
""")


@dataclass(frozen=True)
class Message:
    id: int
    stream: str
    payload: dict[str, Any]
    tries: int


def put(connection: Connection, topic: str, stream: str, payload: Mapping[str, object]) -> None:
    connection.execute(insert(outbox).values(topic=topic, stream=stream, payload=payload))


def notify(
    connection: Connection, kind: str, title: str, body: str, run_id: int | None = None
) -> None:
    """For the people who run the fleet. `run_id` is the Run that it tells of."""
    put(connection, NOTIFY, NOTIFY, {"kind": kind, "title": title, "body": body, "run": run_id})


def withdraw_notifications(connection: Connection, run_id: int) -> None:
    """Those of a Run that have yet to be delivered."""
    its = outbox.c.payload.contains({"run": run_id})
    connection.execute(delete(outbox).where(outbox.c.topic == NOTIFY, its))


def drain(database: Database, topic: str, deliver: Callable[[Message], None]) -> None:
    """A `ForemanError` from `deliver` holds that stream back, to be tried again later."""
    while True:
        with database.transaction() as connection:
            heads = [Message(*row) for row in connection.execute(_HEADS, {"topic": topic})]
        if not heads:
            return
        for message in heads:
            _try(database, message, deliver)


def _try(database: Database, message: Message, deliver: Callable[[Message], None]) -> None:
    this = outbox.c.id == message.id
    try:
        deliver(message)
    except ForemanError as error:
        wait = timedelta(seconds=min(2 ** min(message.tries, 10), _LONGEST_WAIT_SECONDS))
        again = {"tries": message.tries + 1, "problem": str(error), "due_at": NOW + wait}
        with database.transaction() as connection:
            connection.execute(update(outbox).where(this).values(again))
    else:
        with database.transaction() as connection:
            connection.execute(delete(outbox).where(this))
