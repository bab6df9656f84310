"""The Hand-off: the Worker's commits, and whatever it left uncommitted, pushed to its branch."""

from contextlib import suppress
from dataclasses import replace

from sqlalchemy import Connection

from foreman.forges.escape import inert
from foreman.git import merge
from foreman.git.errors import BranchMoved, PushRejected, RemoteFailed, Rewired
from foreman.git.rebase import rebase_onto
from foreman.git.remote_refs import RemoteRefs
from foreman.git.workspace import snapshots
from foreman.model import ending as endings
from foreman.model.dispatch import Stage, Step
from foreman.model.ending import Ending, branch_gone
from foreman.model.forge import PullState
from foreman.model.outcome import Outcome
from foreman.model.recipe.naming import commit_subject
from foreman.pull_requests import records as pull_requests
from foreman.queue import leases
from foreman.queue.record import branches, comments
from foreman.steps.change import pull_request
from foreman.steps.change.collect import ChangeRefused, collect
from foreman.steps.change.escalate import unchanged_by_escalation
from foreman.steps.change.purges import leave_purged_commits
from foreman.steps.change.refusals import Fault
from foreman.steps.job import EndsHere, Job
from foreman.steps.progress import Progress
from foreman.steps.workspace.checkpoint import Checkpointer
from foreman.steps.workspace.commits import names_for, sign_and_format
from foreman.text import clip

_TRIES_AT_A_MOVING_BRANCH = 3


def hand_off(job: Job, progress: Progress, *, may_be_empty: bool = False) -> Ending | None:
    """None once the branch is on the remote."""
    try:
        return _hand_off(job, progress, may_be_empty=may_be_empty)
    except ChangeRefused as refused:
        Checkpointer(job, progress).take()
        raise refused.ending(job) from None
    except Rewired as error:
        cause = f"{error} Its work is still in {progress.workspace.tree}."
        remedy = (
            f"Mend that, and `opsee foreman retry {job.task}`. If it is not mended, the retry sets "
            "the Workspace aside, and goes on from the last Checkpoint."
        )
        raise EndsHere(endings.blocked(Outcome.GIT_FAILED, cause, remedy)) from None


def _hand_off(job: Job, progress: Progress, *, may_be_empty: bool) -> Ending | None:
    attempt = progress.attempt
    subject = commit_subject(attempt.recipe.commit_subject, names_for(job), job.work.title)
    # Inert, because "Fixes #12" in a commit closes that issue when it is merged.
    message = f"{subject}\n\n{inert(clip(attempt.summary, 2000))}\n"
    sha = collect(job, progress, message)
    Checkpointer(job, progress).keep_finished(sha)
    if ending := unchanged_by_escalation(job, sha):
        return ending
    if not may_be_empty and (reason := _nothing_to_push(job, progress, sha)):
        if progress.ignored and job.work.step == Step.IMPLEMENT:
            raise ChangeRefused(Fault.IGNORED, progress.ignored)
        if litter := clip(", ".join(progress.by_products), 500):
            reason += f" These were left out, as by-products: {litter}"
        return endings.blocked(Outcome.HANDOFF_INCOMPLETE, reason)
    for _ in range(_TRIES_AT_A_MOVING_BRANCH):
        remote = _list_remote(job, progress)
        if leave_purged_commits(job, progress, remote, sha):
            sha = collect(job, progress, message)
        try:
            sha = _with_what_others_pushed(job, progress, sha)
            if not _push_rebased(job, progress, sha, f"{subject}\n"):
                _push(job, progress, sha, head=sha)
        except BranchMoved:
            if progress.branch.head_sha is None:
                raise  # it was never ours: someone has taken the name
        else:
            return None
    raise RemoteFailed(f'someone keeps pushing to "{progress.branch.name}".')


def _list_remote(job: Job, progress: Progress) -> RemoteRefs:
    remote = progress.remote = job.mirror.update(job.lease)
    branch = progress.branch
    tip = remote.branches.get(branch.name)
    if tip and branch.head_sha and tip not in (branch.head_sha, *branch.ours):
        progress.branch = replace(branch, head_sha=tip, shared=True)
        progress.replaces_branch = False
    return remote


