"""Asking a host to prepare a queued Dispatch. That gives the host no right to write."""

from collections.abc import Mapping
from uuid import UUID

from sqlalchemy import Connection, select, text

from foreman.db.tables import dispatches, fencing_tokens
from foreman.model.dispatch import Claim

_QUEUED = text(
    "SELECT id, prepared_on FROM dispatches WHERE prepared_on IS NOT NULL AND state = 'queued'"
)

_ASK = text("""
    UPDATE dispatches d SET prepared_on = asked.host
    FROM unnest(CAST(:ids AS bigint[]), CAST(:hosts AS uuid[])) AS asked(id, host)
    WHERE d.id = asked.id AND d.id IN (
        SELECT id FROM dispatches WHERE id = ANY(CAST(:ids AS bigint[])) AND state = 'queued'
        FOR NO KEY UPDATE SKIP LOCKED
    )
""")


def queued(connection: Connection) -> dict[int, UUID]:
    return {row.id: row.prepared_on for row in connection.execute(_QUEUED)}


def ask(connection: Connection, before: Mapping[int, UUID], wanted: Mapping[int, UUID]) -> None:
    if changed := [it for it in before.keys() | wanted.keys() if before.get(it) != wanted.get(it)]:
        connection.execute(_ASK, {"ids": changed, "hosts": [wanted.get(it) for it in changed]})


def future_claim(connection: Connection, dispatch_id: int) -> Claim | None:
    """Its token fences nothing until the Dispatch is claimed with it."""
    columns = fencing_tokens.next_value(), dispatches.c.run_id, dispatches.c.task_id
    query = select(*columns).where(dispatches.c.id == dispatch_id, dispatches.c.state == "queued")
    row = connection.execute(query).one_or_none()
    return Claim(dispatch_id, *row) if row else None
