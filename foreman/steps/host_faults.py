"""A failure that may be this host's is final only once the other hosts have met it too."""

from dataclasses import replace
from uuid import UUID

from sqlalchemy import Connection

from foreman.fleet import host_faults
from foreman.model.dispatch import Step
from foreman.model.ending import Ending, Successor
from foreman.model.outcome import MEANINGS, Outcome
from foreman.steps.job import Job

# In a large fleet, so many that agree are enough.
_MOST_HOSTS = 5


def moved(connection: Connection, job: Job, ending: Ending) -> Ending:
    """The ending to settle with."""
    if ending.outcome == Outcome.RED_BASE:
        _excuse(connection, job)
    if ending.successor or not MEANINGS[ending.outcome].may_be_the_hosts:
        return ending
    return try_another(connection, job, ending.block().reason) or ending


def try_another(connection: Connection, job: Job, reason: str) -> Ending | None:
    """Marks this host, and returns the ending that sends the work on. None if no host is left."""
    work, here = job.work, str(job.host.id)
    tried = [*work.brief.failed_on, here]
    # It came back here if no other host could take it after all.
    is_final = here in work.brief.failed_on or len(tried) >= _MOST_HOSTS or work.step == Step.ATTACH
    if is_final or not host_faults.others(connection, job.claim) - set(tried):
        if set(tried) != {here}:
            _excuse(connection, job)
        return None
    host_faults.mark(connection, job.claim, reason)
    elsewhere = Successor(brief=replace(work.brief, failed_on=tried))
    return Ending(Outcome.WRONG_HOST, f"it leaves host {job.host.name}, where {reason}", elsewhere)


def _excuse(connection: Connection, job: Job) -> None:
    """The hosts that it left. A fault that they all meet is the Task's, or its repository's."""
    host_faults.clear(connection, list(map(UUID, job.work.brief.failed_on)), job.work.repository_id)
