"""Whether a failed Gate is the agent's to fix, or fails on the base without its change."""

import time
from dataclasses import asdict, replace

from sqlalchemy import Connection

from foreman.checks import red_base
from foreman.git.errors import GitFailed
from foreman.git.mirror import Mirror
from foreman.git.remote_refs import RemoteRefs
from foreman.guard.lease import Lease
from foreman.model.dispatch import GateResult
from foreman.model.ending import Ending
from foreman.model.recipe.recipe import Gate, Recipe
from foreman.queue.record import attempts
from foreman.steps import host_faults
from foreman.steps.job import EndsHere, Job
from foreman.steps.progress import Progress
from foreman.steps.run_gate import GateCheckout, has_passed_here
from foreman.steps.workspace.setup import recipe_for

_POLL_SECONDS = 0.5


def find_base_tip(
    mirror: Mirror, lease: Lease, base_branch: str | None
) -> tuple[RemoteRefs, str, str]:
    """The remote, and the name and tip of a Task's base there."""
    remote = mirror.list_remote(lease, base_branch or "HEAD")
    if base_branch is None:
        return remote, remote.default_branch, remote.default_sha
    if base_branch not in remote.branches:
        raise GitFailed(f'the branch "{base_branch}" is not on the remote.')
    return remote, base_branch, remote.branches[base_branch]


def blame_the_base(
    job: Job, progress: Progress, gate: Gate | None, failed: GateResult
) -> Ending | None:
    """None if the failure is the branch's own. With no `gate`, it was the install or the setup."""
    work, mirror = job.work, job.mirror
    if red_base.fixes_base(work.labels) or work.taken_over:
        return None
    remote, base, tip = find_base_tip(mirror, job.lease, work.base_branch)
    mirror.fetch(job.lease, remote.default_branch, remote.default_sha)
    start = mirror.fork_point(progress.branch.base_sha, failed.sha)
    if not _failure(job, remote, start, recipe_for(job, progress.attempt, start), gate):
        return None

    mirror.fetch(job.lease, base, tip)
    # What mends a base may be a change to the Gate itself, or its removal.
    recipe = mirror.recipe(remote.default_sha, to_install=tip)
    newest = next((each for each in recipe.gates if gate and each.name == gate.name), None)
    if (newest or not gate) and (there := _failure(job, remote, tip, recipe, newest)):
        job.on_settled.append(lambda c, _: red_base.start_waiting(c, job.claim.task_id, tip))
        patience = job.host.settings.red_base_seconds
        return red_base.wait(job.task, failed, base, tip, there, work.brief, patience)
    if work.brief.green_base == tip:
        return None  # it has taken in all that the base has to give
    job.record(lambda c: attempts.change_open(c, job.claim.task_id, failed_gate=None))
    return red_base.catch_up(base, tip, work.brief)


def _failure(
    job: Job, remote: RemoteRefs, sha: str, recipe: Recipe, gate: Gate | None
) -> str | None:
    """How it fails there, if it does. The first Dispatch to ask runs it, and any other waits for
    that one's answer."""
    digest = replace(recipe, gates=(gate,) if gate else ()).digest()
    question = red_base.BaseGate(job.work.repository_id, sha, digest)
    while True:
        known = job.record(
            lambda c: red_base.ask(c, job.claim, question, trusts_green=has_passed_here(job, gate))
        )
        if known.passed is not None:
            return None if known.passed else str(known.failure)
        if known.ours:
            break
        time.sleep(_POLL_SECONDS)
        job.lease.check()
    checkout = GateCheckout(job, remote, recipe, sha, f"base-{sha[:7]}-{digest[:4]}")
    result = checkout.run(gate) if gate else checkout.prepare()
    failure = red_base.failure_on_base(result) if result and not result.passed else None

    def record(connection: Connection) -> Ending | None:
        if result:
            job.event(connection, "base_gate", passed=result.passed, **asdict(result))
        # A host that lacks a tool must not tell the whole fleet that the base is red.
        said = f"the base fails its checks. {failure}"
        if failure and (elsewhere := host_faults.try_another(connection, job, said)):
            return elsewhere
        red_base.remember(connection, question, failure)
        return None

    if elsewhere := job.record(record):
        raise EndsHere(elsewhere)
    return failure
