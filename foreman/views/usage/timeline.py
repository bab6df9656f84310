"""The turns, rescues, halts and idle Slots of a stretch of time, for the timeline."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, select, text

from foreman.db.tables import NOW
from foreman.model.fleet.idle import Idle

_MOST_EVENTS = 2000

_TURNS = text("""
    SELECT t.identifier, t.title, d.step, a.name, h.name, u.started_at, u.ended_at,
           CASE WHEN u.outcome = 'completed' AND u.report->>'outcome' IN ('failed', 'blocked')
                THEN u.report->>'outcome' ELSE u.outcome END
    FROM turns u
    JOIN dispatches d ON d.id = u.dispatch_id
    JOIN tasks t ON t.id = d.task_id
    JOIN accounts a ON a.id = u.account_id
    JOIN hosts h ON h.id = d.host_id
    WHERE u.ended_at > :since OR u.ended_at IS NULL
    UNION ALL  -- a person's terminal holds a Slot, and is in no ledger
    SELECT t.identifier, t.title, d.step, a.name, h.name, d.claimed_at, d.ended_at,
           CASE WHEN d.ended_at IS NOT NULL THEN 'completed' END
    FROM dispatches d
    JOIN tasks t ON t.id = d.task_id
    JOIN accounts a ON a.id = d.account_id
    JOIN hosts h ON h.id = d.host_id
    WHERE d.step = 'attend' AND (d.state = 'running' OR d.ended_at > :since)
      AND d.claimed_at IS NOT NULL
    ORDER BY ended_at DESC LIMIT :most
""")

# By Dispatch, since one that is rescued in its Gates has no turn.
_RESCUES = text(f"""
    SELECT t.identifier, lost.name, taker.name, next.claimed_at
    FROM dispatches d
    JOIN tasks t ON t.id = d.task_id
    JOIN hosts lost ON lost.id = d.host_id, LATERAL (
        SELECT host_id, claimed_at FROM dispatches
        WHERE task_id = d.task_id AND id > d.id AND claimed_at IS NOT NULL ORDER BY id LIMIT 1
    ) next JOIN hosts taker ON taker.id = next.host_id
    WHERE d.outcome = 'interrupted' AND d.stop IS NULL AND next.claimed_at > :since
      AND next.host_id <> d.host_id
    ORDER BY next.claimed_at DESC LIMIT {_MOST_EVENTS}
""")

_IDLE = text("""
    SELECT a.name, a.id, s.cap, s.cause, s.started_at, s.ended_at
    FROM idle_spans s JOIN accounts a ON a.id = s.account_id
    WHERE s.ended_at > :since OR s.id IN (
        SELECT max(id) FROM idle_spans WHERE ended_at <= :since GROUP BY account_id
    ) ORDER BY a.id, s.id
""")

_HALT_EVENTS = text(f"""
    SELECT run_id, at, data || jsonb_build_object('kind', kind) FROM events
    WHERE kind = 'breaker' OR kind = 'control' AND task_id IS NULL
    ORDER BY id DESC LIMIT {_MOST_EVENTS}
""")


class TurnSpan(NamedTuple):
    task: str
    title: str
    step: str
    account: str
    host: str
    started_at: datetime
    ended_at: datetime | None
    outcome: str | None


class Rescue(NamedTuple):
    task: str
    lost_host: str
    host: str
    at: datetime


class IdleSpan(NamedTuple):
    """A time in which any of an Account's Slots that had no turn had none for one cause."""

    account: str
    cap: int
    cause: Idle
    started_at: datetime
    ended_at: datetime


@dataclass(frozen=True)
class HaltSpan:
    run_id: int
    why: str
    started_at: datetime
    ended_at: datetime | None  # None while it waits for a person


def now(connection: Connection) -> datetime:
    moment: datetime = connection.execute(select(NOW)).scalar_one()
    return moment


def turns_since(
    connection: Connection, since: datetime, most: int
) -> tuple[list[TurnSpan], datetime]:
    """Oldest first, with the time since which they are all there: later, if there were more."""
    rows = connection.execute(_TURNS, {"since": since, "most": most}).all()
    if len(rows) == most:
        since = rows[-1].ended_at or since
    return sorted((TurnSpan(*row) for row in rows), key=lambda turn: turn.started_at), since


def rescues_since(connection: Connection, since: datetime) -> list[Rescue]:
    return [Rescue(*row) for row in connection.execute(_RESCUES, {"since": since})]


def idle_since(connection: Connection, since: datetime) -> list[IdleSpan]:
    """Each Account's, oldest first. A gap in the record becomes a span of its own."""
    spans: list[IdleSpan] = []
    last_id = None
    for name, account_id, cap, cause, began, ended in connection.execute(_IDLE, {"since": since}):
        if account_id == last_id and (gap := spans[-1].ended_at) < began:
            spans.append(IdleSpan(name, spans[-1].cap, Idle.NOT_RECORDED, gap, began))
        spans.append(IdleSpan(name, cap, Idle(cause), began, ended))
        last_id = account_id
    return spans


def halts(connection: Connection) -> list[HaltSpan]:
    return halts_in(reversed(connection.execute(_HALT_EVENTS).all()))


def halts_in(events: Iterable[tuple[int, datetime, Mapping[str, Any]]]) -> list[HaltSpan]:
    """From the Run Records' (Run, time, facts), oldest first."""
    over: list[HaltSpan] = []
    latest: dict[int, HaltSpan] = {}
    for run_id, at, facts in events:
        match facts:
            case {"kind": "control", "action": "pause" | "resume" as action}:
                why = "paused" if action == "pause" else None
            case {"kind": "breaker", "state": state}:
                why = f"Breaker: {facts['reason']}" if state == "tripped" else None
            case _:
                continue
        if earlier := latest.pop(run_id, None):
            over.append(replace(earlier, ended_at=at))
        if why:
            latest[run_id] = HaltSpan(run_id, why, at, None)
    return [*over, *latest.values()]
