"""The signs that the control plane is alive: the last tick, and the last pulse from beat."""

from datetime import datetime, timedelta

from sqlalchemy import Connection, select
from sqlalchemy.dialects.postgresql import insert

from foreman.db.tables import NOW, last_tick

_BEAT_SILENCE = timedelta(seconds=10)
_ROW = insert(last_tick).values(single=True)
_TICKED = _ROW.on_conflict_do_update("last_tick_pkey", set_={"at": NOW})
_BEAT = _ROW.on_conflict_do_update("last_tick_pkey", set_={"beat_at": NOW})


def note_tick(connection: Connection) -> None:
    connection.execute(_TICKED)


def last_ticked(connection: Connection) -> datetime | None:
    ticked: datetime | None = connection.scalar(select(last_tick.c.at))
    return ticked


def note_beat(connection: Connection) -> None:
    connection.execute(_BEAT)


def beat_alive(connection: Connection) -> bool:
    """Whether beat's messages are reaching the tick worker."""
    return bool(connection.scalar(select(last_tick.c.beat_at > NOW - _BEAT_SILENCE)))
