"""A throwaway Workspace at one commit, for work that must not touch the Task's own."""

from foreman.git.remote_refs import RemoteRefs
from foreman.git.workspace.workspace import Workspace
from foreman.steps.job import Job
from foreman.steps.workspace import teardown


def clean_checkout(
    job: Job, remote: RemoteRefs, sha: str, purpose: str, branch: str | None = None
) -> Workspace:
    """`sha` and the default branch are in the mirror already. It goes when the Dispatch ends."""
    # A teardown may need what is about to be removed.
    job.leave_workspace()
    teardown.settle_abandoned(job.host)
    workspace = job.workspace(purpose)
    job.host.trash.take(workspace.path)
    job.cleanup.callback(job.host.trash.take, workspace.path)
    workspace.create(job.lease, remote, branch or workspace.path.name, sha)
    return workspace
