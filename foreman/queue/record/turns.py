"""Turns: their sessions, their transcripts and what they cost."""

from dataclasses import asdict, dataclass, fields
from datetime import datetime
from uuid import UUID

from sqlalchemy import BigInteger, ColumnElement, Connection, cast, func, select, text, update

from foreman.db.rows import typed
from foreman.db.tables import NOW, turns
from foreman.model.dispatch import Claim
from foreman.model.scheduling.budget import Spent
from foreman.model.turn import TurnResult, Usage
from foreman.queue.leases import HELD
from foreman.queue.record import attempts, events

# The columns of a `Spent`, over some turns. While a turn holds dollars, they stand for its cost.
SPENT = """
    coalesce(sum(cost_usd) FILTER (WHERE ended_at IS NOT NULL OR held_usd IS NULL), 0) AS usd,
    CAST(coalesce(sum(total_tokens), 0) AS bigint) AS tokens,
    coalesce(sum(held_usd) FILTER (WHERE ended_at IS NULL), 0) AS held_usd,
    count(held_usd) FILTER (WHERE ended_at IS NULL) AS holders
"""

_ABANDON = text("""
    UPDATE turns u SET outcome = 'interrupted', ended_at = least(clock_timestamp(), greatest(
        coalesce(CAST(:seen AS timestamptz), 'infinity'), u.started_at,
        (SELECT max(at) FROM transcripts WHERE turn_id = u.id)
    ))
    FROM dispatches d, accounts a
    WHERE u.dispatch_id = :dispatch AND u.ended_at IS NULL
      AND d.id = u.dispatch_id AND a.id = u.account_id
    RETURNING u.*, d.task_id, d.step, a.name, a.vendor,
              (SELECT number FROM attempts WHERE id = u.attempt_id) AS attempt
""")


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
    held_usd: float | None = None,
    *,
    own_session: bool,
    role: str | None = None,
    escalated: bool = False,
) -> None:
    given = {"dispatch": claim.dispatch_id, "turn": turn_id, "session": session_id}
    row = connection.execute(
        text("""
            WITH d AS (SELECT * FROM dispatches WHERE id = :dispatch), turn AS (
                INSERT INTO turns (id, run_id, dispatch_id, attempt_id, account_id, session_id,
                                   held_usd, role, escalated)
                SELECT :turn, run_id, id, attempt_id, account_id, :session, :held, :role, :escalated
                FROM d
            )
            SELECT host_id, account_id FROM d
        """),
        given | {"held": held_usd, "role": role, "escalated": escalated},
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


def count(
    connection: Connection,
    claim: Claim,
    turn_id: UUID,
    model: str | None,
    usage: Usage,
    cost_estimated: bool,
) -> None:
    """What a running turn has used so far, which stands if its host never says more."""
    held = text(f"EXISTS (SELECT FROM dispatches WHERE {HELD})")
    held = held.bindparams(dispatch=claim.dispatch_id, token=claim.token)
    this = update(turns).where(turns.c.id == turn_id, turns.c.ended_at.is_(None), held)
    connection.execute(this.values(model=model, cost_estimated=cost_estimated, **asdict(usage)))


def finish(
    connection: Connection, claim: Claim, turn_id: UUID, result: TurnResult, *, own_session: bool
) -> None:
    outcome = result.failure.kind if result.failure else "completed"
    ended = {"outcome": outcome, "model": result.model, "ended_at": NOW, **asdict(result.usage)}
    report = {"report": result.answer} if result.answer and own_session else {}
    this = update(turns).where(turns.c.id == turn_id)
    connection.execute(this.values(cost_estimated=result.cost_estimated, **ended, **report))
    if own_session:
        attempts.change_open(connection, claim.task_id, output_tail=result.output_tail, **report)


def abandon(connection: Connection, dispatch_id: int, last_seen: datetime | None = None) -> None:
    """Its turn ends now, or else when its host was last heard from."""
    for turn in connection.execute(_ABANDON, {"dispatch": dispatch_id, "seen": last_seen}).all():
        if (usage := typed(Usage, turn)) != Usage():
            facts = {"step": turn.step, "attempt": turn.attempt, "account": turn.name}
            facts |= {"vendor": turn.vendor, "model": turn.model, "session": turn.session_id}
            events.record(connection, turn.run_id, "spend", turn.task_id, **facts, **asdict(usage))


def last_outcome(connection: Connection, attempt_id: int) -> str | None:
    newest_first = select(turns.c.outcome).order_by(turns.c.started_at.desc())
    outcome: str | None = connection.scalar(newest_first.where(turns.c.attempt_id == attempt_id))
    return outcome


def used_by(connection: Connection, attempt_id: int, session_id: str) -> Usage:
    same_session = (turns.c.attempt_id == attempt_id) & (turns.c.session_id == session_id)
    return _total(connection, same_session).usage


def spend(connection: Connection, run_id: int) -> Spend:
    return _total(connection, turns.c.run_id == run_id)


def spent(connection: Connection, which: ColumnElement[bool], since: datetime | None) -> Spent:
    """As a limit counts it: the turns that have ended since then, and those that are running."""
    sums = select(text(SPENT)).select_from(turns).where(which)
    if since:
        sums = sums.where(turns.c.ended_at.is_(None) | (turns.c.ended_at >= since))
    return Spent(*connection.execute(sums).one())


def _total(connection: Connection, which: ColumnElement[bool]) -> Spend:
    tokens = [
        cast(func.sum(turns.c[field.name]), BigInteger)
        for field in fields(Usage)
        if field.name != "cost_usd"
    ]
    cost = turns.c.cost_usd
    totals = select(func.count(), func.count(cost), *tokens, func.sum(cost)).where(which)
    found, with_cost, *usage = connection.execute(totals).one()
    return Spend(found, with_cost, Usage(*usage))