def _nothing_to_push(job: Job, progress: Progress, sha: str) -> str | None:
    work, branch, failed = job.work, progress.branch, progress.attempt.failed_gate
    if work.step == Step.GATE and failed and failed.sha == sha:
        return f"{failed.describe()}, and the turn to fix it changed nothing."
    # A repair may rightly answer in words alone.
    if work.policy.under_review:
        return None
    found_at = branch.head_sha if work.lands_on_id and work.stage == Stage.TURN else None
    if not job.mirror.adds_to(found_at or branch.base_sha, sha):
        return "the Worker reported done but changed nothing, so there is nothing to hand off."
    return None


def _with_what_others_pushed(job: Job, progress: Progress, sha: str) -> str:
    branch, mirror = progress.branch, job.mirror
    if not (branch.shared and branch.head_sha) or progress.replaces_branch:
        return sha
    if not mirror.has(branch.head_sha):
        mirror.fetch(job.lease, branch.name, branch.head_sha)
    subject = f"Merge what was pushed to {branch.name}"
    merged = merge.merge(mirror, sha, [branch.head_sha], subject)
    if merged.sha != sha:
        snapshots.move(job.git_in(progress.workspace), job.lease, sha, merged.sha)
    if merged.conflicts:
        Checkpointer(job, progress).take()
        raise EndsHere(endings.conflicted(merged.conflicts, job.work.brief))
    return merged.sha


def _push_rebased(job: Job, progress: Progress, sha: str, message: str) -> bool:
    """A branch that has come to the bottom of its stack, and that nobody else has pushed to."""
    branch, work = progress.branch, job.work
    at_the_bottom = work.has_merged_blockers and not (branch.stands_on or work.lands_on_id)
    if not at_the_bottom or branch.head_sha not in {None, *branch.ours}:
        return False
    straight = rebase_onto(job.mirror, branch.base_sha, sha, message)
    if straight == sha or not job.read(
        lambda connection: branches.may_rewrite(connection, work.repository_id, branch.name)
    ):
        return False
    with suppress(PushRejected):  # a server may forbid forced pushes, and the merge will do
        _push(job, progress, straight, head=sha)
        return True
    return False


def _push(job: Job, progress: Progress, unsigned: str, *, head: str) -> None:
    """`head` is the Workspace's commit, which has the same files."""
    branch = progress.branch
    sha = sign_and_format(job, progress.attempt.recipe, unsigned, branch.pushed)

    def intend(expected: str | None) -> None:
        if job.work.policy.under_review and branch.head_sha:
            _require_still_wanted(job, branch.name, expected)
        job.record(lambda connection: branches.intend_push(connection, job.claim, expected, sha))

    pull_request.retarget(job)
    # A shared branch's tip is in `sha` by now, whoever pushed it.
    replaceable = branch.pushed[1:] if branch.shared else branch.ours
    job.mirror.publish(job.lease, branch.name, sha, replaceable, intend, progress.remote)
    if sha != head:
        job.git_in(progress.workspace).set_ref("HEAD", sha)
    brief = replace(job.work.brief, refusal=None)

    def confirm(connection: Connection) -> None:
        branches.confirm_push(connection, job.claim, sha, shared=branch.shared)
        if brief != job.work.brief:
            leases.change(connection, job.claim, brief=brief.stored())

    job.record(confirm)
    job.work = replace(job.work, brief=brief)
    progress.branch = replace(branch, head_sha=sha)


def _require_still_wanted(job: Job, name: str, tip: str | None) -> None:
    """A push would bring back a deleted branch, or add to a merged one, where nobody looks."""
    task_id = job.claim.task_id
    pull = job.read(lambda connection: pull_requests.find(connection, task_id))
    merged = pull is not None and pull.state == PullState.MERGED
    if tip and not merged:
        return
    if job.work.step == Step.REPAIR:
        missed = f"Its repair came too late, and is only in its Workspace on {job.host.name}."
        job.record(lambda connection: comments.add(connection, task_id, missed))
    raise EndsHere(Ending(Outcome.MERGED) if merged else branch_gone(name))
