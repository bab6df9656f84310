"""Putting Dispatches on the queue, taking them off it, and ending them. The Run is locked."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, Row, text

from foreman.model.dispatch import DispatchBrief, Stage, Step
from foreman.model.ending import Successor
from foreman.model.outcome import Outcome
from foreman.model.task import TaskRow
from foreman.queue import routes
from foreman.queue.record import turns

# A Defect's fixes share their branch with the Task that it was found on, and take turns at it.
_IS_BUSY = """(
    EXISTS (SELECT FROM dispatches WHERE task_id = :task AND state <> 'ended')
    OR EXISTS (SELECT FROM dispatches WHERE branch_id = :branch AND state <> 'ended')
)"""
_BUSY = text(f"SELECT {_IS_BUSY}")
_IF_IDLE = text(f"SELECT {routes.CHOICES} FROM tasks t WHERE t.id = :task AND NOT {_IS_BUSY}")

_FIRST = text("""
    INSERT INTO dispatches
        (run_id, task_id, repository_id, branch_id, step, stage, state, route, priority,
         home_host_id)
    SELECT t.initiative_id, t.id, t.repository_id, ready.branch_id, ready.step, 'turn', 'queued',
           ready.route, t.priority, t.workspace_host_id
    FROM jsonb_to_recordset(CAST(:ready AS jsonb))
        AS ready(task_id bigint, route text, step text, branch_id bigint)
    JOIN tasks t ON t.id = ready.task_id ORDER BY t.id
""")

_FOLLOW_UP = text("""
    WITH reopened AS (
        UPDATE attempts SET ended_at = NULL, outcome = NULL, gate_round = 1, failed_gate = NULL
        WHERE task_id = :task AND number = :attempt RETURNING id, account_id, session_id
    )
    INSERT INTO dispatches
        (run_id, task_id, repository_id, branch_id, step, stage, state, route, priority, needs,
         brief, home_host_id, attempt_id, session_account_id, expires_at)
    SELECT t.initiative_id, t.id, t.repository_id, t.branch_id, :step, :stage, :state, :route,
           t.priority, :needs, CAST(:brief AS jsonb), t.workspace_host_id, reopened.id,
           CASE WHEN reopened.session_id IS NOT NULL THEN reopened.account_id END,
           clock_timestamp() + CAST(:delay AS interval)
    FROM tasks t LEFT JOIN reopened ON true WHERE t.id = :task
""")

_SUCCESSOR = text("""
    WITH next_round AS (
        UPDATE attempts SET gate_round = gate_round + 1
        WHERE task_id = :task AND ended_at IS NULL AND CAST(:step AS text) = 'gate'
    )
    INSERT INTO dispatches
        (run_id, task_id, repository_id, branch_id, route, priority, step, stage, needs, brief,
         attempt_id, home_host_id, session_account_id, setbacks, crashes, state, expires_at)
    SELECT d.run_id, d.task_id, d.repository_id, d.branch_id, :route, d.priority,
           coalesce(:step, d.step), coalesce(:stage, d.stage), coalesce(:needs, d.needs),
           coalesce(CAST(:brief AS jsonb), d.brief), a.id, t.workspace_host_id,
           CASE WHEN a.session_id IS NOT NULL THEN a.account_id END,
           CASE WHEN :remote_failure THEN d.setbacks + 1 ELSE 0 END,
           d.crashes + CASE WHEN :crash THEN 1 ELSE 0 END,
           CASE WHEN CAST(:delay AS interval) IS NULL THEN 'queued' ELSE 'scheduled' END,
           clock_timestamp() + CAST(:delay AS interval)
    FROM dispatches d JOIN tasks t ON t.id = d.task_id
    LEFT JOIN attempts a ON a.id = d.attempt_id AND :same_attempt
    WHERE d.id = :ended
""")

_END = text(f"""
    UPDATE dispatches d
    SET state = 'ended', slot = NULL, outcome = :outcome, ended_at = clock_timestamp()
    FROM tasks t WHERE d.id = :dispatch AND t.id = d.task_id
    RETURNING d.id, d.run_id, d.task_id, d.attempt_id, d.step, {routes.CHOICES}
