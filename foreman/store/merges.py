"""What becomes of a Task when its change is merged, or its pull request closed."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, text

from foreman.model.forges import PullState
from foreman.model.tasks import TaskState
from foreman.model.watching import Hold, closed_reason
from foreman.store import comments, controls, pull_requests, rechecks, runs, stacks, tasks

# A feature branch is at rest only once it is proposed: until then it may be its base's own commit.
_PUSHED = f"""
    SELECT t.id, t.identifier, t.initiative_id, t.repository_id, t.state, t.base_branch,
           b.name AS branch, b.head_sha, b.stands_on, b.target,
           p.state AS pull_state, p.base AS pull_base, p.conflict,
           p.number IS NOT NULL AS hosted, ({rechecks.AWAITS_CHECKS}) AS awaits_checks,
           (SELECT recipe FROM attempts WHERE task_id = t.id AND number = t.attempts),
           (t.state = 'in_review' OR t.state = 'blocked' AND t.kind <> 'factory') AND NOT EXISTS (
               SELECT FROM dispatches WHERE branch_id = b.id AND state <> 'ended'
           ) AS at_rest
    FROM tasks t JOIN branches b ON b.id = t.branch_id
    LEFT JOIN pull_requests p ON p.task_id = t.id
    WHERE t.kind IN ('task', 'factory', 'learnings') AND t.state <> 'done'
      AND t.lands_on_id IS NULL AND b.head_sha IS NOT NULL
"""

_CARRIER = text("""
    SELECT t.identifier, t.state, p.merged_at
    FROM tasks t JOIN branches b ON b.id = t.branch_id
    LEFT JOIN pull_requests p ON p.task_id = t.id
    WHERE b.repository_id = :repository AND b.name = :branch AND t.lands_on_id IS NULL
    ORDER BY t.id DESC LIMIT 1
""")

# Those that are yet to start come first, so that ending the others does not start them.
_FIXES = text("""
    SELECT id, state FROM tasks WHERE lands_on_id = :task AND state <> 'done'
    ORDER BY state <> 'todo', id
""")


def pushed(connection: Connection, repository_id: int) -> Sequence[Row[Any]]:
    """The Tasks whose branches are on the remote and not known to be merged."""
    query = text(f"{_PUSHED} AND t.repository_id = :repository ORDER BY t.id")
    return connection.execute(query, {"repository": repository_id}).all()


def lock_unchanged(connection: Connection, task: Row[Any]) -> bool:
    """Whether one of `pushed` is still at rest on the same commit. Takes its Run's lock."""
    runs.lock(connection, task.initiative_id)
    now = connection.execute(text(f"{_PUSHED} AND t.id = :task"), {"task": task.id}).one_or_none()
    return bool(now and now.at_rest and (now.head_sha, now.state) == (task.head_sha, task.state))


def note_push(connection: Connection, task: Row[Any], sha: str) -> None:
    """A person has pushed `sha` to the branch of one of `pushed`, whose Run is locked."""
    if task.awaits_checks:
        rechecks.start(connection, task.id)
    stacks.note_change(connection, task.id, pushed=sha)


def finish(connection: Connection, task_id: int, base: str, merge: object) -> None:
    """Its change has reached `base`, and with it the fixes that landed on its branch.

    `merge` tells this one from any other: an errand can have one pull request after another.
    """
    controls.lock(connection, task_id)
    if not comments.add(connection, task_id, f"Its change is on {base}.", once=f"merged-{merge}"):
        return
    pull_requests.tell_stack(connection, task_id)
    who = f"a merge into {base}"
    for fix in connection.execute(_FIXES, {"task": task_id}).all():
        if fix.state == TaskState.IN_REVIEW:
            controls.mark_done(connection, fix.id, who, merged=True)
        else:
            reason = f"its branch was merged without it, so the Defect is on {base}."
            controls.abandon(connection, fix.id, reason)
    controls.mark_done(connection, task_id, who, merged=True)


def follow(connection: Connection, seen: Row[Any]) -> None:
    """Brings a Task in line with what was last seen of its pull request. Safe to repeat."""
    row = pull_requests.lock(connection, seen)
    if row.task_state == TaskState.DONE:
        return
    if row.state == PullState.OPEN:
        if row.hold == Hold.CLOSED:
            _reopened(connection, row)
    elif row.state == PullState.MERGED and row.base == row.destination:
        finish(connection, row.task_id, row.destination, row.number)
    elif row.hold not in (Hold.CLOSED, Hold.STRANDED):
        place = {"repository": row.repository_id, "branch": row.base}
        carrier = connection.execute(_CARRIER, place).one_or_none()
        if row.state == PullState.MERGED:
            _merged_elsewhere(connection, row, carrier)
        # Deleting a merged branch closes those that target it. Their restacking opens another.
        elif carrier is None or carrier.state != TaskState.DONE:
            _block(connection, row, Hold.CLOSED, closed_reason(row.identifier, row.url))


def _merged_elsewhere(connection: Connection, row: Row[Any], carrier: Row[Any] | None) -> None:
    """`carrier` is the Task whose branch it went into."""
    # Times are to the second. After a tie, it is git that finds out whether the change got there.
    if carrier is None or (carrier.merged_at and carrier.merged_at <= row.merged_at):
        reason = (
            f"its pull request was merged into {row.base}, which will not bring it to "
            f"{row.destination}. Propose it again with `opsee foreman retry {row.identifier}`, or "
            f"run `opsee task done {row.identifier}`."
        )
        _block(connection, row, Hold.STRANDED, reason)
    elif carrier.state == TaskState.DONE:
        finish(connection, row.task_id, row.destination, row.number)
    elif row.task_state == TaskState.IN_REVIEW:
        reason = f"merged into the branch of {carrier.identifier}, so it is done when that is."
        tasks.move(connection, TaskState.IN_REVIEW, {row.task_id: reason})
        stacks.note_change(connection, row.task_id)


def _block(connection: Connection, row: Row[Any], hold: Hold, reason: str) -> None:
    pull_requests.change(connection, row.task_id, hold=hold)
    comments.add(connection, row.task_id, f"Blocked: {reason}")
    controls.abandon(connection, row.task_id, reason)
    runs.wake(connection, row.initiative_id)


def _reopened(connection: Connection, row: Row[Any]) -> None:
    pull_requests.change(connection, row.task_id, hold=None)
    if row.task_state != TaskState.BLOCKED or row.busy:
        return
    outcome = text("SELECT outcome FROM attempts WHERE task_id = :task ORDER BY number DESC")
    if connection.scalar(outcome, {"task": row.task_id}) in ("completed", None):
        tasks.move(connection, TaskState.IN_REVIEW, {row.task_id: None})
        stacks.restack_if_stale(connection, row.task_id)
        stacks.note_change(connection, row.task_id)
    else:
        reason = "its pull request is open again, but its last attempt did not finish."
        tasks.move(connection, TaskState.BLOCKED, {row.task_id: reason})
    runs.wake(connection, row.initiative_id)
