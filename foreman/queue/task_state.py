"""The one statement that writes a Task's state. Only the lifecycle may import it."""

import json
from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, text

from foreman.model.outcome import Outcome
from foreman.model.task import TASK, Block, Kind, TaskState, may_move
from foreman.queue.record import issue_updates

# `old` is the same row, as it was before the statement.
_MOVE = text(f"""
    WITH wanted AS (
        SELECT m.id, m.reason, m.blocked_on, replace(m.remedy, '{TASK}', old.identifier) AS remedy,
               old.state AS was
        FROM jsonb_to_recordset(CAST(:moves AS jsonb))
            AS m(id bigint, reason text, blocked_on text, remedy text),
            LATERAL (SELECT * FROM tasks WHERE id = m.id LIMIT 1) old
    ), moved AS (
        UPDATE tasks t
        SET state = :state, reason = w.reason, blocked_on = w.blocked_on, remedy = w.remedy,
            retries_spent = CASE WHEN t.state = 'blocked' THEN 0 ELSE retries_spent END,
            escalated = escalated AND (t.state, :state) <> ('blocked', 'todo')
        FROM wanted w WHERE t.id = w.id AND t.id = ANY(CAST(:ids AS bigint[]))
          AND (t.state, t.reason, t.blocked_on) IS DISTINCT FROM (:state, w.reason, w.blocked_on)
        RETURNING t.id, t.identifier, t.initiative_id, t.kind, t.reason, t.issue_key, w.was
    ), recorded AS (
        INSERT INTO events (run_id, task_id, kind, data)
        SELECT initiative_id, id, 'task',
               jsonb_build_object('reason', reason) || CAST(:facts AS jsonb)
        FROM moved WHERE kind IN ('task', 'slice') ORDER BY id
    )
    SELECT id, identifier, kind, was, issue_key FROM moved ORDER BY id
""")


class IllegalMove(Exception):
    """A fault in the caller. Its transaction must not commit."""


def move(
    connection: Connection,
    state: TaskState,
    reasons: Mapping[int, Block | str | None],
    outcome: Outcome | None = None,
) -> Sequence[int]:
    """Moves Tasks of a locked Run, and returns those for which that changed anything.

    The Run Record, and a Task's issue, hear of those alone. A move to `blocked` takes `Block`s.
    """
    if not reasons:
        return []
    values = {
        "state": str(state),
        "ids": list(reasons),
        "moves": json.dumps([_as_row(task_id, why) for task_id, why in reasons.items()]),
        "facts": json.dumps({"state": state} | ({"outcome": outcome} if outcome else {})),
    }
    moved = connection.execute(_MOVE, values).all()
    for task in moved:
        if not may_move(Kind(task.kind), TaskState(task.was), state):
            raise IllegalMove(f"{task.identifier} cannot go from {task.was} to {state}.")
    # An issue shows why its Task has stopped, and not why it waits or runs.
    at_rest = state not in (TaskState.TODO, TaskState.RUNNING)
    if synced := [task.id for task in moved if task.issue_key and (at_rest or task.was != state)]:
        issue_updates.report_state(connection, synced)
    return [task.id for task in moved]


def _as_row(task_id: int, why: Block | str | None) -> dict[str, object]:
    if isinstance(why, Block):
        return {"id": task_id, "reason": why.reason, "blocked_on": why.on, "remedy": why.advice}
    return {"id": task_id, "reason": why}
