"""Collecting the Worker's whole work, and nothing else, as a commit that is fit to push."""

from collections.abc import Iterable, Sequence

from sqlalchemy import Connection

from foreman.git import history, merge
from foreman.git.lfs import transfer
from foreman.git.workspace import byproducts, leftovers, worktrees
from foreman.git.workspace.agent import AgentGitFailed
from foreman.git.workspace.filters import find_unfiltered
from foreman.git.workspace.leaks import Leak, find_leaks
from foreman.git.workspace.leftovers import Leftovers
from foreman.git.workspace.refs import Refs, read_refs, work_elsewhere
from foreman.git.workspace.stranded import refuse_stranded_work
from foreman.model.secrets.redaction import redact
from foreman.queue.record import comments
from foreman.steps.change import refusals
from foreman.steps.change.refusals import Fault, Refusal
from foreman.steps.job import EndsHere, Job
from foreman.steps.progress import Progress
from foreman.text import clip, storable

_MOST_NAMED = 50


class ChangeRefused(Exception):
    def __init__(
        self, fault: Fault, details: Iterable[str], conflicted: Sequence[str] = ()
    ) -> None:
        self.refusal = Refusal(fault, list(dict.fromkeys(details))[:_MOST_NAMED], conflicted)

    def ending(self, job: Job) -> EndsHere:
        fault, conflicted = self.refusal.fault, [*map(storable, self.refusal.conflicted)]
        details = _safe(job, self.refusal.details)
        job.check_disk(" ".join(details))
        refusal = Refusal(fault, details, conflicted)
        return EndsHere(refusals.send_back(job.task, refusal, job.work.step, job.work.brief))


def collect(job: Job, progress: Progress, message: str) -> str:
    """Leaves the Workspace at the commit that it returns. Raises `ChangeRefused`."""
    workspace = progress.workspace
    git, refs = job.git_in(workspace), read_refs(workspace)
    found = leftovers.sort_out(git, refs.head or history.EMPTY_TREE, with_ignored=True)
    unmerged = [change.path for change in found.work if change.is_unmerged]
    if refs.operation or unmerged:
        files = f", with conflicts in {', '.join(unmerged[:_MOST_NAMED])}" if unmerged else ""
        raise ChangeRefused(Fault.UNFINISHED, [f"a {refs.operation or 'merge'}{files}"], unmerged)
    if job.work.policy.workers_turn and (unfinished := worktrees.with_work(git)):
        raise ChangeRefused(Fault.ELSEWHERE, unfinished)
    if refs.head is None:
        raise ChangeRefused(Fault.UNFINISHED, ["starting a branch with no history"])
    found = leftovers.really_changed(workspace, refs.head, found)
    try:
        _commit(job, progress, found, message)
        tip = workspace.head()
        sha, environments = _without_virtualenvs(job, progress, tip)
        sha = _vetted(job, progress, refs, sha)
    except ChangeRefused:
        if found.work:
            leftovers.uncommit(git, refs.head, found)
        raise
    if sha != tip or workspace.supplied:
        git.reset(sha)
    progress.ignored, progress.by_products = found.ignored, [*environments, *found.by_products]
    _name_what_is_left_out(job, progress, [*progress.by_products, *progress.ignored])
    return sha


def _commit(job: Job, progress: Progress, found: Leftovers, message: str) -> None:
    if found.work:
        try:
            leftovers.commit(job.git_in(progress.workspace), job.lease, found, message)
        except AgentGitFailed as error:
            raise ChangeRefused(Fault.COMMIT, [str(error)]) from None


def _without_virtualenvs(job: Job, progress: Progress, tip: str) -> tuple[str, list[str]]:
    """An agent's `git add -A` takes one in."""
    pushed = progress.branch.pushed
    added = history.added_by(job.mirror, history.unpushed(job.mirror, [tip], pushed))
    found = byproducts.virtualenvs({it.path for it in added})
    return history.without_files(job.mirror, tip, found, pushed), found


def _vetted(job: Job, progress: Progress, refs: Refs, tip: str) -> str:
    mirror, branch, workspace = job.mirror, progress.branch, progress.workspace
    refuse_stranded_work(job.git_in(workspace), branch.base_sha, tip)
    # A restack follows no turn, so whatever lies there was put there by a person.
    after_a_turn = job.work.policy.workers_turn
    if after_a_turn and (places := work_elsewhere(workspace, refs, tip, branch.pushed)):
        raise ChangeRefused(Fault.ELSEWHERE, places)
    conflicted = job.work.brief.refusal.conflicted if job.work.brief.refusal else ()
    tip = _resolved(job, progress, tip, conflicted)

    commits = history.unpushed(mirror, [tip], branch.pushed)
    unfiltered = find_unfiltered(job.git_in(workspace), tip, commits, branch.base_sha)
    if unfiltered.files:
        files = unfiltered.files.items()
        raise ChangeRefused(Fault.FILTER, (f"{path} (filter={name})" for path, name in files))
    if empty := transfer.without_content(mirror, job.lease, tip, branch.pushed):
        raise ChangeRefused(Fault.POINTER, empty)
    leaks = _leaks(job, progress, commits)
    marked = (sha for sha in commits if merge.marked(mirror, sha, set(conflicted)))
    if unwanted := {*(leak.commit for leak in leaks), *unfiltered.doubtful, *marked}:
        tip = history.squash(mirror, commits, unwanted, lambda text: redact(text, job.secrets))
        if leaks := _leaks(job, progress, history.unpushed(mirror, [tip], branch.pushed)):
            raise ChangeRefused(Fault.SECRET, (leak.describe() for leak in leaks))
    if after_a_turn:
        workspace.mark_settled({*refs.commits} - {refs.head or ""})
    return tip


def _resolved(job: Job, progress: Progress, tip: str, conflicted: Sequence[str]) -> str:
    mirror, branch = job.mirror, progress.branch
    pending = merge.unresolved(mirror, tip)
    known = {*conflicted, *progress.conflicts, *(pending.conflicts if pending else ())}
    bases = [mirror.fork_point(branch.base_sha, tip), *filter(None, [branch.head_sha])]
    if marked := merge.newly_marked(mirror, bases, tip, known):
        raise ChangeRefused(Fault.MARKERS, marked, marked)
    return merge.fold(mirror, pending, tip) if pending else tip


def _leaks(job: Job, progress: Progress, commits: Sequence[str]) -> list[Leak]:
    allowed = progress.attempt.recipe.allow_secrets
    return find_leaks(job.mirror, commits, job.secrets, allowed)


def _name_what_is_left_out(job: Job, progress: Progress, found: Sequence[str]) -> None:
    if not (names := _safe(job, sorted(set(found))[:_MOST_NAMED])):
        return
    attempt, listed = progress.attempt, clip(", ".join(names), 2000)
    said = f"Left out of the Hand-off, as by-products or as files that git ignores: {listed}"

    def note(connection: Connection) -> None:
        job.event(
            connection, "left_out", files=names, attempt=attempt.number, round=attempt.gate_round
        )
        once = f"left-out-{clip(listed, 200)}"
        comments.keep(connection, job.claim.task_id, said, author=comments.FOREMAN, once=once)

    job.record(note)


def _safe(job: Job, texts: Iterable[str]) -> list[str]:
    return [storable(redact(text, job.secrets)) for text in texts]
