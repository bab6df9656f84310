"""A round with the Reviewer: a fresh turn, given the contract, the diff and the evidence."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

from sqlalchemy import Connection

from foreman.checks import evidence, results, reviews
from foreman.git import diffs, history
from foreman.git.errors import GitFailed
from foreman.git.mirror import Mirror, RemoteRefs
from foreman.model.checks.evidence import Evidence
from foreman.model.checks.review import Review, ReviewRound, ReviewStatus
from foreman.model.checks.revisions import after_review
from foreman.model.dispatch import Stage, Step
from foreman.model.ending import Ending
from foreman.model.turn import TurnResult
from foreman.queue import leases, steering
from foreman.rendering import render
from foreman.steps.agent import after_failure
from foreman.steps.change import pull_request
from foreman.steps.job import EndsHere, Job
from foreman.steps.roles import CHANGED_THE_CHECKOUT, REVIEWER, RoleCheckout, role_text
from foreman.steps.workspace.setup import recipe_for
from foreman.text import clip, storable
from foreman.tracker import context

_MOST_PATCH_BYTES = 100_000
# What a vendor's CLI takes as instructions from the directory that it runs in.
_INSTRUCTIONS = {"agents.md", "agents.override.md", "claude.md", "claude.local.md"}
_INSTRUCTIONS |= {".agents", ".claude", ".codex", ".opencode", ".gemini", "gemini.md"}
_COPILOTS = re.compile(r"(^|/)\.github/(copilot[^/]*|agents|hooks|instructions|skills)(/|$)", re.I)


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
    shown = _with_the_bases_instructions(job.mirror, found)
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
    result = checkout.ask(Step.REVIEW, _prompt(job, remote, found), Review)
    job.lease.check()
    if result.failure and (ending := after_failure(job, result.failure)).successor:
        raise EndsHere(ending)
    kept = replace(_judge(result, checkout, found), account=account.name, vendor=account.vendor)

    def record(connection: Connection) -> None:
        reviews.record(connection, job.claim, kept)
        leases.advance(connection, job.claim, Stage.HANDOFF)

    job.record(record)
    job.host.ask_for_tick()


def _with_the_bases_instructions(mirror: Mirror, found: Evidence) -> str:
    """The commit to check out. A change must not be able to tell its own Reviewer what to say."""
    changed = history.differences(mirror, found.start, found.sha)
    theirs = {
        it.path: it.old
        for it in changed
        if _INSTRUCTIONS & {*PurePosixPath(it.path.lower()).parts} or _COPILOTS.search(it.path)
    }
    if not theirs:
        return found.sha
    tree = history.edit_tree(mirror, found.sha, theirs)
    subject = "Keep the base's instructions for agents during the review\n"
    return history.write(mirror, history.Commit(tree, (found.sha,), subject))


def _prompt(job: Job, remote: RemoteRefs, found: Evidence) -> str:
    mirror, task_id = job.mirror, job.claim.task_id
    answered = [it for it in job.read(lambda c: reviews.of_task(c, task_id)) if it.answer]
    earlier = answered[-1] if answered and not answered[-1].passed else None
    patch, whole = diffs.patch(mirror, found.start, found.sha, _MOST_PATCH_BYTES)
    return render(
        "reviewer",
        task=job.task,
        work=job.work,
        role=role_text(mirror, remote.default_sha, REVIEWER),
        evidence=found,
        gates=job.read(lambda c: evidence.gates_passed(c, task_id, found.sha)),
        patch=storable(patch),
        whole=whole,
        earlier=earlier,
        earlier_is_here=earlier
        and mirror.has(earlier.sha)
        and mirror.contains(found.sha, earlier.sha),
        reports=job.read(lambda c: results.turn_reports(c, task_id)),
        comments=job.read(lambda c: context.read(c, job.claim)).comments,
        guidance=job.read(lambda c: steering.given(c, task_id)),
    )


def _judge(result: TurnResult, checkout: RoleCheckout, found: Evidence) -> ReviewRound:
    unanswered = ReviewRound(found.sha, found.change, ReviewStatus.NO_ANSWER)
    if failure := result.failure:
        said = f"its turn failed ({failure.kind}): {clip(failure.message, 1000)}"
        return replace(unanswered, reason=said)
    if checkout.was_changed():
        return replace(unanswered, reason=CHANGED_THE_CHECKOUT)
    answer = Review.model_validate(result.answer)
    return ReviewRound(found.sha, found.change, answer.status(), answer)
