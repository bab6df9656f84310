"""The fleet at a glance: beat, Workers, queues, and how far each Initiative has come."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, text

from foreman.model.fleet.account import AccountStatus
from foreman.model.scheduling.budget import counted
from foreman.model.scheduling.pins import eligible, unseen
from foreman.model.task import TaskState
from foreman.queue.runs import PREFERENCE, preference_of
from foreman.views.event_text import doing

_WORKERS = text("""
    SELECT t.identifier AS task, a.name AS account, a.vendor, h.name AS host, d.step, d.stage,
           attempt.number AS attempt, d.run_id AS initiative, t.title, d.claimed_at AS since,
           extract(epoch FROM clock_timestamp() - d.claimed_at)::bigint AS seconds,
           extract(epoch FROM clock_timestamp() - coalesce(
               (SELECT at FROM transcripts WHERE turn_id = u.id ORDER BY position DESC LIMIT 1),
               u.started_at
           ))::bigint AS quiet_seconds,
           coalesce(attempt.own_gates = '{}' AND attempt.recipe->'gates' = '[]', false) AS ungated,
           d.expires_at <= clock_timestamp() AS lapsed
    FROM dispatches d
    JOIN tasks t ON t.id = d.task_id
    JOIN hosts h ON h.id = d.host_id
    LEFT JOIN accounts a ON a.id = d.account_id
    LEFT JOIN attempts attempt ON attempt.id = d.attempt_id
    LEFT JOIN turns u ON u.dispatch_id = d.id AND u.ended_at IS NULL
    WHERE d.state = 'running' ORDER BY d.task_id
""")

_ATTACHED = text("""
    SELECT t.id, t.identifier, t.title, s.holder
    FROM seats s JOIN tasks t ON t.id = s.task_id
    WHERE t.kind = 'task'
      AND NOT EXISTS (SELECT FROM dispatches WHERE task_id = t.id AND state <> 'ended')
    ORDER BY t.id
""")

_QUEUED = text(f"""
    SELECT q.*, {PREFERENCE}, r.budget_usd, r.budget_tokens
    FROM (
        SELECT run_id, route, stage = 'turn' AS needs_slot, count(*) AS depth
        FROM dispatches WHERE state = 'queued' GROUP BY 1, 2, 3
    ) q JOIN runs r ON r.id = q.run_id LEFT JOIN accounts a ON a.id = r.account_id
""")

_COUNTS = text("""
    SELECT initiative_id, state, count(*) FROM tasks
    WHERE kind IN ('task', 'slice') AND initiative_id = ANY(CAST(:runs AS bigint[])) GROUP BY 1, 2
""")

_MAY_BE_STOPPED = text("""
    (SELECT id FROM tasks WHERE state = 'blocked'
     UNION SELECT task_id FROM dispatches WHERE state = 'scheduled' AND brief->>'red_base' <> ''
     ORDER BY id DESC LIMIT :most)
    UNION (SELECT id FROM tasks WHERE state = 'in_review' ORDER BY id DESC LIMIT :most)
    UNION (SELECT task_id FROM dispatches WHERE state = 'queued' ORDER BY id DESC LIMIT :most)
""")


@dataclass(frozen=True)
class Queues:
    queued: int
    backing_off: int
    by_account: dict[str, int]
    # Why Accounts do not serve the Runs that have work queued, under those Runs' budgets.
    unseen: Sequence[str] = ()


@dataclass(frozen=True)
class Worker:
    task: str
    title: str
    initiative: int
    attempt: int | None
    account: str | None
    vendor: str | None
    host: str
    step: str
    stage: str
    since: datetime
    seconds: int
    quiet_seconds: int | None
    doing: str


@dataclass(frozen=True)
class Attached:
    id: int
    identifier: str
    title: str
    holder: str


def workers(connection: Connection) -> list[Worker]:
    return [_worker(**row) for row in connection.execute(_WORKERS).mappings()]


def _worker(ungated: bool, lapsed: bool, **facts: Any) -> Worker:
    at = doing(facts["step"], facts["stage"], ungated=ungated)
    return Worker(**facts, doing="waiting to be rescued" if lapsed else at)


def attached(connection: Connection) -> list[Attached]:
    """The Tasks whose terminals have closed, and which nothing but `release` will move."""
    return [Attached(**row) for row in connection.execute(_ATTACHED).mappings()]


def queues(connection: Connection, statuses: Sequence[AccountStatus]) -> Queues:
    lanes = connection.execute(_QUEUED).all()
    depths = Counter({status.account.name: 0 for status in statuses})
    left_out: list[str] = []
    for lane in (lane for lane in lanes if lane.needs_slot):
        preference = preference_of(lane)
        budgeted = counted(lane.budget_usd, lane.budget_tokens)
        for it in eligible(lane.route, preference, statuses, budgeted):
            depths[it.account.name] += lane.depth
        routed = eligible(lane.route, preference, statuses)
        left_out += (f"In Initiative {lane.run_id}, {why}" for why in unseen(routed, budgeted))
    scheduled = text("SELECT count(*) FROM dispatches WHERE state = 'scheduled'")
    queued = sum(lane.depth for lane in lanes)
    return Queues(queued, connection.scalar(scheduled), dict(depths), sorted(set(left_out)))


def counts_of(connection: Connection, run_ids: Sequence[int]) -> dict[int, dict[str, int]]:
    """Of each Initiative's Tasks, for every state."""
    none = {state.value: 0 for state in TaskState}
    found = {run_id: dict(none) for run_id in run_ids}
    for run_id, state, count in connection.execute(_COUNTS, {"runs": list(run_ids)}):
        found[run_id][state] = count
    return found


def may_be_stopped(connection: Connection, most: int) -> Sequence[int]:
    """The newest that are blocked or wait for a green base, that are in review, and queued."""
    return connection.scalars(_MAY_BE_STOPPED, {"most": most}).all()
