"""The feature branch: opening it, merging into it, and proposing it."""

from dataclasses import replace

from sqlalchemy import Connection

from foreman.features import preconditions, scope
from foreman.features.results import Failed, Merged, Opened, Published, Result
from foreman.features.state import PR_BODY, FeatureHalt
from foreman.features.steps import proposal
from foreman.features.steps.order import BranchLost, OrderContext
from foreman.git import merge as combining
from foreman.git.errors import BranchMoved
from foreman.git.remote_refs import RemoteRefs
from foreman.model.dispatch import Branch
from foreman.model.recipe.naming import names_of, pull_request_title
from foreman.queue.record import branches
from foreman.steps import code_host
from foreman.steps.job import Job
from foreman.steps.workspace.branch_names import choose_branch
from foreman.steps.workspace.commits import sign_and_format
from foreman.text import clip


def open_branch(context: OrderContext) -> Result:
    job, feature = context.job, context.feature
    # Before any turn is spent.
    if problem := code_host.access_problem(job.host, job.mirror, job.lease):
        return FeatureHalt(cause="failed", reason=f"On host {job.host.name}, {problem}")
    remote = context.list_remote()
    base = feature.base_ref or remote.default_branch
    if base not in remote.branches:
        return FeatureHalt(cause="failed", reason=f'The base branch "{base}" is not on the remote.')
    head = base_commit = context.fetch(remote, base, remote.branches[base])
    parent = (feature.continuation or {}).get("parent")
    if parent and parent["commit"] and not parent.get("merged"):
        head = parent["commit"]
        context.fetch(remote, parent["branch"], head)
        base_commit = job.mirror.fork_point(base_commit, head)
    template = job.mirror.recipe(remote.default_sha).branch or "feature-{key}"
    target = None if base == remote.default_branch else base
    branch = choose_branch(job, template, names_of(job.task, feature.name, feature.name), remote)
    branch = replace(branch, base_sha=base_commit, target=target)
    job.record(
        lambda c: branches.note_workspace(c, job.work, job.host.id, branch, remote.default_branch)
    )
    _push(job, branch, head)
    return Opened(base, base_commit, branch.name, head)


def merge(context: OrderContext) -> Result:
    job, feature, reviewed = context.job, context.feature, context.order.head
    assert job.work.branch, "the branch is opened first"
    assert feature.head
    assert reviewed
    remote, name = context.list_remote(), context.order.subject
    tip = context.fetch(remote, feature.branch, feature.head)
    context.fetch(remote, feature.slices[name].branch, reviewed)
    if tip != feature.head and tip in job.work.branch.ours and job.mirror.contains(tip, reviewed):
        job.record(lambda connection: branches.confirm_push(connection, job.claim, tip))
        return Merged(tip)  # by a host that died before it could say so
    _require_unmoved(context, remote)
    merged = combining.merge(job.mirror, feature.head, [reviewed], f"Merge slice {name}")
    if merged.conflicts:
        files = ", ".join(merged.conflicts)
        return Failed(f"It conflicts with the slices merged before it, in {files}.")
    # Its own diff was checked. Its history could still undo a slice that was merged meanwhile.
    touched = context.changed_files(feature.head, merged.sha)
    if strays := scope.strays(feature, feature.slices[name], touched):
        return Failed(
            f"Merging it would change {clip(', '.join(strays), 2000)}, outside its paths."
        )
    recipe = job.mirror.recipe(remote.default_sha)
    sha = sign_and_format(job, recipe, merged.sha, [feature.head, reviewed])
    _push(job, job.work.branch, sha)
    return Merged(sha)


def publish(context: OrderContext) -> Result:
    job, feature = context.job, context.feature
    assert feature.branch, "the branch is opened first"
    assert feature.base_ref
    assert feature.head
    # Again, since the order may have waited long for a host.
    if reasons := preconditions.unmet(feature):
        return Failed(f"No pull request was opened: {'; '.join(reasons)}.")
    remote = context.list_remote()
    _require_unmoved(context, remote)
    template = job.mirror.recipe(remote.default_sha).pull_request_title or "{title}"
    built = scope.of(feature)
    title = pull_request_title(template, names_of(job.task, feature.name, built.title))
    body, draft = feature.files[PR_BODY], feature.pr_mode == "draft" or bool(built.lacking)
    pull = code_host.propose_branch(job, feature.branch, feature.base_ref, title, body, draft=draft)
    if pull and not preconditions.is_canonical(pull.url, pull.number):
        reason = f"The code host gave {pull.url} as the address of pull request {pull.number}."
        return FeatureHalt(cause="failed", reason=reason)
    proposal.record_checks(context, remote)
    if not (pull and (location := code_host.location_of(job))):
        return Published(job.task)
    return Published(job.task, pull.url, pull.number, location.path, pull.draft)


def _require_unmoved(context: OrderContext, remote: RemoteRefs) -> None:
    branch, head = context.feature.branch, context.feature.head
    if (tip := remote.branches.get(branch or "")) != head:
        found = f"someone moved it to {tip}" if tip else "it is gone"
        raise BranchLost(f'The branch "{branch}" should be at {head}, and {found}.')


def _push(job: Job, branch: Branch, sha: str) -> None:
    def intend(connection: Connection, expected: str | None) -> None:
        branches.intend_push(connection, job.claim, expected, sha)

    try:
        job.mirror.publish(
            job.lease, branch.name, sha, branch.ours, lambda at: job.record(lambda c: intend(c, at))
        )
    except BranchMoved as moved:
        raise BranchLost(str(moved)) from None
    job.record(lambda connection: branches.confirm_push(connection, job.claim, sha))
