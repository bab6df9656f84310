"""Leases that nobody renewed, and the hosts that should have."""

from datetime import timedelta

from sqlalchemy import Connection, text

from foreman.db import outbox
from foreman.model.ending import after_lapse
from foreman.queue import runs
from foreman.queue.lifecycle import settle
from foreman.queue.record import turns
from foreman.text import rfc3339

# Ticks come every second, so a shorter gap is only a busy machine.
_SHORTEST_OUTAGE_SECONDS = 3
# Longer than a host waits for a Run's lock, or a rescue would lose its place to every busy one.
_LOCK_MILLISECONDS = 2500

# A host that is alive under the same start, or was silent only while the schedule was, did not die.
_LAPSED = text("""
    SELECT d.id, d.run_id, d.crashes, h.name AS host,
           d.step <> 'attend' AND (h.started_at > d.claimed_at OR (
               h.stopped_at IS NULL AND h.alive_until <= clock_timestamp()
               AND coalesce(h.awaited_until < d.expires_at, true)
           )) AS host_died,
           CASE WHEN h.started_at > d.claimed_at THEN least(h.started_at, d.expires_at)
                ELSE d.expires_at - CAST(:lease AS interval) END AS last_seen
    FROM dispatches d JOIN hosts h ON h.id = d.host_id
    WHERE d.state = 'running' AND d.expires_at <= clock_timestamp() ORDER BY d.id LIMIT 200
""")

_AWAIT = text("""
    UPDATE hosts h SET awaited_until = clock_timestamp() + :lease FROM last_tick
    WHERE last_tick.at < clock_timestamp() - :gap
      AND h.stopped_at IS NULL AND h.alive_until > last_tick.at
""")

_NEWLY_LOST = text("""
    UPDATE hosts SET reported_lost_at = clock_timestamp()
    WHERE stopped_at IS NULL AND greatest(alive_until, awaited_until) <= clock_timestamp()
      AND coalesce(reported_lost_at < alive_until, true)
    RETURNING name, alive_until
""")


def allow_for_outage(connection: Connection, lease_seconds: float) -> None:
    """After a gap in the ticks, each host that was alive before it gets one lease to come back."""
    gap = timedelta(seconds=max(lease_seconds / 2, _SHORTEST_OUTAGE_SECONDS))
    connection.execute(_AWAIT, {"lease": timedelta(seconds=lease_seconds), "gap": gap})


def settle_lapsed(connection: Connection, lease_seconds: float) -> None:
    """By now the guards of a lapsed lease have ended its processes, so its Slot is free."""
    terms = {"lease": timedelta(seconds=lease_seconds)}
    if not (lapsed := connection.execute(_LAPSED, terms).all()):
        return
    locked = runs.lock_soon(connection, [row.run_id for row in lapsed], _LOCK_MILLISECONDS)
    # Read again: before the locks were taken, a host could have been settling one itself.
    for row in connection.execute(_LAPSED, terms).all():
        if row.run_id in locked:
            ending = after_lapse(row.host, host_died=row.host_died, crashes=row.crashes)
            turns.abandon(connection, row.id, row.last_seen)
            settle(connection, row.id, ending)


def report_lost_hosts(connection: Connection) -> None:
    """Once each time that a host is lost."""
    for name, since in connection.execute(_NEWLY_LOST).all():
        body = f"It has been lost since {rfc3339(since)}. Its Tasks go to the other hosts."
        outbox.notify(connection, "host_lost", f'Host "{name}" is lost', body)
