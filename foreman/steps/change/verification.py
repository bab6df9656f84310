"""Whether a change that passed its Gates goes to the Verifier, and how a round ends a Dispatch."""

from sqlalchemy import Connection

from foreman.checks import verdicts
from foreman.model.checks.verdict import RoundResult, RoundStatus
from foreman.model.dispatch import Stage, Step
from foreman.model.ending import Ending, Successor
from foreman.model.fleet.host import BROWSER
from foreman.model.outcome import Outcome
from foreman.model.recipe.recipe import Recipe
from foreman.steps.job import Job
from foreman.steps.progress import Progress
from foreman.steps.review.need import after_other_checks

NO_START = 'the Run Recipe says verify: browser, but has no "start" command for the app.'


def after_gates(job: Job, progress: Progress) -> Ending:
    attempt, sha = progress.attempt, progress.branch.head_sha
    assert sha, "the Gates follow a confirmed push"
    # The fix for a Defect would be pushed to the branch.
    hands_off = "a person has taken the branch over" if job.work.taken_over else None
    if reason := hands_off or verdicts.why_skipped(attempt.recipe, job.work.journey):
        finding = RoundResult(RoundStatus.SKIPPED, reason)
    elif attempt.recipe.start:
        verify = Successor(Step.VERIFY, Stage.TURN, needs=job.work.needs | {BROWSER})
        return Ending(Outcome.GATES_PASSED, successor=verify)
    else:
        finding = RoundResult(RoundStatus.NO_VERDICT, NO_START)

    def record_once(connection: Connection) -> None:
        last = verdicts.latest(connection, [job.claim.task_id]).get(job.claim.task_id)
        if not last or (last.sha, last.summary) != (sha, finding.summary):
            verdicts.record(connection, job.claim, attempt.number, sha, finding)

    job.record(record_once)
    return after_round(job, attempt.recipe)


def after_round(job: Job, recipe: Recipe) -> Ending:
    """The ending that follows from the round which was last recorded."""
    task_id = job.claim.task_id
    last = job.read(lambda connection: verdicts.latest(connection, [task_id]))[task_id]
    return verdicts.failure_of(last) or after_other_checks(job, recipe, last.sha)
