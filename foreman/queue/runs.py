"""Runs: their lock, their options and their going quiet."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from psycopg.errors import LockNotAvailable
from sqlalchemy import Connection, Row, select, text, update
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.exc import OperationalError

from foreman.db.database import limit_lock_waits
from foreman.db.tables import NOW, run_traces, runs
from foreman.errors import BadInput
from foreman.model.fleet.acp import true_vendor
from foreman.model.scheduling.breakers import PAUSED, Halt
from foreman.model.scheduling.budget import Measure, counted
from foreman.model.scheduling.choice import Models
from foreman.model.scheduling.pins import Preference
from foreman.model.summary import Summary
from foreman.queue.record import events

# Of the Run's Account `a`.
PREFERENCE = """
    a.name AS account_name, a.vendor AS account_vendor,
    coalesce(a.command, a.source) AS account_command
"""

_COUNTED = ("ready", "not_ready", "needing_person", "waiting", "done")
_SOON_MS = 200


@dataclass(frozen=True)
class Run:
    id: int
    title: str
    quiet: bool
    needs_person: bool
    summary: str | None
    only_task_id: int | None
    preference: Preference | None
    last_event_id: int
    halts: tuple[Halt, ...] = ()
    worked_since_summary: bool = False
    budgeted: frozenset[Measure] = frozenset()
    review: bool = True
    models: Models = field(default_factory=dict)
    escalate: bool = False


def preference_of(row: Row[Any]) -> Preference | None:
    """From a row with PREFERENCE."""
    if row.account_name is None:
        return None
    return Preference(row.account_name, true_vendor(row.account_vendor, row.account_command))


def halts_of(breaker: str | None, reason: str | None, paused_by: str | None) -> tuple[Halt, ...]:
    tripped = [Halt(breaker, reason or "")] if breaker else []
    paused = [] if paused_by is None else [Halt(PAUSED, f"paused by {paused_by}.")]
    return (*tripped, *paused)


def get(connection: Connection, run_id: int) -> Run:
    row = connection.execute(
        text(f"""
            SELECT r.*, i.title, {PREFERENCE},
                   (SELECT coalesce(max(id), 0) FROM events WHERE run_id = r.id) AS last_event_id,
                   coalesce(r.last_served_at > coalesce(r.summarised_at, '-infinity'), false)
                       AS worked
            FROM runs r JOIN initiatives i USING (id) LEFT JOIN accounts a ON a.id = r.account_id
            WHERE r.id = :id
        """),
        {"id": run_id},
    ).one_or_none()
    if row is None:
        raise BadInput(f"There is no Initiative {run_id}. See: opsee initiative list")
    return Run(
        row.id,
        row.title,
        row.state == "quiet",
        row.needs_person,
        row.summary,
        row.only_task_id,
        preference_of(row),
        row.last_event_id,
        halts_of(row.breaker, row.breaker_reason, row.paused_by),
        row.worked,
        counted(row.budget_usd, row.budget_tokens),
        row.review,
        row.models,
        row.escalate,
    )


def lock(connection: Connection, run_id: int) -> None:
    connection.execute(select(runs.c.id).where(runs.c.id == run_id).with_for_update(key_share=True))


def lock_available(connection: Connection, run_ids: Sequence[int]) -> Sequence[int]:
    """For the tick, which waits for nobody. It gets the others next time."""
    if not run_ids:
        return []
    wanted = select(runs.c.id).where(runs.c.id.in_(run_ids))
    return connection.scalars(wanted.with_for_update(key_share=True, skip_locked=True)).all()


def lock_soon(
    connection: Connection, run_ids: Sequence[int], milliseconds: int = _SOON_MS
) -> Sequence[int]:
    """As `lock_available`, but it queues for a moment: a busy Run's lock is seldom free."""
    wanted = select(runs.c.id).where(runs.c.id.in_(run_ids)).order_by(runs.c.id)
    try:
        with connection.begin_nested():
            limit_lock_waits(connection, milliseconds)
            locked = connection.scalars(wanted.with_for_update(key_share=True)).all()
            limit_lock_waits(connection, 0)
    except OperationalError as error:
        if not isinstance(error.orig, LockNotAvailable):
            raise
        return lock_available(connection, run_ids)
    return locked


def confine(connection: Connection, run_id: int, only_task_id: int | None) -> None:
    change(connection, run_id, only_task_id=only_task_id)


def wake(connection: Connection, run_id: int) -> None:
    change(connection, run_id, state="active")


def wake_those_with_queued_work(connection: Connection) -> None:
    """So that a `wait` which follows an Account's change is not handed the summary before it."""
    connection.execute(
        text("""
            UPDATE runs SET state = 'active' WHERE state = 'quiet'
            AND EXISTS (SELECT FROM dispatches WHERE run_id = runs.id AND state = 'queued')
        """)
    )


def unseen_by_budget(connection: Connection, run_id: int) -> Sequence[str]:
    """The Accounts that finished a turn of the Run without reporting what a budget of it counts."""
    unseen = text("""
        SELECT DISTINCT a.name FROM runs r
        JOIN turns t ON t.run_id = r.id JOIN accounts a ON a.id = t.account_id
        WHERE r.id = :run AND t.outcome = 'completed' AND (
            (r.budget_usd IS NOT NULL AND t.cost_usd IS NULL)
            OR (r.budget_tokens IS NOT NULL AND t.total_tokens IS NULL)
        ) ORDER BY a.name
    """)
    return connection.scalars(unseen, {"run": run_id}).all()


def go_quiet(connection: Connection, run: Run, summary: Summary, rendered: str) -> None:
    outcome = {"summary": rendered, "needs_person": summary.failed, "summarised_at": NOW}
    # A person will see these failures now, so they must not halt what that person does next.
    change(connection, run.id, state="quiet", failures_in_a_row=0, **outcome)
    if rendered != run.summary:
        counts = {name: len(getattr(summary, name)) for name in _COUNTED}
        events.record(connection, run.id, "summary", None, **counts)


def change(connection: Connection, run_id: int, **values: object) -> None:
    connection.execute(update(runs).where(runs.c.id == run_id).values(values))


def remember(connection: Connection, run_id: int, traceparent: str | None) -> None:
    if traceparent:
        row = insert(run_traces).values(run_id=run_id, traceparent=traceparent)
        latest = {"traceparent": traceparent}
        connection.execute(row.on_conflict_do_update("run_traces_pkey", set_=latest))


def of_run(connection: Connection, run_id: int) -> str | None:
    this = select(run_traces.c.traceparent).where(run_traces.c.run_id == run_id)
    traceparent: str | None = connection.scalar(this)
    return traceparent
