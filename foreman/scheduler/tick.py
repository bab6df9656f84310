"""One tick: reconcile, read, decide, write. The caller publishes once it has committed."""

from dataclasses import replace

from sqlalchemy import Connection

from foreman.db.database import Database
from foreman.fleet import control_plane
from foreman.model.scheduling.breakers import Thresholds
from foreman.model.scheduling.schedule import Reservation, Snapshot
from foreman.queue import breakers, preparations, reservations, runs
from foreman.scheduler import expired_leases, snapshots
from foreman.scheduler.breakers import tripping
from foreman.scheduler.decide import decide, moving_runs
from foreman.scheduler.preparations import to_prepare
from foreman.scheduler.quiet_runs import go_quiet
from foreman.settings import Settings

_DEFAULTS = Settings()


def tick(database: Database, settings: Settings = _DEFAULTS) -> list[Reservation] | None:
    """The reservations made, or None if another tick held the schedule."""
    thresholds = Thresholds(
        settings.breaker_defects, settings.breaker_failures, settings.breaker_paused_seconds
    )
    with database.transaction() as connection:
        if not snapshots.try_lock(connection):
            return None
        expired_leases.allow_for_outage(connection, settings.lease_seconds)
        expired_leases.settle_lapsed(connection, settings.lease_seconds)
        reservations.requeue_due(connection)
        breakers.begin_new_periods(connection)
        snapshot = _trip_breakers(connection, snapshots.read_snapshot(connection), thresholds)
        made = reservations.reserve(connection, decide(snapshot, thresholds.defects))
        if snapshot.waiting:
            asked = preparations.queued(connection)
            wanted = to_prepare(snapshot, made, asked, thresholds.defects)
            preparations.ask(connection, asked, wanted)
        _update_runs(connection, snapshot, thresholds)
        if not all(host.live for host in snapshot.hosts):
            expired_leases.report_lost_hosts(connection)
        control_plane.note_tick(connection)
    return made


def _trip_breakers(connection: Connection, snapshot: Snapshot, thresholds: Thresholds) -> Snapshot:
    """A Run that is too busy to be locked is held back all the same, and trips next time."""
    if not (due := tripping(snapshot, thresholds)):
        return snapshot
    locked = runs.lock_available(connection, list(due))
    # Read again: before the locks were taken, a submit could have raised a budget.
    snapshot = snapshots.read_snapshot(connection)
    halted = dict(snapshot.runs)
    for run_id, halt in tripping(snapshot, thresholds).items():
        if run_id in locked:
            breakers.trip(connection, run_id, halt)
        halted[run_id] = replace(halted[run_id], halts=(halt,), active=True)
    return replace(snapshot, runs=halted)


def _update_runs(connection: Connection, snapshot: Snapshot, thresholds: Thresholds) -> None:
    moving = moving_runs(snapshot)
    changing = [run.id for run in snapshot.runs.values() if run.active != (run.id in moving)]
    if not (locked := runs.lock_available(connection, changing)):
        return
    # Read again: until the locks were taken, a host could have been between two Dispatches.
    snapshot = snapshots.read_snapshot(connection)
    moving = moving_runs(snapshot) | tripping(snapshot, thresholds).keys()
    for run_id in locked:
        if run_id in moving:
            runs.wake(connection, run_id)
        else:
            go_quiet(connection, run_id)
