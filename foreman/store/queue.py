"""Dispatches before they are claimed: queued, reserved, put back or withdrawn."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import timedelta

from sqlalchemy import Connection, text

from foreman.model.dispatches import Stage, Step
from foreman.model.routes import route_of
from foreman.model.schedule import RESERVATION_SECONDS, Reservation
from foreman.model.tasks import Contract, TaskState
from foreman.store import tasks

_BATCH = 1000
_PUT_BACK = """
    UPDATE dispatches
    SET state = 'queued', account_id = NULL, slot = NULL, host_id = NULL, expires_at = NULL
"""

# The sections are cut to one character: only whether they are empty matters here.
_UNQUEUED = text("""
    SELECT t.id, t.labels, left(t.goal, 1) AS goal, left(t.acceptance, 1) AS acceptance,
           NOT EXISTS (SELECT FROM blockers b JOIN tasks blocker ON blocker.id = b.blocker_id
                       WHERE b.task_id = t.id AND blocker.state <> 'done')
           AND coalesce(r.only_task_id, t.id) = t.id AS ready
    FROM tasks t JOIN runs r ON r.id = t.initiative_id
    WHERE r.id = :run AND t.state = 'todo'
      AND NOT EXISTS (SELECT FROM dispatches WHERE task_id = t.id AND state <> 'ended')
    ORDER BY t.id
""")

_ENQUEUE = text("""
    INSERT INTO dispatches
        (run_id, task_id, branch_id, step, stage, state, route, priority, home_host_id)
    SELECT t.initiative_id, t.id, t.branch_id, :step, :stage, 'queued', ready.route, t.priority,
           t.workspace_host_id
    FROM jsonb_to_recordset(CAST(:ready AS jsonb)) AS ready(id bigint, route text)
    JOIN tasks t USING (id) ORDER BY t.id
""")

_RESERVE = text("""
    UPDATE dispatches d
    SET state = 'reserved', account_id = r.account_id, slot = r.slot, host_id = r.host_id,
        expires_at = clock_timestamp() + :hold
    FROM jsonb_to_recordset(CAST(:reservations AS jsonb))
        AS r(dispatch_id bigint, account_id bigint, slot integer, host_id uuid)
    WHERE d.id = r.dispatch_id AND d.id IN (
        SELECT id FROM dispatches WHERE id = ANY(CAST(:ids AS bigint[])) AND state = 'queued'
        FOR NO KEY UPDATE SKIP LOCKED
    )
    RETURNING d.id
""")


def admit(connection: Connection, run_id: int) -> None:
    """Queues each Ready Task of a locked Run, and blocks each whose work contract falls short."""
    ready, refused = [], {}
    for task in connection.execute(_UNQUEUED, {"run": run_id}).all():
        if refusal := Contract(goal=task.goal, acceptance=task.acceptance).refusal():
            refused[task.id] = refusal
        elif task.ready:
            ready.append({"id": task.id, "route": route_of(task.labels)})
    tasks.move(connection, TaskState.BLOCKED, refused)
    first = {"step": Step.IMPLEMENT, "stage": Stage.TURN}
    connection.execute(_ENQUEUE, {"ready": json.dumps(ready), **first})


def withdraw(connection: Connection, task_ids: Sequence[int]) -> None:
    """Takes back the Dispatches of these Tasks that no host has claimed. Their Run is locked."""
    connection.execute(
        text("""
            DELETE FROM dispatches WHERE task_id = ANY(CAST(:tasks AS bigint[]))
            AND state <> 'ended' AND state <> 'running'
        """),
        {"tasks": list(task_ids)},
    )


def reserve(connection: Connection, reservations: Sequence[Reservation]) -> list[Reservation]:
    """Those that were made. One is skipped if a submit is withdrawing it at this moment."""
    if not reservations:
        return []
    values = {
        "reservations": json.dumps([asdict(r) for r in reservations], default=str),
        "ids": [reservation.dispatch_id for reservation in reservations],
        "hold": timedelta(seconds=RESERVATION_SECONDS),
    }
    made = set(connection.scalars(_RESERVE, values))
    return [reservation for reservation in reservations if reservation.dispatch_id in made]


def requeue_due(connection: Connection) -> None:
    """Backoffs that have run out, and reservations whose message was lost."""
    for state in ("scheduled", "reserved"):
        due = f"""
            SELECT id FROM dispatches WHERE state = '{state}' AND expires_at <= now()
            ORDER BY expires_at LIMIT {_BATCH} FOR NO KEY UPDATE SKIP LOCKED
        """
        connection.execute(text(f"{_PUT_BACK} WHERE id = ANY(ARRAY({due}))"))


def cancel_reservations(connection: Connection, account_id: int) -> None:
    """For when the terms they were made on have changed."""
    condition = "WHERE state = 'reserved' AND account_id = :account"
    connection.execute(text(f"{_PUT_BACK} {condition}"), {"account": account_id})
