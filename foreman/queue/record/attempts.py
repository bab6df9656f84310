"""Attempts: a Task's tries, each from its first turn to its last Gate."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from sqlalchemy import ARRAY, BigInteger, Connection, any_, literal, select, text, update

from foreman.db.tables import attempts
from foreman.model.dispatch import Attempt, Claim, GateResult
from foreman.model.outcome import Outcome
from foreman.queue.record import events
from foreman.text import clip

_MAX_COMMAND_CHARS = 4000

_OPEN = text("""
    WITH opened AS (
        INSERT INTO attempts (task_id, number, recipe, recipe_sha, host_id, account_id)
        VALUES (:task, :number, CAST(:recipe AS jsonb), :recipe_sha, :host, :account) RETURNING id
    ), counted AS (
        UPDATE tasks SET attempts = :number WHERE id = :task
    )
    UPDATE dispatches SET attempt_id = (SELECT id FROM opened) WHERE id = :dispatch
""")


def open_next(connection: Connection, claim: Claim, attempt: Attempt) -> None:
    if attempt.number > 1:
        close(connection, claim.task_id, Outcome.INTERRUPTED, "its session could not be resumed")
    which = {"task": claim.task_id, "dispatch": claim.dispatch_id, "number": attempt.number}
    recipe = {"recipe": json.dumps(asdict(attempt.recipe)), "recipe_sha": attempt.recipe_sha}
    who = {"host": attempt.host_id, "account": attempt.account_id}
    connection.execute(_OPEN, which | recipe | who)


def change_open(connection: Connection, task_id: int, **values: object) -> None:
    this = update(attempts).where(attempts.c.task_id == task_id, attempts.c.ended_at.is_(None))
    connection.execute(this.values(values))


def note_recipe(connection: Connection, task_id: int, attempt: Attempt) -> None:
    change_open(connection, task_id, recipe=asdict(attempt.recipe), recipe_sha=attempt.recipe_sha)


def add_to_summary(
    connection: Connection, task_id: int, report: Mapping[str, object], earlier: str
) -> str:
    """For a turn that only mended what kept the one before from being pushed."""
    summary = "\n\n".join(dict.fromkeys(filter(None, [earlier, str(report["summary"])])))
    change_open(connection, task_id, report={**report, "summary": summary})
    return summary


def open_number(connection: Connection, task_id: int) -> int | None:
    still_open = (attempts.c.task_id == task_id) & attempts.c.ended_at.is_(None)
    number: int | None = connection.scalar(select(attempts.c.number).where(still_open))
    return number


def open_among(connection: Connection, task_ids: Sequence[int]) -> Sequence[int]:
    listed = attempts.c.task_id == any_(literal(task_ids, ARRAY(BigInteger)))
    return connection.scalars(
        select(attempts.c.task_id).where(listed, attempts.c.ended_at.is_(None))
    ).all()


def record_gate(
    connection: Connection, claim: Claim, attempt: Attempt, result: GateResult, checks: str
) -> None:
    """`checks` tells the round from any other on the same commit."""
    facts = asdict(result) | {
        "command": clip(result.command, _MAX_COMMAND_CHARS),
        "passed": result.passed,
        "attempt": attempt.number,
        "round": attempt.gate_round,
        "checks": checks,
    }
    events.record(connection, claim.run_id, "gate", claim.task_id, **facts)
    if not result.passed:
        change_open(connection, claim.task_id, failed_gate=asdict(result))


def close(connection: Connection, task_id: int, outcome: Outcome, reason: str | None) -> None:
    """Closes the Task's open attempt, if it has one."""
    row = connection.execute(
        text("""
            UPDATE attempts a SET outcome = :outcome, ended_at = clock_timestamp()
            FROM tasks t LEFT JOIN branches b ON b.id = t.branch_id
            WHERE t.id = :task AND a.task_id = t.id AND a.ended_at IS NULL
            RETURNING a.*, t.initiative_id, b.name AS branch, b.head_sha
        """),
        {"task": task_id, "outcome": outcome},
    ).one_or_none()
    if row is None:
        return
    events.record(
        connection,
        row.initiative_id,
        "attempt",
        task_id,
        attempt=row.number,
        outcome=outcome,
        summary=reason or (row.report or {}).get("summary"),
        report=row.report,
        branch=row.branch if row.head_sha else None,
        sha=row.head_sha,
        gates=[*(gate["name"] for gate in row.recipe["gates"]), *row.own_gates],
        output_tail=row.output_tail,
    )
