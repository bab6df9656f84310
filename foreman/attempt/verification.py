"""Whether a change that passed its Gates goes to the Verifier, and how a round ends a Dispatch."""

from sqlalchemy import Connection

from foreman.attempt.job import Job
from foreman.attempt.progress import Progress
from foreman.model import rounds
from foreman.model.dispatches import Assignment, Stage, Step
from foreman.model.endings import Ending, Successor
from foreman.model.hosts import BROWSER
from foreman.model.verdicts import Finding, RoundStatus
from foreman.store import admission, fixes, verdicts

_INSISTS = 'the Run Recipe says verify: browser, but has no "start" command for the app.'


def journey_of(work: Assignment) -> str:
    return work.contract.verification or work.drafted_verification or ""


def after_gates(job: Job, progress: Progress) -> Ending:
    attempt, sha = progress.attempt, progress.branch.head_sha
    assert sha, "the Gates follow a confirmed push"
    # The fix for a Defect would be pushed to the branch.
    hands_off = "a person has taken the branch over" if job.work.taken_over else None
    if reason := hands_off or rounds.why_skipped(attempt.recipe, journey_of(job.work)):
        finding = Finding(RoundStatus.SKIPPED, reason)
    elif attempt.recipe.start:
        verify = Successor(Step.VERIFY, Stage.TURN, needs=job.work.needs | {BROWSER}, brief={})
        return Ending("gates_passed", successor=verify)
    else:
        finding = Finding(RoundStatus.NO_VERDICT, _INSISTS)

    def record_once(connection: Connection) -> None:
        last = verdicts.latest(connection, [job.claim.task_id]).get(job.claim.task_id)
        if not last or (last.sha, last.summary) != (sha, finding.summary):
            verdicts.record(connection, job.claim, attempt.number, sha, finding)

    job.record(record_once)
    return after_round(job)


def after_round(job: Job) -> Ending:
    """The ending that follows from the round which was last recorded."""
    task_id, run_id = job.claim.task_id, job.claim.run_id
    kept = job.read(lambda c: verdicts.latest(c, [task_id]))[task_id]

    def move_on(connection: Connection, ending: Ending) -> None:
        if ending.outcome == rounds.AWAITS_FIXES:
            admission.admit(connection, run_id)
        fixes.verify_fixed_tasks(connection, run_id)

    if kept.awaits_fixes or job.work.lands_on_id:
        job.on_settled.append(move_on)
    return rounds.ending_of(kept)
