"""A change to a Task's branch: the turn, the Hand-off, the pull request and the checks."""

from foreman.model import ending as endings
from foreman.model.dispatch import Stage, Step
from foreman.model.ending import Ending
from foreman.pull_requests.repair_causes import Cause
from foreman.steps.change import pull_request, verification
from foreman.steps.change.diff import keep_diff
from foreman.steps.change.evidence import gather_evidence
from foreman.steps.change.gates import run_gates
from foreman.steps.change.push import hand_off
from foreman.steps.change.question import answer_question
from foreman.steps.change.refresh_issue import refresh_issue
from foreman.steps.change.turn import take_turn
from foreman.steps.job import Job
from foreman.steps.workspace.checkpoint import Checkpointer
from foreman.steps.workspace.prepare import prepare


def make_change(job: Job) -> Ending:
    pull_request.check_access(job)
    if job.work.brief.cause == Cause.QUESTION:
        job.await_slot()
        return answer_question(job)
    progress = prepare(job)
    job.await_slot()
    pull_request.take_back_ready(job)
    if progress is None:
        return endings.work_elsewhere()
    if progress.conflicts and not job.work.policy.workers_turn:
        Checkpointer(job, progress).take()
        return endings.conflicted(progress.conflicts, job.work.brief)
    if (job.work.step, job.work.stage) == (Step.IMPLEMENT, Stage.TURN):
        refresh_issue(job)
    if job.work.stage == Stage.TURN and (ending := take_turn(job, progress)):
        return ending
    if job.work.stage != Stage.GATES and (ending := hand_off(job, progress)):
        return ending
    pull_request.publish(job)
    keep_diff(job, progress)
    failed = run_gates(job, progress) or gather_evidence(job, progress)
    ending = failed or verification.after_gates(job, progress)
    pull_request.publish(job, ending)
    return ending
