"""Turns: their sessions, their transcripts and what they cost."""

from dataclasses import asdict, dataclass, fields
from uuid import UUID

from sqlalchemy import BigInteger, ColumnElement, Connection, cast, func, select, text, update

from foreman.db.tables import NOW, turns
from foreman.model.dispatch import Claim
from foreman.model.turn import TurnResult, Usage
from foreman.queue.leases import HELD
from foreman.queue.record import attempts


@dataclass(frozen=True)
class Spend:
    turns: int
    turns_with_cost: int
    usage: Usage


def begin(
    connection: Connection,
    claim: Claim,
    turn_id: UUID,
    session_id: str | None,
    *,
    own_session: bool,
) -> None:
    row = connection.execute(
        text("""
            WITH d AS (SELECT * FROM dispatches WHERE id = :dispatch), turn AS (
                INSERT INTO turns (id, run_id, dispatch_id, attempt_id, account_id, session_id)
                SELECT :turn, run_id, id, attempt_id, account_id, :session FROM d
            )
            SELECT host_id, account_id FROM d
        """),
        {"dispatch": claim.dispatch_id, "turn": turn_id, "session": session_id},
    ).one()
    if own_session:
        attempts.change_open(connection, claim.task_id, session_id=session_id, **row._asdict())


def name_session(
    connection: Connection, claim: Claim, turn_id: UUID, session_id: str, *, own_session: bool
) -> None:
    connection.execute(update(turns).where(turns.c.id == turn_id).values(session_id=session_id))
    if own_session:
        attempts.change_open(connection, claim.task_id, session_id=session_id)


def append_transcript(
    connection: Connection, claim: Claim, turn_id: UUID, position: int, body: str
) -> None:
    """Checks the lease itself, so that streaming output never waits for the Run's lock."""
    connection.execute(
        text(f"""
            INSERT INTO transcripts (turn_id, position, body)
            SELECT :turn, :position, :body FROM dispatches WHERE {HELD} ON CONFLICT DO NOTHING
        """),
        {
            "dispatch": claim.dispatch_id,
            "token": claim.token,
            "turn": turn_id,
            "position": position,
            "body": body,
        },
    )


def finish(
    connection: Connection, claim: Claim, turn_id: UUID, result: TurnResult, *, own_session: bool
) -> None:
    outcome = result.failure.kind if result.failure else "completed"
    ended = {"outcome": outcome, "model": result.model, "ended_at": NOW, **asdict(result.usage)}
    connection.execute(update(turns).where(turns.c.id == turn_id).values(ended))
    report = {"report": result.answer} if result.answer else {}
    if own_session:
        attempts.change_open(connection, claim.task_id, output_tail=result.output_tail, **report)


def abandon(connection: Connection, dispatch_id: int) -> None:
    unfinished = update(turns).where(turns.c.dispatch_id == dispatch_id, turns.c.ended_at.is_(None))
    connection.execute(unfinished.values(outcome="interrupted", ended_at=NOW))


def last_outcome(connection: Connection, attempt_id: int) -> str | None:
    newest_first = select(turns.c.outcome).order_by(turns.c.started_at.desc())
    outcome: str | None = connection.scalar(newest_first.where(turns.c.attempt_id == attempt_id))
    return outcome


def used_by(connection: Connection, attempt_id: int, session_id: str) -> Usage:
    same_session = (turns.c.attempt_id == attempt_id) & (turns.c.session_id == session_id)
    return _total(connection, same_session).usage


def spend(connection: Connection, run_id: int) -> Spend:
    return _total(connection, turns.c.run_id == run_id)


def _total(connection: Connection, which: ColumnElement[bool]) -> Spend:
    tokens = [
        cast(func.sum(turns.c[field.name]), BigInteger)
        for field in fields(Usage)
        if field.name != "cost_usd"
    ]
    cost = turns.c.cost_usd
    totals = select(func.count(), func.count(cost), *tokens, func.sum(cost)).where(which)
    count, with_cost, *usage = connection.execute(totals).one()
    return Spend(count, with_cost, Usage(*usage))
