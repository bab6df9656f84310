"""A round with the Reviewer: a fresh turn, given the contract, the diff and the evidence."""

from dataclasses import replace

from sqlalchemy import Connection

from foreman.checks import evidence, reviews
from foreman.git.errors import GitFailed
from foreman.model.checks.evidence import Evidence
from foreman.model.checks.review import Review, ReviewRound, ReviewStatus
from foreman.model.checks.revisions import after_review
from foreman.model.dispatch import Stage, Step
from foreman.model.ending import Ending
from foreman.model.turn import TurnResult
from foreman.prompts import compose
from foreman.prompts.facts import for_reviewer
from foreman.queue import leases
from foreman.steps.agent import after_failure
from foreman.steps.change import pull_request
from foreman.steps.job import EndsHere, Job
from foreman.steps.review.guidance import with_the_defaults_guidance
from foreman.steps.roles import CHANGED_THE_CHECKOUT, RoleCheckout
from foreman.steps.workspace.setup import recipe_for
from foreman.text import clip


def review(job: Job) -> Ending:
    work = job.work
    if work.stage == Stage.TURN:
        _hold_round(job)
    rounds = job.read(lambda connection: reviews.of_task(connection, job.claim.task_id))
    ending = after_review(job.task, rounds, work.brief, hands_off=work.hands_off)
    pull_request.publish(job, ending)
    return ending


def _hold_round(job: Job) -> None:
    """Returns once a round is recorded. A turn that is worth repeating ends the Dispatch."""
    attempt, branch = job.work.attempt, job.work.branch
    assert attempt, "a round follows the Gates of an attempt"
    assert branch
    assert branch.head_sha
    sha = branch.head_sha
    found = job.read(lambda connection: evidence.at(connection, job.claim.task_id, sha))
    assert found, "only a commit that has its evidence is sent here"
    remote = job.mirror.update(job.lease, branch.name)
    if branch.name not in remote.branches:
        raise GitFailed(f'"{branch.name}" is gone from the remote, so it cannot be reviewed.')
    job.relies_on(remote, branch.name)
    job.mirror.fetch(job.lease, branch.name, sha)
    shown = with_the_defaults_guidance(job.mirror, remote.default_sha, sha)
    checkout = RoleCheckout(job, remote, shown, recipe_for(job, attempt, sha))
    job.await_slot()
    account = job.work.account
    assert account, "the tick gives every turn an Account"
    facts = {"dispatch": job.claim.dispatch_id, "step": Step.REVIEW, "attempt": attempt.number}
    facts |= {"account": account.name, "vendor": account.vendor, "host": job.host.name}
    facts |= {"workspace": str(checkout.workspace.tree), "branch": branch.name, "sha": sha}
    job.record(
        lambda c: job.event(c, "dispatch", recipe_sha=attempt.recipe_sha, resumed=False, **facts)
    )
    known = job.read(lambda connection: for_reviewer(connection, job.work, found))
    prompt = compose.for_reviewer(job.mirror, remote.default_sha, job.work, known)
    result = checkout.ask(Step.REVIEW, prompt, Review)
    job.lease.check()
    if result.failure and (ending := after_failure(job, result.failure)).successor:
        raise EndsHere(ending)
    kept = replace(_judge(result, checkout, found), account=account.name, vendor=account.vendor)

    def record(connection: Connection) -> None:
        reviews.record(connection, job.claim, kept)
        leases.advance(connection, job.claim, Stage.HANDOFF)

    job.record(record)
    job.host.ask_for_tick()


def _judge(result: TurnResult, checkout: RoleCheckout, found: Evidence) -> ReviewRound:
    unanswered = ReviewRound(found.sha, found.change, ReviewStatus.NO_ANSWER)
    if failure := result.failure:
        said = f"its turn failed ({failure.kind}): {clip(failure.message, 1000)}"
        return replace(unanswered, reason=said)
    if checkout.was_changed():
        return replace(unanswered, reason=CHANGED_THE_CHECKOUT)
    answer = Review.model_validate(result.answer)
    return ReviewRound(found.sha, found.change, answer.status(), answer)
