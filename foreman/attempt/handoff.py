"""The Hand-off: the Worker's commits, and whatever it left uncommitted, pushed to its branch."""

from dataclasses import replace

from foreman.attempt.job import Job
from foreman.attempt.prepare import Progress
from foreman.git.submodules import refuse_stranded_work
from foreman.model import endings
from foreman.model.endings import Ending
from foreman.model.text import clip, one_line, printable
from foreman.store import branches


def hand_off(job: Job, progress: Progress) -> Ending | None:
    """None once the branch is on the remote."""
    mirror, branch, attempt = progress.workspace.mirror, progress.branch, progress.attempt
    subject = f"{job.task}: {one_line(job.work.title)}"
    sha = progress.workspace.collect(f"{subject}\n\n{clip(printable(attempt.summary), 2000)}\n")
    if not mirror.adds_to(branch.base_sha, sha):
        reason = "the Worker reported done but changed nothing, so there is nothing to hand off."
        return endings.blocked("handoff_incomplete", reason)
    if attempt.failed_gate and attempt.failed_gate.sha == sha:
        reason = f"{attempt.failed_gate.describe()}, and the turn to fix it changed nothing."
        return endings.blocked("handoff_incomplete", reason)
    mirror.refuse_lfs(sha)
    refuse_stranded_work(mirror, progress.workspace.tree, branch.base_sha, sha)

    def intend(expected: str | None) -> None:
        job.record(lambda connection: branches.intend_push(connection, job.claim, expected, sha))

    mirror.publish(job.lease, branch.name, sha, branch.ours, intend)
    job.record(lambda connection: branches.confirm_push(connection, job.claim, sha))
    progress.branch = replace(branch, head_sha=sha)
    return None
