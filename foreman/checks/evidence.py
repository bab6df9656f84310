"""The evidence that is kept for each commit that has passed its Gates."""

from dataclasses import asdict

from sqlalchemy import Connection, select
from sqlalchemy.dialects.postgresql import insert

from foreman.db.tables import evidence
from foreman.model.checks.evidence import Evidence


def record(connection: Connection, task_id: int, checks: str, found: Evidence) -> None:
    """`checks` is a digest of all that was asked of the commit."""
    facts = {"checks": checks, "facts": asdict(found)}
    row = insert(evidence).values(task_id=task_id, sha=found.sha, **facts)
    connection.execute(row.on_conflict_do_update("evidence_pkey", set_=facts))


def at(
    connection: Connection, task_id: int, sha: str, checks: str | None = None
) -> Evidence | None:
    this = select(evidence.c.facts).filter_by(task_id=task_id, sha=sha)
    stored = connection.scalar(this.filter_by(checks=checks) if checks else this)
    return Evidence.of(stored) if stored else None
