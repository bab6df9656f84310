"""Telling a Task, once, that nothing satisfies its pin."""

from hashlib import sha256

from sqlalchemy import Connection, text

from foreman.fleet import accounts
from foreman.model.scheduling.pins import eligible, why_stuck
from foreman.queue.record import comments

_ROUTES = text("""
    SELECT DISTINCT route FROM dispatches
    WHERE run_id = :run AND state = 'queued' AND stage = 'turn' AND route <> ''
""")

_UNTOLD = text("""
    SELECT d.task_id FROM dispatches d
    WHERE d.run_id = :run AND d.state = 'queued' AND d.stage = 'turn' AND d.route = :route
      AND NOT EXISTS (SELECT FROM comments WHERE task_id = d.task_id AND once = :once)
    ORDER BY d.task_id LIMIT 500
""")

_BUSY_RUNS = text("""
    SELECT id FROM runs r WHERE (state = 'active' OR needs_person) AND EXISTS (
        SELECT FROM dispatches WHERE run_id = r.id AND state = 'queued' AND route <> ''
    ) ORDER BY id
""")


def runs_with_pinned_work(connection: Connection) -> list[int]:
    return list(connection.scalars(_BUSY_RUNS))


def explain(connection: Connection, run_id: int) -> None:
    """Once for each condition: a different pin, or another state of its Account, is news."""
    statuses = accounts.statuses(connection)
    for route in connection.scalars(_ROUTES, {"run": run_id}).all():
        if (problem := why_stuck(route, None, statuses)) is None:
            continue
        states = sorted({status.state for status in eligible(route, None, statuses)})
        once = "pin:" + sha256(" ".join([route, *states]).encode()).hexdigest()[:12]
        body = (
            f"This Task cannot start: {problem}\n\nIt is still Ready and no attempt was spent on "
            "this. It starts by itself once the Account or the label is put right."
        )
        untold = connection.scalars(_UNTOLD, {"run": run_id, "route": route, "once": once})
        for task_id in untold.all():
            comments.add(connection, task_id, body, once=once)
