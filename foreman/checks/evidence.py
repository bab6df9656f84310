"""The evidence that is kept for each commit that has passed its Gates."""

from collections.abc import Sequence
from dataclasses import asdict

from sqlalchemy import Connection, select, text
from sqlalchemy.dialects.postgresql import insert

from foreman.db.tables import evidence
from foreman.model.checks.evidence import Evidence

# Not one that a person's review faulted: they may have asked for a test to go.
_FAULTED = text("""
    SELECT data->>'sha' FROM events
    WHERE task_id = :task
      AND (kind = 'gate' AND data->>'passed' = 'false'
           OR kind = 'review' AND data->>'status' = 'rejected'
           OR kind = 'repair' AND data->>'cause' IN ('ci', 'clash'))
    GROUP BY 1 ORDER BY min(id)
""")

_GATES_PASSED = text("""
    SELECT data->>'gate' FROM events
    WHERE task_id = :task AND kind = 'gate' AND data->>'sha' = :sha AND data->>'passed' = 'true'
    GROUP BY 1 ORDER BY min(id)
""")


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


def faulted_commits(connection: Connection, task_id: int) -> Sequence[str]:
    """Those that a Worker was asked to fix, oldest first. A retry does not clear them."""
    return connection.scalars(_FAULTED, {"task": task_id}).all()


def gates_passed(connection: Connection, task_id: int, sha: str) -> Sequence[str]:
    return connection.scalars(_GATES_PASSED, {"task": task_id, "sha": sha}).all()
