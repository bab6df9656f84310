"""Gates on base commits, each run once for the fleet, and the Tasks that wait for a green one."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, Row, delete, text, update
from sqlalchemy.dialects.postgresql import insert

from foreman.model.dispatches import Claim, Stage, Step
from foreman.model.red_bases import RED_BASE
from foreman.store import admission, runs, tasks
from foreman.store.tables import NOW, dispatches
from foreman.store.tables.gates import base_gates, base_waits


@dataclass(frozen=True)
class BaseGate:
    repository_id: int
    sha: str
    gate: str


# Taken over from a Dispatch that died. A red result is also put in doubt by a person who has
# retried a Task that it held up, since the cause may have been a host and not the commit.
_CLAIM = text("""
    INSERT INTO base_gates AS known (repository_id, sha, gate, token)
    VALUES (:repository_id, :sha, :gate, :token)
    ON CONFLICT (repository_id, sha, gate) DO UPDATE SET token = :token, passed = NULL
    WHERE CASE WHEN known.passed IS NULL THEN NOT EXISTS (
        SELECT FROM dispatches WHERE token = known.token AND state = 'running'
    ) ELSE NOT known.passed AND EXISTS (
        SELECT FROM attempts WHERE task_id = :task AND outcome = :red AND ended_at > known.at
    ) END
""")
_THE_GATE = "repository_id = :repository_id AND sha = :sha AND gate = :gate"

_DUE = text("""
    UPDATE base_waits w SET checked_at = clock_timestamp() FROM tasks t
    WHERE t.id = w.task_id AND w.task_id IN (
        SELECT task_id FROM base_waits WHERE checked_at < clock_timestamp() - :every
        FOR UPDATE SKIP LOCKED
    )
    RETURNING w.task_id, w.red_sha, t.repository_id, t.repository_url, t.base_branch, t.labels,
              t.state
""")
_PARKED = text("""
    SELECT EXISTS (SELECT FROM tasks t JOIN attempts a ON a.task_id = t.id AND a.number = t.attempts
                   WHERE t.id = :task AND t.state = 'blocked' AND a.outcome = :red)
""")


def ask(connection: Connection, claim: Claim, gate: BaseGate) -> Row[Any]:
    """Whether it `passed`, if that is known, its `failure`, and whether finding out is `ours`."""
    values = {**asdict(gate), "token": claim.token, "task": claim.task_id, "red": RED_BASE}
    connection.execute(_CLAIM, values)
    known = text(
        f"SELECT passed, failure, token = :token AS ours FROM base_gates WHERE {_THE_GATE}"
    )
    return connection.execute(known, values).one()


def remember(connection: Connection, gate: BaseGate, failure: str | None) -> None:
    this = update(base_gates).filter_by(**asdict(gate))
    connection.execute(this.values(passed=failure is None, failure=failure, at=NOW))


def start_waiting(connection: Connection, task_id: int, red_sha: str) -> None:
    row = insert(base_waits).values(task_id=task_id, red_sha=red_sha)
    connection.execute(row.on_conflict_do_update("base_waits_pkey", set_={"red_sha": red_sha}))


def waits_due(connection: Connection, seconds: float) -> Sequence[Row[Any]]:
    """Each goes to one host in each period."""
    return connection.execute(_DUE, {"every": timedelta(seconds=seconds)}).all()


def stop_waiting(connection: Connection, task_id: int, red_sha: str) -> None:
    """Sends the Task back to its Gates, unless it has gone on some other way."""
    runs.lock(connection, tasks.get(connection, task_id).initiative_id)
    if connection.scalar(_PARKED, {"task": task_id, "red": RED_BASE}):
        if not admission.enqueue(connection, task_id, Step.GATE, Stage.GATES):
            return
    else:
        later = update(dispatches).filter_by(task_id=task_id, state="scheduled", stage=Stage.GATES)
        connection.execute(later.values(expires_at=NOW))
    connection.execute(delete(base_waits).filter_by(task_id=task_id, red_sha=red_sha))
