"""Halting a Run's new work, and letting it go on. Each write needs the Run's lock."""

from collections.abc import Mapping
from datetime import timedelta

from sqlalchemy import Connection, case, or_, select, text, update

from foreman.db import outbox
from foreman.db.tables import NOW
from foreman.db.tables import runs as table
from foreman.model.outcome import MEANINGS, Outcome
from foreman.model.scheduling.breakers import Breaker, Halt
from foreman.model.task import TaskState
from foreman.queue import reservations, routes, runs
from foreman.queue.record import events
from foreman.text import one_line

_BUDGET_COLUMNS = {Breaker.BUDGET: "budget_usd", Breaker.BUDGET_TOKENS: "budget_tokens"}

_NEW_PERIODS = text("""
    WITH due AS (
        SELECT id, period_ends_at + period * floor(
                   extract(epoch FROM now() - period_ends_at) / extract(epoch FROM period)
               )::float8 AS began
        FROM runs WHERE period_ends_at <= now() FOR NO KEY UPDATE SKIP LOCKED
    )
    UPDATE runs r SET period_ends_at = began + period, counted_since = began, spend_since = began,
                      failures_in_a_row = 0
    FROM due WHERE r.id = due.id RETURNING r.id, r.breaker
""")


def halted_runs(connection: Connection) -> dict[int, tuple[Halt, ...]]:
    """Every Run that is paused or has a tripped Breaker."""
    halted = or_(table.c.paused_by.is_not(None), table.c.breaker.is_not(None))
    rows = connection.execute(select(table).where(halted).order_by(table.c.id))
    return {row.id: runs.halts_of(row.breaker, row.breaker_reason, row.paused_by) for row in rows}


def pause(connection: Connection, run_id: int, who: str) -> bool:
    """False if it was paused already. The caller holds the schedule's lock too."""
    if connection.scalar(select(table.c.paused_by).where(table.c.id == run_id)) is not None:
        return False
    runs.change(connection, run_id, paused_by=who)
    reservations.cancel_in_run(connection, run_id)
    events.record(connection, run_id, "control", None, action="pause", who=who)
    runs.wake(connection, run_id)
    return True


def resume(connection: Connection, run_id: int, who: str) -> tuple[Halt, ...]:
    """What was lifted. A Breaker's count starts again, or it would trip at the next tick."""
    row = connection.execute(select(table).where(table.c.id == run_id)).one()
    if not (lifted := runs.halts_of(row.breaker, row.breaker_reason, row.paused_by)):
        return ()
    events.record(connection, run_id, "control", None, action="resume", who=who)
    runs.change(connection, run_id, paused_by=None)
    runs.wake(connection, run_id)
    if row.breaker in _BUDGET_COLUMNS:
        runs.change(connection, run_id, spend_since=NOW)
    elif row.breaker == Breaker.DEADLINE:
        runs.change(connection, run_id, deadline=None)
    elif row.breaker:
        runs.change(connection, run_id, counted_since=NOW, failures_in_a_row=0)
    if row.breaker:
        _lift(connection, run_id, row.breaker, f"{who} resumed the Run.")
    return lifted


def trip(connection: Connection, run_id: int, halt: Halt) -> None:
    runs.change(connection, run_id, breaker=halt.kind, breaker_reason=halt.reason)
    facts = {"breaker": halt.kind, "state": "tripped", "reason": halt.reason}
    events.record(connection, run_id, "breaker", None, **facts)
    runs.wake(connection, run_id)
    title = one_line(runs.get(connection, run_id).title)
    body = f'In "{title}", {halt.cause} To go on: opsee foreman resume {run_id}'
    outbox.notify(connection, "breaker", f"A Breaker halted Initiative {run_id}", body, run_id)


def set_terms(connection: Connection, run_id: int, terms: Mapping[str, object]) -> None:
    """A submit's terms, by column. A Breaker whose term changes is judged afresh."""
    runs.lock(connection, run_id)
    old = connection.execute(select(table).where(table.c.id == run_id)).one()
    # Last night's --until must not stop tonight's submit.
    values = {"deadline": case((table.c.deadline > NOW, table.c.deadline)), **terms}
    if "period" in terms and (period := terms["period"]) != old.period:
        values["period_ends_at"] = NOW + period if isinstance(period, timedelta) else None
    runs.change(connection, run_id, **values)
    if any(terms[it] != getattr(old, it) for it in terms.keys() & {"models", "account_id"}):
        routes.follow_run(connection, run_id)
    term = _BUDGET_COLUMNS.get(old.breaker, "")
    if old.breaker == Breaker.DEADLINE or (term in terms and terms[term] != getattr(old, term)):
        _lift(connection, run_id, old.breaker, "a submit changed the Run's terms.")


def begin_new_periods(connection: Connection) -> None:
    """Takes the locks itself, and leaves a busy Run to the next tick."""
    for run_id, breaker in connection.execute(_NEW_PERIODS).all():
        if breaker not in (None, Breaker.DEADLINE):
            _lift(connection, run_id, breaker, "a new period began.")


def note_ending(connection: Connection, run_id: int, state: TaskState, outcome: Outcome) -> None:
    """Counts the Tasks that fail with no success between them."""
    count, this = table.c.failures_in_a_row, update(table).where(table.c.id == run_id)
    # A feature run's Tasks succeed by reporting to it, and never go to review.
    if state == TaskState.IN_REVIEW or outcome == Outcome.REPORTED:
        connection.execute(this.where(count > 0).values(failures_in_a_row=0))
    elif state == TaskState.BLOCKED and MEANINGS[outcome].failure:
        connection.execute(this.values(failures_in_a_row=count + 1))


def _lift(connection: Connection, run_id: int, breaker: str, why: str) -> None:
    runs.change(connection, run_id, breaker=None, breaker_reason=None)
    events.record(connection, run_id, "breaker", None, breaker=breaker, state="lifted", reason=why)
    runs.wake(connection, run_id)
