"""What becomes of a Task when its change is merged, or its pull request closed."""

from typing import Any

from sqlalchemy import Connection, Row, text

from foreman.checks import rechecks
from foreman.db.rows import typed
from foreman.model.forge import PullState
from foreman.model.outcome import Outcome
from foreman.model.task import FINISHED, Block, BlockedOn, TaskState
from foreman.pull_requests import records
from foreman.pull_requests.rows import Hold, PullRequestRow, PushedTask
from foreman.queue import controls, lifecycle, runs, tasks
from foreman.queue.record import branches, comments

# A feature branch is at rest only once it is proposed: until then it may be its base's own commit.
_PUSHED = f"""
    SELECT t.id, t.identifier, t.initiative_id, t.repository_id, t.state, t.base_branch,
           b.name AS branch, b.head_sha, b.stands_on, b.target,
           p.state AS pull_state, p.base AS pull_base, p.conflict,
           p.number IS NOT NULL AS hosted, ({rechecks.AWAITS_CHECKS}) AS awaits_checks,
           (SELECT recipe FROM attempts WHERE task_id = t.id AND number = t.attempts),
           (t.state = 'in_review' OR t.state = 'blocked' AND t.kind <> 'factory') AND NOT EXISTS (
               SELECT FROM dispatches WHERE branch_id = b.id AND state <> 'ended'
           ) OR EXISTS (
               SELECT FROM dispatches WHERE task_id = t.id AND step = 'restack'
                                        AND state = 'scheduled' AND setbacks = 0
           ) AS at_rest
    FROM tasks t JOIN branches b ON b.id = t.branch_id
    LEFT JOIN pull_requests p ON p.task_id = t.id
    WHERE t.kind IN ('task', 'factory', 'learnings') AND t.state NOT IN ('done', 'dropped')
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
    SELECT id, state FROM tasks WHERE lands_on_id = :task AND state NOT IN ('done', 'dropped')
    ORDER BY state <> 'todo', id
""")


def pushed(connection: Connection, repository_id: int) -> list[PushedTask]:
    """The Tasks whose branches are on the remote and not known to be merged."""
    query = text(f"{_PUSHED} AND t.repository_id = :repository ORDER BY t.id")
    return [_typed(row) for row in connection.execute(query, {"repository": repository_id})]


def lock_unchanged(connection: Connection, task: PushedTask) -> bool:
    """Whether one of `pushed` is still at rest on the same commit. Takes its Run's lock."""
    runs.lock(connection, task.initiative_id)
    now = connection.execute(text(f"{_PUSHED} AND t.id = :task"), {"task": task.id}).one_or_none()
    return bool(now and now.at_rest and (now.head_sha, now.state) == (task.head_sha, task.state))


def note_push(connection: Connection, task: PushedTask, sha: str) -> None:
    """A person has pushed `sha` to the branch of one of `pushed`, whose Run is locked."""
    branches.note_their_push(connection, task.id, sha)
    if task.awaits_checks:
        rechecks.start(connection, task.id)
    lifecycle.follow_change(connection, task.initiative_id, [task.id])


def finish(connection: Connection, task_id: int, base: str, merge: object) -> None:
    """Its change has reached `base`, and with it the fixes that landed on its branch.

    `merge` tells this one from any other: an internal Task can have one pull request after another.
    """
    task = tasks.lock(connection, task_id)
    if str(merge) in task.merges:
        return
    tasks.set_columns(connection, [task_id], merges=[*task.merges, str(merge)])
    comments.add(connection, task_id, f"Its change is on {base}.")
    records.tell_stack(connection, task_id)
    who = f"a merge into {base}"
    for fix in connection.execute(_FIXES, {"task": task_id}).all():
        if fix.state == TaskState.IN_REVIEW:
            controls.mark_done(connection, fix.id, who, merged=True)
        else:
            reason = f"its branch was merged without it, so the Defect is on {base}."
            lifecycle.block(
                connection, task.initiative_id, {fix.id: Block(BlockedOn.PERSON, reason)}
            )
    controls.mark_done(connection, task_id, who, merged=True)


def follow(connection: Connection, seen: PullRequestRow) -> None:
    """Brings a Task in line with what was last seen of its pull request. Safe to repeat."""
    row = records.lock(connection, seen)
    if row.task_state in FINISHED:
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
            _block(connection, row, Hold.CLOSED, closed(row.identifier, row.url))


def _merged_elsewhere(
    connection: Connection, row: PullRequestRow, carrier: Row[Any] | None
) -> None:
    """`carrier` is the Task whose branch it went into."""
    # Times are to the second. After a tie, it is git that finds out whether the change got there.
    if carrier is None or (carrier.merged_at and carrier.merged_at <= row.merged_at):
        stranded = Block.saying(
            BlockedOn.PULL_REQUEST,
            f"its pull request was merged into {row.base}, which will not bring it to "
            f"{row.destination}.",
            f"Propose it again with `opsee foreman retry {row.identifier}`, or "
            f"run `opsee task done {row.identifier}`.",
        )
        _block(connection, row, Hold.STRANDED, stranded)
    elif carrier.state == TaskState.DONE:
        finish(connection, row.task_id, row.destination, row.number)
    elif row.task_state == TaskState.IN_REVIEW:
        reason = f"merged into the branch of {carrier.identifier}, so it is done when that is."
        lifecycle.send_to_review(connection, row.initiative_id, row.task_id, reason)


def closed(task: str, url: str | None) -> Block:
    return Block.saying(
        BlockedOn.PULL_REQUEST,
        f"its pull request, {url}, was closed without being merged.",
        f"Reopen it, run `opsee foreman retry {task}`, or give it up with "
        f"`opsee task drop {task}`. If its change got in some other way: opsee task done {task}",
    )


def _block(connection: Connection, row: PullRequestRow, hold: Hold, block: Block) -> None:
    records.change(connection, row.task_id, hold=hold)
    if row.blocked_on != BlockedOn.DROPPED_TASK:
        comments.add(connection, row.task_id, f"Blocked: {block.reason}")
        lifecycle.block(connection, row.initiative_id, {row.task_id: block})


def _reopened(connection: Connection, row: PullRequestRow) -> None:
    records.change(connection, row.task_id, hold=None)
    if row.blocked_on in (None, BlockedOn.DROPPED_TASK) or row.busy:
        return
    outcome = text("SELECT outcome FROM attempts WHERE task_id = :task ORDER BY number DESC")
    if connection.scalar(outcome, {"task": row.task_id}) in (Outcome.COMPLETED, None):
        lifecycle.send_to_review(connection, row.initiative_id, row.task_id)
    else:
        reason = "its pull request is open again, but its last attempt did not finish."
        block = Block(BlockedOn.PERSON, reason)
        lifecycle.block(connection, row.initiative_id, {row.task_id: block})


def _typed(row: Row[Any]) -> PushedTask:
    pull_state = row.pull_state and PullState(row.pull_state)
    return typed(PushedTask, row, state=TaskState(row.state), pull_state=pull_state)
