"""The schedule's lock, and the bounded snapshot that a tick decides on."""

from typing import Any
from uuid import UUID

from sqlalchemy import Connection, Row, text

from foreman.fleet import accounts, hosts
from foreman.model.dispatch import Stage, Step
from foreman.model.fleet.host import read_needs
from foreman.model.scheduling.schedule import (
    MOST_PREPARATIONS,
    MOST_RESERVATIONS,
    Snapshot,
    Waiting,
)
from foreman.queue import run_load

_LOCK = {"key": 0x6F70_7365_6502}

# Hops from lane to lane along the index and reads only the head of each, so the cost does not
# grow with the number of Dispatches that wait.
_HEADS = text("""
    WITH RECURSIVE lanes AS (
        (SELECT run_id, lane FROM dispatches WHERE state = 'queued' ORDER BY run_id, lane LIMIT 1)
        UNION ALL
        SELECT later.* FROM lanes, LATERAL (
            SELECT run_id, lane FROM dispatches
            WHERE state = 'queued' AND (run_id, lane) > (lanes.run_id, lanes.lane)
            ORDER BY run_id, lane LIMIT 1
        ) later
    )
    SELECT head.* FROM lanes, LATERAL (
        SELECT id, run_id, task_id, priority, route, stage, home_host_id, session_account_id,
               step, needs, repository_id, crashes, attempt_id, defect, prepared_on,
               brief->'failed_on' AS failed_on,
               CASE WHEN step = 'review' THEN (
                   SELECT account_id FROM attempts WHERE id = attempt_id
               ) END AS author_id
        FROM dispatches WHERE state = 'queued' AND run_id = lanes.run_id AND lane = lanes.lane
        ORDER BY priority DESC, task_id LIMIT :depth
    ) head
""")

_UNCLAIMED = text("SELECT account_id FROM dispatches WHERE state = 'reserved' AND host_id IS NULL")


def try_lock(connection: Connection) -> bool:
    return bool(connection.scalar(text("SELECT pg_try_advisory_xact_lock(:key)"), _LOCK))


def lock(connection: Connection) -> None:
    connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), _LOCK)


def read_snapshot(connection: Connection) -> Snapshot:
    statuses = accounts.statuses(connection)
    unclaimed = connection.scalars(_UNCLAIMED).all()
    present = hosts.present(connection)
    room = {
        host.id: host.slots - host.used for host in present if host.takes_work and not host.taken
    }
    free_slots = sum(len(status.free_slots) for status in statuses)
    # At least one, so that every lane is seen even when nothing can start.
    depth = max(1, min(free_slots, sum(room.values()), MOST_RESERVATIONS))
    depth += min(sum(it.account.cap for it in statuses), sum(room.values()), MOST_PREPARATIONS)
    waiting = [_waiting(head) for head in connection.execute(_HEADS, {"depth": depth})]
    # After the Slots: a turn's cost commits with its Slot's release, so a budget sees it in time.
    runs = run_load.read(connection, {it.run_id for it in waiting}, and_active=True)
    return Snapshot(statuses, room, unclaimed, runs, waiting, present)


def _waiting(head: Row[Any]) -> Waiting:
    return Waiting(
        id=head.id,
        run_id=head.run_id,
        task_id=head.task_id,
        priority=head.priority,
        route=head.route,
        needs_slot=head.stage == Stage.TURN,
        home_host_id=head.home_host_id,
        session_account_id=head.session_account_id,
        step=Step(head.step),
        needs=read_needs(head.needs),
        repository_id=head.repository_id,
        crashes=head.crashes,
        in_attempt=head.attempt_id is not None,
        defect=head.defect,
        author_id=head.author_id,
        prepared_on=head.prepared_on,
        failed_on=frozenset(map(UUID, head.failed_on or ())),
    )
