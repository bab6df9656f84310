"""Asking the hosts to collect now. Only a host can reach its own disk."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from uuid import UUID, uuid4

from sqlalchemy import Connection, text, update

from foreman.db.rows import typed
from foreman.db.tables import sweeps
from foreman.maintenance.retention import Collectable

_LIVE = "h.stopped_at IS NULL AND h.alive_until > clock_timestamp()"
_AWAITED = "s.findings IS NULL AND s.asked_at > clock_timestamp() - interval '10 minutes'"


@dataclass(frozen=True)
class Answers:
    findings: list[Collectable]
    awaited: list[str]
    absent: list[str]


@dataclass(frozen=True)
class GcRequest:
    id: UUID
    dry_run: bool
    older_than_days: float | None


def ask(connection: Connection, *, dry_run: bool, older_than_days: float | None) -> UUID:
    connection.execute(text("DELETE FROM sweeps WHERE asked_at < now() - interval '1 hour'"))
    request_id = uuid4()
    connection.execute(
        text(f"""
            INSERT INTO sweeps (id, host_id, dry_run, older_than_days)
            SELECT :id, h.id, :dry_run, :days FROM hosts h WHERE {_LIVE}
        """),
        {"id": request_id, "dry_run": dry_run, "days": older_than_days},
    )
    return request_id


def asked_of(connection: Connection, host_id: UUID) -> list[GcRequest]:
    rows = connection.execute(
        text(f"SELECT * FROM sweeps s WHERE host_id = :host AND {_AWAITED} ORDER BY asked_at"),
        {"host": host_id},
    )
    return [typed(GcRequest, row) for row in rows]


def answer(
    connection: Connection, request_id: UUID, host_id: UUID, findings: Sequence[Collectable]
) -> None:
    this = update(sweeps).where(sweeps.c.id == request_id, sweeps.c.host_id == host_id)
    connection.execute(this.values(findings=[asdict(finding) for finding in findings]))


def answers(connection: Connection, request_id: UUID) -> Answers:
    rows = connection.execute(
        text(f"""
            SELECT h.name, s.findings, coalesce({_LIVE} AND {_AWAITED}, false) AS awaited
            FROM hosts h LEFT JOIN sweeps s ON s.host_id = h.id AND s.id = :id
            WHERE s.id IS NOT NULL OR NOT h.removed ORDER BY h.name
        """),
        {"id": request_id},
    ).all()
    return Answers(
        [Collectable(**finding) for row in rows for finding in row.findings or ()],
        [row.name for row in rows if row.awaited],
        [row.name for row in rows if row.findings is None and not row.awaited],
    )
