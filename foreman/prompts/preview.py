"""The prompt of a turn that has not begun.

The API has the database, and whoever asks can fetch the repository. So the API gathers a `Preview`,
and the CLI writes it out.
"""

from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from pydantic import TypeAdapter
from sqlalchemy import Connection, select

from foreman.checks import evidence
from foreman.db.tables import dispatches
from foreman.errors import BadInput
from foreman.fleet import assignment, repositories
from foreman.git.errors import GitFailed
from foreman.git.mirror import Mirror
from foreman.git.remote_refs import RemoteRefs
from foreman.guard.lease import Lease
from foreman.model import roles
from foreman.model.dispatch import Assignment, Attempt, Branch, Claim, Stage, Step
from foreman.model.recipe.naming import branch_name, names_of
from foreman.model.repository import Repository
from foreman.model.task import Kind, TaskRow, TaskState
from foreman.prompts import compose, facts
from foreman.queue import steering

_FIRST_STEPS = {
    roles.TRIAGE: Step.TRIAGE,
    roles.WORKER: Step.IMPLEMENT,
    roles.VERIFIER: Step.VERIFY,
    roles.REVIEWER: Step.REVIEW,
}


@dataclass(frozen=True)
class Preview:
    work: Assignment
    worker: facts.WorkerFacts
    reviewer: facts.ReviewerFacts | None
    repository: Repository


PREVIEW = TypeAdapter(Preview)


def gather(connection: Connection, task: TaskRow, role: str | None) -> Preview:
    """Of the turn that is queued, or else of one that would start the Task or that role afresh."""
    if task.kind != Kind.TASK:
        raise BadInput(f"{task.identifier} is part of a feature run, whose prompts are not shown.")
    if role and role not in _FIRST_STEPS:
        raise BadInput(f"--role takes one of: {', '.join(_FIRST_STEPS)}.")
    work = _queued(connection, task)
    if not work or role not in (None, roles.role_of(work.step)):
        work = _afresh(connection, task, role)
    reviewer = None
    if work.step == Step.REVIEW:
        sha = work.branch.head_sha if work.branch else None
        if not (sha and (found := evidence.at(connection, task.id, sha))):
            raise BadInput(f"{task.identifier} has nothing to review until it passes its Gates.")
        reviewer = facts.for_reviewer(connection, work, found)
    guidance = steering.unreceived(connection, task.id)
    known = repositories.find(connection, work.repository_url)
    return Preview(work, facts.for_worker(connection, work, guidance), reviewer, known)


def _queued(connection: Connection, task: TaskRow) -> Assignment | None:
    its = select(dispatches.c.id).filter_by(task_id=task.id, stage=Stage.TURN)
    waits = dispatches.c.state.not_in(("running", "ended")), dispatches.c.step != Step.ATTACH
    if (found := connection.scalar(its.where(*waits))) is None:
        return None
    return replace(
        assignment.read(connection, Claim(found, 0, task.initiative_id, task.id)), account=None
    )


def _afresh(connection: Connection, task: TaskRow, role: str | None) -> Assignment:
    work = assignment.supposing(connection, task, _FIRST_STEPS[role or roles.WORKER])
    if not (role or work.journey or work.own_gates or work.attempts_made):
        return replace(work, step=Step.TRIAGE)
    if task.state == TaskState.BLOCKED:  # a retry ends its escalation
        return replace(work, escalation=None, choices=replace(work.choices, escalated_to=()))
    return work


def write(preview: Preview, mirror: Mirror, lease: Lease, remote: RemoteRefs) -> str:
    """The mirror has the default branch."""
    work, sha = preview.work, remote.default_sha
    if work.step == Step.TRIAGE:
        return compose.for_triage(mirror, sha, work, preview.worker.context)
    if work.step == Step.VERIFY:
        # Its port is chosen when the app starts.
        ready = urlsplit(mirror.recipe(sha).readiness_url)
        return compose.for_verifier(mirror, sha, work, f"{ready.scheme}://{ready.netloc}")
    if preview.reviewer:
        _fetch_branch(work, mirror, lease, remote)
        return compose.for_reviewer(mirror, sha, work, preview.reviewer)
    if work.brief.cause == "question":
        return compose.for_reply(mirror, sha, work, _fetch_branch(work, mirror, lease, remote))
    start = _start(work, mirror, remote)
    return compose.for_worker(mirror, start.attempt.recipe_sha, work, preview.worker, start)


def _fetch_branch(work: Assignment, mirror: Mirror, lease: Lease, remote: RemoteRefs) -> str:
    assert work.branch, "it has been pushed"
    if (tip := remote.branches.get(work.branch.name)) is None:
        raise GitFailed(f'"{work.branch.name}" is no longer on the remote.')
    mirror.fetch(lease, work.branch.name, tip)
    return tip


def _start(work: Assignment, mirror: Mirror, remote: RemoteRefs) -> compose.Start:
    """As on the host that has the Task's Workspace, and under the Account that has its session."""
    sha, attempt, kept = remote.default_sha, work.attempt, work.workspace_host_id is not None
    resumed = bool(kept and attempt and attempt.session)
    fixes = work.step in (Step.GATE, Step.REVISE) or work.brief.refusal
    if not (attempt and fixes and mirror.has(attempt.recipe_sha)):
        attempt = Attempt(work.attempts_made + 1, mirror.recipe(sha), sha)
    name = branch_name(attempt.recipe.branch, names_of(work.identifier, work.key, work.title))
    branch = work.branch or Branch(remote.free_name(name), sha)
    if work.policy.under_review or work.lands_on_id:
        branch = replace(branch, shared=True)
    return compose.Start(branch, attempt, kept, resumed)
