"""Keeping commits that a person has removed from the remote from being pushed back."""

from dataclasses import replace

from foreman.git.errors import GitFailed
from foreman.git.purges import purged_under, transplant
from foreman.git.remote_refs import RemoteRefs
from foreman.git.workspace import snapshots
from foreman.git.workspace.refs import read_refs
from foreman.queue.record import branches, comments
from foreman.steps.change.collect import ChangeRefused
from foreman.steps.change.refusals import Fault
from foreman.steps.job import Job
from foreman.steps.progress import Progress


def leave_purged_commits(job: Job, progress: Progress, remote: RemoteRefs, sha: str) -> bool:
    """Whether the Workspace had any under `sha`. Its own work is then moved off them."""
    mirror, branch, work = job.mirror, progress.branch, job.work
    base = branch.target or remote.default_branch
    own_tip = remote.branches.get(branch.name) if branch.head_sha else None
    is_a_persons = own_tip is not None and own_tip not in branch.ours
    # Not a branch lower in its stack, which the Foreman itself rewrites.
    watched = {remote.default_branch, work.base_branch, branch.name if is_a_persons else None}
    for name in filter(None, watched & remote.branches.keys()):
        mirror.fetch(job.lease, name, remote.branches[name])
    former = [tip for name in filter(None, watched) for tip in mirror.former_tips(name)]
    former += _fetched_by_the_agent(progress, remote)
    if not former:
        return False

    onto = remote.branches.get(base, remote.default_sha)
    mirror.fetch(job.lease, base if base in remote.branches else remote.default_branch, onto)
    current = [remote.default_sha, onto, *(lower.head_sha for lower in work.lower_branches)]
    if not (purged := purged_under(mirror, sha, former, current)):
        if work.lower_branches and purged_under(mirror, sha, former, [remote.default_sha]):
            _warn(job, remote)  # the branch under it still has them
        return False
    # If its own commits are among them, it was merged by mistake, and that was undone.
    if own_tip and (is_a_persons or purged & branch.ours or not _may_rewrite(job, branch.name)):
        onto = own_tip
        if not purged_under(mirror, sha, former, [*current, own_tip]):
            _warn(job, remote)  # its own branch still has them
            return False
        current.append(own_tip)

    moved = transplant(mirror, sha, [*former, *current, branch.base_sha], onto)
    if moved.conflicts and own_tip and onto != own_tip:
        raise GitFailed(
            f'"{branch.name}" holds commits that were removed from "{base}", and conflicts '
            "without them. Rebase it, then retry the Task."
        )
    snapshots.move(job.git_in(progress.workspace), job.lease, sha, moved.sha)
    progress.workspace.mark_settled([sha])
    if onto != own_tip:
        progress.branch = replace(branch, base_sha=onto)
        progress.replaces_branch = True
        job.record(lambda c: branches.save(c, work.repository_id, progress.branch))
    if moved.conflicts:
        raise ChangeRefused(Fault.PURGED, moved.conflicts, moved.conflicts)
    return True


def _fetched_by_the_agent(progress: Progress, remote: RemoteRefs) -> list[str]:
    """The agent may have seen the default branch at a commit that this host never did."""
    seen = read_refs(progress.workspace).fetched.get(remote.default_branch)
    return [seen] if seen and seen != remote.default_sha else []


def _warn(job: Job, remote: RemoteRefs) -> None:
    """No push brings them back, but a merge would."""
    said = (
        f'Its branch holds commits that were removed from "{remote.default_branch}", and merging '
        "it would bring them back. Rebase it first, with any branch that it is stacked on."
    )
    job.record(lambda connection: comments.add(connection, job.claim.task_id, said, once="purged"))


def _may_rewrite(job: Job, name: str) -> bool:
    return job.read(lambda c: branches.may_rewrite(c, job.work.repository_id, name))
