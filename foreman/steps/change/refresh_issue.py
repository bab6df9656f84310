"""Before a synced Task's turn: its issue may have been closed, unlabelled or edited.

The control plane has the tracker's token, so the host asks it to look, through the database.
"""

import time

from sqlalchemy import Connection

from foreman.issues import records as issues
from foreman.model.ending import Ending
from foreman.model.outcome import Outcome
from foreman.queue import tasks
from foreman.queue.record import issue_updates
from foreman.steps.job import EndsHere, Job

_PATIENCE_SECONDS = 30


def refresh_issue(job: Job) -> None:
    """If the Task has changed, this Dispatch ends at no cost, and the Task is queued as it now is.
    With no answer, as when the tracker is down, the turn goes ahead."""
    task_id = job.claim.task_id
    if not (job.work.has_issue and job.read(lambda connection: issues.link(connection, task_id))):
        return
    job.record(lambda connection: issues.ask_for_refresh(connection, task_id))
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while link := job.read(lambda connection: issues.link(connection, task_id)):
        if link.look_at is None or time.monotonic() > deadline:
            break
        time.sleep(0.1)
    task = job.read(lambda connection: tasks.get(connection, task_id))
    if task.held or (link and link.outdated):
        job.on_settled.append(
            lambda c, _: issues.change_link(c, task_id, look_at=None, outdated=False)
        )
        raise EndsHere(Ending(Outcome.INTERRUPTED, task.reason))
    job.record(lambda connection: _take(connection, task_id))


def _take(connection: Connection, task_id: int) -> None:
    if (link := issues.link(connection, task_id)) and not link.taken:
        issue_updates.report_state(connection, [task_id], starting=True)
    issues.change_link(connection, task_id, look_at=None)
