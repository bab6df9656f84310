"""What a Task's branch is built on: its base branch, or in a stack, its blockers' branches."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from foreman.git import merge
from foreman.git.errors import GitFailed, RemoteFailed
from foreman.git.merge_detection import has_reached, squashed
from foreman.git.remote_refs import RemoteRefs
from foreman.model.dispatch import Branch
from foreman.model.recipe.naming import STACK_BASE
from foreman.model.recipe.recipe import Recipe
from foreman.queue.record import branches
from foreman.steps.job import Job
from foreman.steps.workspace.commits import sign_and_format


@dataclass(frozen=True)
class StackBase:
    # One commit, unless the blockers conflict with each other: the Worker then combines them.
    tips: tuple[str, ...]
    # The branch at the first tip. None is the default branch.
    target: str | None


def find_stack_base(job: Job, remote: RemoteRefs, recipe: Recipe, own_branch: str) -> StackBase:
    """Its commits are in the mirror."""
    plain = _uncombined(job, remote)
    if len(plain.tips) == 1:
        return plain
    return _combine(job, remote, recipe, plain.tips, own_branch + STACK_BASE) or plain


def preview_stack_base(job: Job, remote: RemoteRefs) -> str:
    """A commit to read, with nothing pushed."""
    first, *others = _uncombined(job, remote).tips
    merged = _merge(job, first, others)
    return first if merged.conflicts else merged.sha


def built_on(job: Job, remote: RemoteRefs, head: str, tips: Sequence[str]) -> dict[str, str]:
    """For each of the stack base's `tips`, the commit that `head` holds in its place."""
    known, mirror = job.work.branch, job.mirror
    if not (known and known.stands_on and tips):
        return {}
    # A blocker that is done but not merged has nothing in its place, and its change must stay.
    for task_id, last in job.work.done_by_hand.items():
        versions = [sha for sha in (last, known.stands_on[task_id]) if mirror.has(sha)]
        if not any(has_reached(mirror, tip, sha) for tip in tips for sha in versions):
            return {}
    earlier: dict[str, str | None] = {tips[0]: known.base_sha}
    if len(tips) > 1:
        left = dict(known.stands_on)
        held = {
            remote.branches[lower.branch]: left.pop(str(lower.task_id), None)
            for lower in job.work.lower_branches
        }
        # The base branch is among them for the blocker that has been merged into it.
        merged = next(iter(left.values())) if len(left) == 1 else None
        earlier = {tip: held.get(tip, merged) for tip in tips}
    here = {tip: sha for tip, sha in earlier.items() if sha and mirror.has(sha)}
    return {tip: mirror.fork_point(sha, head) for tip, sha in here.items()}


def _merge(job: Job, first: str, others: Sequence[str]) -> merge.Merge:
    subject = f"Combine the blockers of {job.task}"
    return merge.merge(job.mirror, first, others, subject, squashed=squashed)


def _uncombined(job: Job, remote: RemoteRefs) -> StackBase:
    work = job.work
    holders: dict[str, str | None] = {}
    for lower in work.lower_branches:
        if lower.branch not in remote.branches:
            # Most likely it has just been merged, which the watcher will notice.
            raise RemoteFailed(f'"{lower.branch}", which it is stacked on, is gone.')
        holders[_fetched(job, remote, lower.branch)] = lower.branch
    # A clash was found on the base's tip, and may not show without it.
    if work.has_merged_blockers or work.clash or not holders:
        holders[_base_tip(job, remote)] = work.base_branch
    if len(holders) > 1:
        needed = job.mirror.run("merge-base", "--independent", *holders).split()
        holders = {tip: name for tip, name in holders.items() if tip in needed}
    return StackBase(tuple(holders), next(iter(holders.values())))


def _base_tip(job: Job, remote: RemoteRefs) -> str:
    name = job.work.base_branch
    if name is None:
        return remote.default_sha
    if name not in remote.branches:
        raise GitFailed(f'its base branch "{name}" is not on the remote. Push it, then retry.')
    return _fetched(job, remote, name)


def _fetched(job: Job, remote: RemoteRefs, name: str) -> str:
    job.mirror.fetch(job.lease, name, remote.branches[name])
    return remote.branches[name]


def _combine(
    job: Job, remote: RemoteRefs, recipe: Recipe, tips: tuple[str, ...], name: str
) -> StackBase | None:
    """A branch that holds them all, against which the pull request shows only its own change."""
    mirror, repository_id = job.mirror, job.work.repository_id
    if name in remote.branches:
        current = _fetched(job, remote, name)
        if all(mirror.contains(current, tip) for tip in tips):
            return StackBase((current,), name)
    merged = _merge(job, tips[0], tips[1:])
    if merged.conflicts:
        return None
    sha = sign_and_format(job, recipe, merged.sha)

    def intend(connection: Connection, expected: str | None) -> None:
        branch_id = branches.save(connection, repository_id, Branch(name, tips[0]))
        branches.intend_push(connection, job.claim, expected, sha, branch_id)

    ours = job.read(lambda connection: branches.pushed_to(connection, repository_id, name))
    mirror.publish(job.lease, name, sha, ours, lambda tip: job.record(lambda c: intend(c, tip)))
    mirror.fetch(job.lease, name, sha)
    return StackBase((sha,), name)