""")

_ESCALATE = text(f"""
    UPDATE tasks t SET escalation = CAST(:escalation AS jsonb), escalated = true WHERE id = :task
    RETURNING {routes.CHOICES}
""")

_LAST = text("""
    SELECT step, stage, outcome, brief, state = 'running' FROM dispatches
    WHERE task_id = :task ORDER BY id DESC LIMIT 1
""")


@dataclass(frozen=True)
class Ready:
    """A Task whose next attempt can be queued."""

    task_id: int
    route: str
    step: Step
    branch_id: int | None


@dataclass(frozen=True)
class Ended:
    id: int
    run_id: int
    task_id: int
    attempt_id: int | None
    step: str
    # With the choices that its successor is routed by.
    task: Row[Any]


@dataclass(frozen=True)
class LatestDispatch:
    step: Step
    stage: Stage
    outcome: str | None
    brief: DispatchBrief
    running: bool


def is_busy(connection: Connection, task_id: int, branch_id: int | None) -> bool:
    return bool(connection.scalar(_BUSY, {"task": task_id, "branch": branch_id}))


def latest(connection: Connection, task_id: int) -> LatestDispatch | None:
    if (row := connection.execute(_LAST, {"task": task_id}).one_or_none()) is None:
        return None
    step, stage, outcome, brief, running = row
    return LatestDispatch(Step(step), Stage(stage), outcome, DispatchBrief.of(brief), running)


def add_first(connection: Connection, ready: Sequence[Ready]) -> None:
    connection.execute(_FIRST, {"ready": json.dumps([vars(it) for it in ready])})


def add_follow_up(
    connection: Connection,
    task: TaskRow,
    step: Step,
    stage: Stage,
    needs: Iterable[str],
    brief: DispatchBrief,
    delay_seconds: float,
) -> bool:
    """Opens the Task's latest attempt again, if it has had one. False if it is busy."""
    idle = connection.execute(_IF_IDLE, {"task": task.id, "branch": task.branch_id}).first()
    if idle is None:
        return False
    values = {
        "task": task.id,
        "attempt": task.attempts,
        "step": step,
        "stage": stage,
        "state": "scheduled" if delay_seconds else "queued",
        "delay": timedelta(seconds=delay_seconds) or None,
        "route": routes.route_for(idle, step),
        "needs": ",".join(sorted(needs)),
        "brief": json.dumps(brief.stored()),
    }
    connection.execute(_FOLLOW_UP, values)
    return True


def add_successor(connection: Connection, ended: Ended, successor: Successor) -> None:
    needs, brief, task = successor.needs, successor.brief, ended.task
    if successor.escalation:
        kept = {"task": ended.task_id, "escalation": json.dumps(asdict(successor.escalation))}
        task = connection.execute(_ESCALATE, kept).one()
    values = vars(successor) | {
        "route": routes.route_for(task, successor.step or ended.step),
        "ended": ended.id,
        "task": ended.task_id,
        "needs": None if needs is None else ",".join(sorted(needs)),
        "brief": None if brief is None else json.dumps(brief.stored()),
        "delay": timedelta(seconds=successor.delay_seconds) or None,
    }
    connection.execute(_SUCCESSOR, values)


def withdraw(connection: Connection, task_ids: Sequence[int]) -> None:
    """Takes back the Dispatches of these Tasks that no host has claimed."""
    connection.execute(
        text("""
            DELETE FROM dispatches WHERE task_id = ANY(CAST(:tasks AS bigint[]))
            AND state <> 'ended' AND state <> 'running'
        """),
        {"tasks": list(task_ids)},
    )


def end(connection: Connection, dispatch_id: int, outcome: Outcome) -> Ended:
    """Gives its Slot back, and closes any turn that it left open."""
    row = connection.execute(_END, {"dispatch": dispatch_id, "outcome": outcome}).one()
    turns.abandon(connection, dispatch_id)
    return Ended(row.id, row.run_id, row.task_id, row.attempt_id, row.step, row)
