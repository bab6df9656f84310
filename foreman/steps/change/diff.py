"""Keeping a pushed change for its Task's page."""

from foreman.checks import diffs as kept
from foreman.git import diffs
from foreman.model.secrets.redaction import redact
from foreman.steps.job import Job
from foreman.steps.progress import Progress
from foreman.text import storable


def keep_diff(job: Job, progress: Progress) -> None:
    sha = progress.branch.head_sha
    assert sha, "it follows a confirmed push"
    start = job.mirror.fork_point(progress.branch.base_sha, sha)
    patch, whole = diffs.patch(job.mirror, start, sha, kept.MOST_BYTES)
    # The last line of a part could end in half of a secret, which would not be recognised.
    patch = patch if whole else patch[: patch.rfind("\n") + 1]
    diff = kept.Diff(sha, storable(redact(patch, job.secrets)), whole)
    job.record(lambda connection: kept.record(connection, job.work.owner_id, diff))
