"""The turns and pauses of a stretch of time, for the timeline."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, select, text

from foreman.db.tables import NOW

_MOST_PAUSE_EVENTS = 2000
_SINCE = "(u.ended_at > :since OR u.ended_at IS NULL)"

_TURNS = text(f"""
    WITH cut_off AS (
        SELECT DISTINCT ON (next.id) next.id, h.name AS host
        FROM turns u
        JOIN dispatches d ON d.id = u.dispatch_id
        JOIN hosts h ON h.id = d.host_id, LATERAL (
            SELECT v.id, e.host_id FROM dispatches e JOIN turns v ON v.dispatch_id = e.id
            WHERE e.task_id = d.task_id AND v.started_at > u.started_at
            ORDER BY v.started_at LIMIT 1
        ) next
        WHERE {_SINCE} AND u.outcome = 'interrupted' AND d.stop IS NULL
          AND next.host_id <> d.host_id
    )
    SELECT t.identifier, t.title, d.step, a.name, h.name, u.started_at, u.ended_at, u.outcome,
           cut_off.host
    FROM turns u
    JOIN dispatches d ON d.id = u.dispatch_id
    JOIN tasks t ON t.id = d.task_id
    JOIN accounts a ON a.id = u.account_id
    JOIN hosts h ON h.id = d.host_id
    LEFT JOIN cut_off ON cut_off.id = u.id
    WHERE {_SINCE}
    UNION ALL  -- a person's terminal holds a Slot, and is in no ledger
    SELECT t.identifier, t.title, d.step, a.name, h.name, d.claimed_at, d.ended_at,
           CASE WHEN d.ended_at IS NOT NULL THEN 'completed' END, NULL
    FROM dispatches d
    JOIN tasks t ON t.id = d.task_id
    JOIN accounts a ON a.id = d.account_id
    JOIN hosts h ON h.id = d.host_id
    WHERE d.step = 'attend' AND (d.state = 'running' OR d.ended_at > :since)
      AND d.claimed_at IS NOT NULL
    ORDER BY ended_at DESC LIMIT :most
""")

_PAUSE_EVENTS = text(f"""
    SELECT run_id, at, data || jsonb_build_object('kind', kind) FROM events
    WHERE kind IN ('account', 'breaker') OR kind = 'control' AND task_id IS NULL
    ORDER BY id DESC LIMIT {_MOST_PAUSE_EVENTS}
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
    # The host on which the Task's previous turn was cut off, if this one took it over from there.
    rescued_from: str | None


@dataclass(frozen=True)
class PauseSpan:
    """A time in which an Account, or else a whole Run, started nothing."""

    account: str | None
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


def pauses(connection: Connection) -> list[PauseSpan]:
    return pauses_in(reversed(connection.execute(_PAUSE_EVENTS).all()))


def pauses_in(events: Iterable[tuple[int, datetime, Mapping[str, Any]]]) -> list[PauseSpan]:
    """From the Run Records' (Run, time, facts), oldest first."""
    over: list[PauseSpan] = []
    latest: dict[str | int, PauseSpan] = {}
    for run_id, at, facts in events:
        account = None
        match facts:
            case {"kind": "account", "account": account, "state": state}:
                why = None if state == "active" else f"{state}: {facts.get('reason')}"
            case {"kind": "control", "action": "pause" | "resume" as action}:
                why = "paused" if action == "pause" else None
            case {"kind": "breaker", "state": state}:
                why = f"Breaker: {facts['reason']}" if state == "tripped" else None
            case _:
                continue
        if earlier := latest.pop(account or run_id, None):
            over.append(replace(earlier, ended_at=min(at, earlier.ended_at or at)))
        if why:
            until = datetime.fromisoformat(facts["until"]) if facts.get("until") else None
            latest[account or run_id] = PauseSpan(account, run_id, why, at, until)
    return [*over, *latest.values()]
