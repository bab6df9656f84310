"""Checking a pushed branch again, as it is now and with the current recipe."""

from typing import Any
from uuid import uuid4

from sqlalchemy import Connection, Row, text

from foreman.errors import BadInput
from foreman.model.dispatch import DispatchBrief, Stage, Step
from foreman.model.task import Kind, TaskRow, TaskState
from foreman.queue import controls, lifecycle, tasks

# For the Task `t` and its pull request `p`: whether a new commit or a new recipe could change where
# it stands. One that a person has stopped stays stopped.
AWAITS_CHECKS = """
    t.kind = 'task' AND coalesce(p.state, 'open') = 'open' AND EXISTS (
        SELECT FROM attempts a WHERE a.task_id = t.id AND a.number = t.attempts AND (
            t.state = 'in_review' OR t.blocked_on = 'repair_cap'
            OR t.blocked_on NOT IN ('cancelled', 'dropped_task') AND a.outcome <> 'stopped' AND (
                a.failed_gate IS NOT NULL AND a.outcome NOT IN ('completed', 'defects')
                OR a.outcome IN ('no_verdict', 'defects_remain', 'weakened', 'rejected',
                                 'review_question', 'no_review')
            )
        )
    )
"""

_BRANCH = text("""
    SELECT b.head_sha, p.state AS pull_state, owner.identifier AS owner FROM tasks t
    LEFT JOIN branches b ON b.id = t.branch_id LEFT JOIN pull_requests p ON p.task_id = t.id
    LEFT JOIN tasks owner ON owner.id = t.lands_on_id WHERE t.id = :task
""")


def request(connection: Connection, task_id: int, who: str) -> None:
    task = tasks.lock(connection, task_id)
    if refusal := _refusal(task, connection.execute(_BRANCH, {"task": task_id}).one()):
        raise BadInput(f"{task.identifier} {refusal}")
    controls.refuse_if_after_dropped(task)
    controls.record(connection, task, "recheck", who)
    if not start(connection, task_id):
        raise BadInput(f"Another Task is writing the branch of {task.identifier}. Try again.")


def start(connection: Connection, task_id: int) -> bool:
    """The caller holds the Run's lock."""
    brief = DispatchBrief(recheck=uuid4().hex)
    return lifecycle.enqueue(connection, task_id, Step.GATE, Stage.GATES, brief=brief)


def _refusal(task: TaskRow, branch: Row[Any]) -> str | None:
    if task.kind != Kind.TASK:
        return "is not a Task of a plan, so it has no Gates of its own to run again."
    if task.state not in (TaskState.IN_REVIEW, TaskState.BLOCKED):
        return f"is {task.state}. Only a Task that is in review or blocked is checked again."
    if branch.owner:
        return f"is on the branch of {branch.owner}. Use: opsee foreman recheck {branch.owner}"
    if not (branch.head_sha and task.attempts):
        return f"has pushed nothing to check. To go on: opsee foreman retry {task.identifier}"
    if branch.pull_state not in (None, "open"):
        return f"has a pull request that is {branch.pull_state}, so there is nothing to check."
    return None
