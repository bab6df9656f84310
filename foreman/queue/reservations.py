"""Reserving a Slot and a host for a queued Dispatch, and taking that back."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import timedelta
from uuid import UUID

from sqlalchemy import Connection, text

from foreman.model.scheduling.schedule import RESERVATION_SECONDS, Reservation

_BATCH = 1000
_PUT_BACK = """
    UPDATE dispatches
    SET state = 'queued', account_id = NULL, slot = NULL, host_id = NULL, expires_at = NULL
"""

_DUE = f"""ARRAY(
    SELECT id FROM dispatches WHERE state = '{{}}' AND expires_at <= now()
    ORDER BY expires_at LIMIT {_BATCH} FOR NO KEY UPDATE SKIP LOCKED
)"""
_REQUEUE = text(
    f"{_PUT_BACK} WHERE id = ANY({_DUE.format('scheduled')} || {_DUE.format('reserved')})"
)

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
    connection.execute(_REQUEUE)


def cancel_on_account(connection: Connection, account_id: int) -> None:
    """For when the terms they were made on have changed."""
    condition = "WHERE state = 'reserved' AND account_id = :account"
    connection.execute(text(f"{_PUT_BACK} {condition}"), {"account": account_id})


def cancel_on_hosts(connection: Connection, host_ids: Sequence[UUID]) -> None:
    condition = "WHERE state = 'reserved' AND host_id = ANY(CAST(:hosts AS uuid[]))"
    connection.execute(text(f"{_PUT_BACK} {condition}"), {"hosts": list(host_ids)})


def cancel_in_run(connection: Connection, run_id: int) -> None:
    condition = "WHERE state = 'reserved' AND run_id = :run"
    connection.execute(text(f"{_PUT_BACK} {condition}"), {"run": run_id})
