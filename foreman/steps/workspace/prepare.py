"""Before any stage: a Workspace on the Task's branch, up to date and ready to run."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from foreman.git import history, merge
from foreman.git.errors import GitFailed, Rewired
from foreman.git.lfs import transfer
from foreman.git.merge_detection import squashed
from foreman.git.remote_refs import RemoteRefs
from foreman.git.workspace import snapshots, submodules
from foreman.git.workspace.filters import decrypted_secrets
from foreman.git.workspace.refs import operation_in
from foreman.installs.inputs import is_for_tools
from foreman.model.dispatch import Assignment, Attempt, Branch, Stage, Step
from foreman.model.ending import branch_gone
from foreman.model.recipe.recipe import SETUP
from foreman.model.task import TaskState
from foreman.queue.record import attempts, branches, comments
from foreman.steps.job import EndsHere, Job
from foreman.steps.progress import Progress
from foreman.steps.workspace import setup
from foreman.steps.workspace.base import built_on, find_stack_base
from foreman.steps.workspace.branch_names import choose_branch
from foreman.steps.workspace.checkpoint import recover
from foreman.steps.workspace.commits import names_for
from foreman.steps.workspace.default_branch import heed_default_branch
from foreman.steps.workspace.install import install
from foreman.text import storable


def prepare(job: Job) -> Progress | None:
    """None if the stage needs work that only another host has."""
    work, workspace = job.work, job.workspace()
    kept = work.workspace_host_id == job.host.id and workspace.is_ready and _is_sound(job)
    if kept:
        workspace.configure()
    if kept and work.attempt and work.branch and _goes_straight_on(job):
        progress = Progress(workspace, work.branch, work.attempt, kept)
        _make_ready(job, progress, retry_install=False)
        return progress

    remote = job.mirror.list_remote(job.lease, "")
    # The repository has answered, so from here on its silence means an outage.
    job.work = replace(work, repository_reached=True)
    job.mirror.fetch(job.lease, remote.default_branch, remote.default_sha)
    heed_default_branch(job, remote)
    attempt = current_attempt(job, work.attempt, remote)
    progress = Progress(workspace, _branch(job, remote, attempt), attempt, kept, remote=remote)
    lower = (it.branch for it in work.lower_branches)
    job.relies_on(remote, progress.branch.name, progress.branch.target, work.base_branch, *lower)
    if work.stage == Stage.GATES:
        # They have a checkout of their own, so the Task's Workspace stays where it is.
        if progress.branch.head_sha is None:
            return None
        _fetch_base(job, remote, progress)
    elif not _bring_up_to_date(job, remote, progress):
        return None
    home = work.workspace_host_id if work.stage == Stage.GATES else job.host.id
    default = remote.default_branch
    branch = progress.branch
    job.note(lambda c: branches.note_workspace(c, work, home, branch, default))
    return progress


def current_attempt(job: Job, attempt: Attempt | None, remote: RemoteRefs) -> Attempt:
    """With the recipe that the default branch has now."""
    sha = remote.default_sha
    if attempt is None:
        failed = job.work.escalation.gate if job.work.escalation else None
        return Attempt(job.work.attempts_made + 1, job.mirror.recipe(sha), sha, failed_gate=failed)
    current = replace(attempt, recipe=job.mirror.recipe(sha), recipe_sha=sha)
    if (sha, current.recipe.digest()) != (attempt.recipe_sha, attempt.recipe.digest()):
        job.note(lambda connection: attempts.note_recipe(connection, job.claim.task_id, current))
    return current


def _is_sound(job: Job) -> bool:
    """If not, it is set aside like one that another host has overtaken."""
    try:
        job.workspace().check_wiring()
    except Rewired as error:
        said = storable(
            f"Its Workspace on host {job.host.name} is kept but not used again, because {error} "
            "The Task goes on from what was last pushed or saved in a Checkpoint."
        )
        job.record(lambda c: comments.add(c, job.claim.task_id, said, once="rewired"))
        return False
    return True


def _goes_straight_on(job: Job) -> bool:
    """Whether a kept Workspace is all that it needs, so that the remote need not be asked."""
    work, mirror, workspace = job.work, job.mirror, job.workspace()
    if work.stage == Stage.GATES:
        return False
    if work.stage == Stage.HANDOFF:
        return work.policy.workers_turn and not work.brief.retried
    # Nothing can be merged into a Workspace that is in the middle of a rebase.
    if work.brief.refusal or operation_in(workspace):
        return True
    if work.step not in (Step.GATE, Step.REVISE):
        return False
    theirs = work.branch.head_sha if work.branch and work.branch.shared else None
    return not theirs or (mirror.has(theirs) and mirror.contains(workspace.head(), theirs))


def _bring_up_to_date(job: Job, remote: RemoteRefs, progress: Progress) -> bool:
    work, workspace, branch = job.work, progress.workspace, progress.branch
    half_done = progress.kept and operation_in(workspace)
    tips = () if half_done else _set_stack_base(job, remote, progress)
    if progress.kept:
        job.git_in(workspace).show_default_branch(remote)
    elif not _create(job, remote, progress):
        return False
    moved = work.branch is not None and work.branch.base_sha != progress.branch.base_sha
    if moved and not (tips or branch.shared or work.base_branch):
        progress.moved_default = remote.default_branch
    if not half_done:
        _catch_up(job, remote, progress, tips)
    _make_ready(job, progress, retry_install=work.attempt is None)
    return True


def _make_ready(job: Job, progress: Progress, *, retry_install: bool) -> None:
    workspace, recipe = progress.workspace, progress.attempt.recipe
    setup.enter(job, workspace, recipe)
    installed = None
    if job.work.stage == Stage.TURN or not progress.kept:  # a restack can leave it to the next turn
        installed = install(job, workspace, recipe, even_if_it_failed=retry_install)
    if not _may_be_the_workers_doing(job, progress):
        setup.refuse_if_confined(job, workspace, installed)
    result = setup.set_up(job, workspace, recipe)
    if result and result.exit_code and not _may_be_the_workers_doing(job, progress):
        raise EndsHere(setup.setup_failed(job, result))
    git, base = job.git_in(workspace), progress.branch.base_sha
    progress.decrypted = secrets = decrypted_secrets(git, base)
    job.add_secrets(secrets)
    workspace.mark_ready()
    # Only now, because a setup such as `git-crypt unlock` needs a clean tree.
    if progress.snapshot:
        progress.conflicts += tuple(snapshots.restore(git, workspace.head(), progress.snapshot))
        workspace.mark_stale(False)


def _may_be_the_workers_doing(job: Job, progress: Progress) -> bool:
    """Whether its work could be why the setup failed, so that only the Worker can mend that. The
    Gates still need the setup to pass."""
    failed, workspace = progress.attempt.failed_gate, progress.workspace
    if job.work.brief.refusal or (failed and failed.gate == SETUP):
        return True
    return progress.kept and bool(job.git_in(workspace).status())


def _fetch_base(job: Job, remote: RemoteRefs, progress: Progress) -> None:
    """A person may have merged a newer base into the branch."""
    branch = progress.branch
    name = branch.target if branch.target in remote.branches else remote.default_branch
    assert name
    job.mirror.fetch(job.lease, name, remote.branches[name])
    if not (branch.stands_on and job.mirror.has(branch.base_sha)):
        progress.branch = replace(branch, base_sha=remote.branches[name])


def _branch(job: Job, remote: RemoteRefs, attempt: Attempt) -> Branch:
    work = job.work
    branch = choose_branch(job, attempt.recipe.branch, names_for(job), remote)
    reviewed = work.policy.under_review
    if branch.head_sha:
        job.mirror.fetch(job.lease, branch.name, branch.head_sha)
    elif work.lands_on_id:
        raise GitFailed("the branch that has the Defect is no longer on the remote.")
    elif work.brief.recheck and work.branch:
        raise EndsHere(replace(branch_gone(work.branch.name), state=TaskState.BLOCKED))
    elif reviewed and work.branch and work.branch.head_sha:
        raise EndsHere(branch_gone(work.branch.name))
    return replace(branch, shared=branch.shared or reviewed or work.lands_on_id is not None)


def _set_stack_base(job: Job, remote: RemoteRefs, progress: Progress) -> Sequence[str]:
    """Sets the branch's base. Returns the commits that the branch must be made to hold."""
    work = job.work
    if work.stage != Stage.TURN and not _is_restacking(work):
        return ()
    found = find_stack_base(job, remote, progress.attempt.recipe, progress.branch.name)
    stacked = bool(work.lower_branches or progress.branch.stands_on)
    progress.branch = replace(
        progress.branch,
        base_sha=found.tips[0],
        target=found.target,
        stands_on={str(lower.task_id): lower.head_sha for lower in work.lower_branches},
    )
    asked = _is_restacking(work) or work.brief.cause in ("conflict", "clash")
    return found.tips if stacked or asked else ()


