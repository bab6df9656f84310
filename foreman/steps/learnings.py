"""The internal Task that adds an Initiative's Proposed Learnings to their one pull request."""

import os
from dataclasses import replace
from datetime import UTC, datetime

from sqlalchemy import Connection

from foreman.git.errors import GitFailed
from foreman.git.merge_detection import has_reached
from foreman.git.mirror import Mirror
from foreman.git.remote_refs import RemoteRefs
from foreman.model import ending as endings
from foreman.model.dispatch import Branch
from foreman.model.ending import Ending
from foreman.model.outcome import Outcome
from foreman.model.recipe.naming import pull_request_title
from foreman.model.task import TaskState
from foreman.pull_requests import records as pull_requests
from foreman.queue import tasks
from foreman.queue.record import branches
from foreman.rendering import render
from foreman.steps import code_host
from foreman.steps.job import Job
from foreman.steps.workspace.branch_names import free_name
from foreman.steps.workspace.commits import names_for, sign_and_format
from foreman.tracker import learnings

# The Run waits for this internal Task, and every Learning is in its memory already.
_MAX_REMOTE_FAILURES = 6


def propose_learnings(job: Job) -> Ending:
    if job.work.remote_failures >= _MAX_REMOTE_FAILURES:
        return endings.blocked(
            Outcome.UNREACHABLE, "the repository or its code host did not answer."
        )
    run_id, task_id, mirror = job.claim.run_id, job.claim.task_id, job.mirror
    pending = job.read(lambda connection: learnings.undelivered(connection, run_id, task_id))
    remote = mirror.update(job.lease)
    recipe, now = mirror.recipe(remote.default_sha), datetime.now(UTC)
    names = names_for(job)
    template = recipe.branch or learnings.branch_name(run_id, now)
    branch = _under_review(job, remote) or Branch(
        free_name(job, template, names, remote), remote.default_sha
    )
    start, path = branch.head_sha or branch.base_sha, recipe.learnings_file
    accepted, file = _read(mirror, remote.default_sha, path), _read(mirror, start, path)
    if batch := learnings.missing_from(accepted + file, pending):
        file = learnings.with_batch(file, run_id, now, batch)
        sha = _commit(mirror, start, path, file, f"Propose Learnings from Initiative {run_id}")
        _push(job, remote, branch, sign_and_format(job, recipe, sha, [start]))
    proposed = bool(batch or branch.head_sha)
    if batch or (proposed and _link(job) is None):
        batches = learnings.batches_in(file, run_id) - learnings.batches_in(accepted, run_id)
        facts = {"path": path, "batch": batch or pending, "batches": max(batches, 1)}
        body = render("pull_request/learnings", **facts)
        title = pull_request_title(recipe.pull_request_title or "{title}", names)
        code_host.propose_branch(job, branch.name, remote.default_branch, title, body, draft=True)
    if pending:
        job.record(lambda c: learnings.note_delivered(c, task_id, pending[-1].id))
    return Ending(Outcome.COMPLETED, state=TaskState.IN_REVIEW if proposed else TaskState.DONE)


def _link(job: Job) -> str | None:
    return job.read(lambda c: tasks.get(c, job.claim.task_id)).pull_request


def _under_review(job: Job, remote: RemoteRefs) -> Branch | None:
    """The internal Task's earlier branch as its reviewer left it, if it still awaits a decision."""
    known = job.work.branch
    if known is None or (tip := remote.branches.get(known.name)) is None:
        return None
    job.mirror.fetch(job.lease, known.name, tip)
    with code_host.needed(job):
        if (forge := code_host.forge_of(job)) and _link(job):
            pull = forge.find(known.name)
            awaited = pull is not None and pull.base == remote.default_branch
        else:
            awaited = not has_reached(job.mirror, remote.default_sha, tip)
    return replace(known, head_sha=tip) if awaited else None


def _read(mirror: Mirror, sha: str, path: str) -> str:
    content = mirror.file(sha, path)
    if content is None and mirror.run("ls-tree", sha, "--", path):
        raise GitFailed(f"the learnings file, {path}, is not a regular file.")
    return os.fsdecode(content or b"")


def _commit(mirror: Mirror, parent: str, path: str, content: str, subject: str) -> str:
    """With no checkout, so that none of the repository's code runs."""
    blob = mirror.run("hash-object", "-w", "--stdin", stdin=content)
    with mirror.index_of(parent) as env:
        mirror.git.local("update-index", "--add", "--cacheinfo", "100644", blob, path, env=env)
        tree = mirror.git.local("write-tree", env=env)
    return mirror.run("commit-tree", "--no-gpg-sign", "-p", parent, tree, stdin=f"{subject}\n")


def _push(job: Job, remote: RemoteRefs, branch: Branch, sha: str) -> None:
    def intend(connection: Connection, expected: str | None) -> None:
        branches.note_workspace(connection, job.work, job.host.id, branch, remote.default_branch)
        branches.intend_push(connection, job.claim, expected, sha)
        if branch.head_sha is None:
            pull_requests.link(connection, job.claim.task_id, None)

    under = [branch.head_sha] if branch.head_sha else []
    job.mirror.publish(
        job.lease, branch.name, sha, under, lambda tip: job.record(lambda c: intend(c, tip))
    )
    job.record(lambda c: branches.save(c, job.work.repository_id, replace(branch, head_sha=sha)))
