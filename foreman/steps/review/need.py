"""Whether a change that has passed its other checks goes to the Reviewer."""

from dataclasses import replace

from sqlalchemy import Connection

from foreman.checks import evidence, reviews
from foreman.fleet import accounts
from foreman.model.checks.review import ReviewRound, ReviewStatus
from foreman.model.dispatch import Stage, Step
from foreman.model.ending import Ending, Successor, completed
from foreman.model.fleet.host import BROWSER
from foreman.model.outcome import Outcome
from foreman.model.recipe.recipe import Recipe
from foreman.model.roles import REVIEWER
from foreman.model.scheduling.pins import eligible, is_chosen, reviewers
from foreman.model.task import Kind
from foreman.queue import runs
from foreman.steps.job import Job

_CHECK_FIRST = Ending(Outcome.GATES_PASSED, successor=Successor(Step.GATE, Stage.GATES))


def after_other_checks(job: Job, recipe: Recipe, sha: str) -> Ending:
    work = job.work
    # A Defect's fix is reviewed with the Task that it is for, and a slice by its feature run.
    if work.kind != Kind.TASK or work.lands_on_id:
        return completed()
    return job.record(lambda connection: _decide(connection, job, recipe, sha))


def _decide(connection: Connection, job: Job, recipe: Recipe, sha: str) -> Ending:
    work, task_id = job.work, job.claim.task_id
    if (found := evidence.at(connection, task_id, sha)) is None:
        return _CHECK_FIRST  # a person has pushed it since the Gates ran
    rounds = reviews.of_task(connection, task_id)
    same = [it for it in rounds if it.change == found.change]
    if same and same[-1].status == ReviewStatus.APPROVED:
        return completed()
    if reason := _why_skipped(connection, job, recipe, owed=bool(rounds) and not rounds[-1].passed):
        if not same or same[-1].reason != reason:
            skipped = ReviewRound(sha, found.change, ReviewStatus.SKIPPED, reason=reason)
            reviews.record(connection, job.claim, skipped)
        return completed()
    review = Successor(Step.REVIEW, Stage.TURN, needs=work.needs - {BROWSER})
    return Ending(Outcome.GATES_PASSED, successor=review)


def _why_skipped(connection: Connection, job: Job, recipe: Recipe, *, owed: bool) -> str | None:
    """A review is `owed` after one that did not pass. Only a person's choice can waive that."""
    run = runs.get(connection, job.claim.run_id)
    if recipe.review == "none":
        return "the Run Recipe says review: none"
    if not run.review:
        return "it was submitted with --no-review"
    if job.work.taken_over:
        return "a person has taken the branch over"
    reviewing = reviewers(accounts.statuses(connection))
    # If a Reviewer was chosen and none can serve, the Task waits for one.
    route = replace(job.work.choices, recipe=recipe.models).route(REVIEWER)
    if owed or is_chosen(route) or eligible(route, run.preference, reviewing, run.budgeted):
        return None
    return "no Account that may serve it reviews" if reviewing else "no Account reviews"