def _is_restacking(work: Assignment) -> bool:
    return (work.step, work.stage) == (Step.RESTACK, Stage.HANDOFF)


def _create(job: Job, remote: RemoteRefs, progress: Progress) -> bool:
    work, branch, checkpoint = job.work, progress.branch, recover(job)
    finished = checkpoint is not None and checkpoint.finished
    if work.stage == Stage.HANDOFF and not (finished or _is_restacking(work)):
        return False
    start = checkpoint.head_sha if checkpoint else branch.head_sha or branch.base_sha
    if checkpoint and checkpoint.tip_sha != start:
        progress.snapshot = checkpoint.tip_sha
    progress.restored = checkpoint is not None
    if job.preparation:
        progress.workspace.archive()  # first, so that only what is made here can be removed
        job.preparation.undo.append(partial(job.host.trash.take, progress.workspace.path))
    _start_afresh(job, remote, progress, start)
    return True


def _start_afresh(job: Job, remote: RemoteRefs, progress: Progress, sha: str) -> None:
    workspace = progress.workspace
    workspace.archive()
    workspace.create(job.lease, remote, progress.branch.name, sha)
    if progress.snapshot:
        workspace.mark_stale(True)


def _catch_up(job: Job, remote: RemoteRefs, progress: Progress, tips: Sequence[str]) -> None:
    """Merges in what others pushed to the branch, and then `tips`."""
    work, mirror, workspace, branch = job.work, job.mirror, progress.workspace, progress.branch
    theirs = branch.head_sha if branch.shared else None
    if work.branch is None and len(tips) <= 1:
        return
    before = head = workspace.head()
    if not all(mirror.contains(head, sha) for sha in filter(None, [theirs, *tips])):
        if theirs:
            # With nothing unpushed here, the remote is right even if its history was rewritten.
            subject = f"Merge what was pushed to {branch.name}"
            idle = head in branch.ours or not history.unpushed(mirror, [head])
            head = theirs if idle else merge.merge(mirror, head, [theirs], subject).sha
        subject = f"Merge {branch.target or remote.default_branch} into {branch.name}"
        known = built_on(job, remote, head, tips)
        head = merge.merge(mirror, head, tips, subject, replacing=known, squashed=squashed).sha
        _move(job, remote, progress, before, head)
    if pending := merge.unresolved(mirror, head):
        progress.conflicts += pending.conflicts
        # So that the Worker can take either side of a large file.
        for side in history.read(mirror, pending.sha).parents:
            transfer.download(mirror, job.lease, side)


def _move(job: Job, remote: RemoteRefs, progress: Progress, head: str, sha: str) -> None:
    git = job.git_in(progress.workspace)
    if progress.kept and not submodules.moved(job.mirror, head, sha):
        progress.conflicts += tuple(snapshots.move(git, job.lease, head, sha))
        if any(is_for_tools(it.path) for it in history.differences(job.mirror, head, sha)):
            progress.workspace.outdate_install()
        return
    if progress.kept:
        progress.snapshot = snapshots.of_files(git, head)
    _start_afresh(job, remote, progress, sha)
