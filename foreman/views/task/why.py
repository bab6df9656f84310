"""One Task's situation, with its place in the queue."""

from dataclasses import replace

from sqlalchemy import Connection, text

from foreman.model.scheduling.wait_reasons import WaitsFor
from foreman.model.situation import Situation, situation_of
from foreman.model.task_view import TaskView
from foreman.text import plural

# Too slow to count for every Task of a list.
_AHEAD = text("""
    SELECT count(*) FROM dispatches d JOIN dispatches o USING (state, run_id, lane)
    WHERE d.task_id = :task AND d.state = 'queued'
      AND (-o.priority, o.task_id) < (-d.priority, d.task_id)
""")


def explain(connection: Connection, task: TaskView) -> Situation:
    situation = situation_of(task)
    is_in_line = task.wait and task.wait.kind == WaitsFor.ROOM
    if is_in_line and (ahead := connection.scalar(_AHEAD, {"task": task.id})):
        place = f"It is behind {plural(ahead, 'Task')} of its Run."
        return replace(situation, reason=f"{situation.reason} {place}")
    return situation
