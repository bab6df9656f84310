"""A throwaway Workspace at one commit, for work that must not touch the Task's own."""

from foreman.attempt import teardowns
from foreman.attempt.job import Job
from foreman.git.mirror import Remote
from foreman.git.workspace import Workspace


def clean_checkout(
    job: Job, remote: Remote, sha: str, purpose: str, branch: str | None = None
) -> Workspace:
    """`sha` and the default branch are in the mirror already. It goes when the Dispatch ends."""
    # A teardown may need what is about to be removed.
    job.leave_workspace()
    teardowns.settle_abandoned(job.site)
    workspace = job.workspace(purpose)
    workspace.remove()
    job.cleanup.callback(workspace.remove)
    workspace.create(job.lease, remote, branch or workspace.path.name, sha)
    return workspace
