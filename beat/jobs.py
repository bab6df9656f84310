"""The control plane's periodic jobs.

Only one copy of a job runs at a time, however many control planes there are.
"""

from datetime import UTC, datetime

from foreman.checks import diffs
from foreman.db import outbox
from foreman.db.database import allow_slow_client
from foreman.features import records as features
from foreman.fleet import control_plane
from foreman.issues.sync import sync_due
from foreman.maintenance import retention
from foreman.periodic import Jobs
from foreman.plane import ControlPlane
from foreman.pull_requests.watcher import watch
from foreman.queue import runs
from foreman.scheduler import idle_slots, pins
from foreman.telemetry.notifications import deliver_due
from foreman.trials import starting
from foreman.views.morning.digest import send_if_due


def pulse(plane: ControlPlane) -> None:
    """Shows that beat is alive. A recent tick would not: hosts and the API ask for ticks too."""
    with plane.database.transaction() as connection:
        control_plane.note_beat(connection)


def watch_pull_requests(plane: ControlPlane) -> None:
    watch(plane.database, plane.environ, plane.settings)


def send_notifications(plane: ControlPlane) -> None:
    deliver_due(plane.database, plane.settings)


def advance_features(plane: ControlPlane) -> None:
    """Moves on a feature run whose Task ended with no host to say so, as a cancelled one does."""

    def deliver(message: outbox.Message) -> None:
        # Not at start-up: most fleets never run a feature.
        from foreman.features.orchestrator import advance

        with plane.database.transaction() as connection:
            if features.awaits_a_task_that_is_over(connection, int(message.stream)):
                advance(connection, int(message.stream))
        plane.ask_for_tick()

    outbox.drain(plane.database, outbox.FEATURES, deliver)


def explain_pins(plane: ControlPlane) -> None:
    """Explains an unsatisfied pin without waiting for the rest of its Run to go quiet."""
    with plane.database.transaction() as connection:
        pinned = pins.runs_with_pinned_work(connection)
    for run_id in pinned:
        with plane.database.transaction() as connection:
            runs.lock(connection, run_id)
            pins.explain(connection, run_id)


def start_trials(plane: ControlPlane) -> None:
    """Those of busy Runs, and those that a moved base or a change of CI has made due."""
    with plane.database.transaction() as connection:
        run_ids = starting.runs_to_look_at(connection)
    for run_id in run_ids:
        with plane.database.transaction() as connection:
            locked = runs.lock_soon(connection, [run_id])
            any_due = locked and starting.start_overdue(connection, run_id)
        if any_due:
            plane.ask_for_tick()


def send_digest(plane: ControlPlane) -> None:
    if plane.settings.digest_at:
        with plane.database.transaction() as connection:
            allow_slow_client(connection)
            send_if_due(connection, plane.settings.digest_at, datetime.now(UTC))


def note_idle_slots(plane: ControlPlane) -> None:
    with plane.database.transaction() as connection:
        idle_slots.note(connection)


def forget_the_old(plane: ControlPlane) -> None:
    days = plane.settings.transcript_retention_days
    with plane.database.transaction() as connection:
        retention.collect_transcripts(connection, days, dry_run=False)
        diffs.forget_old(connection, days)
        idle_slots.forget_old(connection)


JOBS: Jobs[ControlPlane] = {
    sync_due: 0.25,
    watch_pull_requests: 0.5,
    send_notifications: 1,
    pulse: 2,
    advance_features: 1,
    start_trials: 2,
    explain_pins: 10,
    send_digest: 15,
    note_idle_slots: idle_slots.EVERY_SECONDS,
    forget_the_old: retention.GC_SECONDS,
}
