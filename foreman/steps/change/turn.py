"""The Worker's turn: the one stage that holds a Slot."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from sqlalchemy import Connection

from foreman.model import ending as endings
from foreman.model.dispatch import Stage, Step
from foreman.model.ending import Ending
from foreman.model.fleet.account import Account
from foreman.model.outcome import Outcome
from foreman.model.turn import ACCOUNT_FAILURES, FailureKind, TurnResult, VendorSession
from foreman.prompts import compose, facts
from foreman.queue import leases, steering
from foreman.queue.record import attempts, checkpoints
from foreman.queue.steering import Guidance
from foreman.rendering import render
from foreman.steps.agent import after_failure, ask, request_for
from foreman.steps.job import Job
from foreman.steps.progress import Progress
from foreman.steps.sandbox import site_of
from foreman.steps.workspace.checkpoint import Checkpointer
from foreman.tracker import context

# After one of these, the agent has not acted on its prompt.
_UNHEARD = {
    *ACCOUNT_FAILURES,
    FailureKind.LAUNCH_FAILED,
    FailureKind.SESSION_LOST,
    FailureKind.VENDOR_UNAVAILABLE,
}


def take_turn(job: Job, progress: Progress, prompt: str | None = None) -> Ending | None:
    """None when the Worker reported done. By then the Slot has been given back.

    `prompt` takes the place of all that the Worker is told, except for steering.
    """
    attempt, account = progress.attempt, job.work.account
    assert account, "the tick gives every turn an Account"
    in_place = progress.kept and (attempt.host_id, attempt.account_id) == (job.host.id, account.id)
    session = attempt.session if in_place else None
    job.sandbox.prepare(site_of(progress.workspace))  # perhaps while there is no Slot yet
    job.record(lambda connection: _open(connection, job, progress, account, session))
    checkpointer, going_on = Checkpointer(job, progress), False
    if progress.kept and job.work.attempt and job.work.attempt.was_interrupted:
        checkpointer.take()  # or what that turn left unsaved would add to this one's
    try:
        with checkpointer.periodically():
            ending = _run(job, progress, session, prompt)
            if session and ending and ending.outcome == Outcome.SESSION_LOST:
                ending = _run(job, progress, None, prompt)
        going_on = ending is None
    finally:
        if not going_on and job.lease.held:
            checkpointer.take()
    return ending


def _open(
    connection: Connection,
    job: Job,
    progress: Progress,
    account: Account,
    session: VendorSession | None,
) -> None:
    """A resumed session and a follow-up belong to the open attempt. Anything else is the next."""
    work = job.work
    goes_on = session or work.brief.continued or work.brief.refusal
    starts_over = work.step == Step.IMPLEMENT and not goes_on
    if starts_over or work.attempt is None:
        number = work.attempts_made + 1
        progress.attempt = replace(
            progress.attempt, number=number, host_id=job.host.id, account_id=account.id
        )
        attempts.open_next(connection, job.claim, progress.attempt)
        if work.escalation and (failed := work.escalation.gate):  # it stands until it is fixed
            attempts.change_open(connection, job.claim.task_id, failed_gate=asdict(failed))
    if session and work.attempt and work.attempt.was_interrupted:
        steering.acknowledge(connection, job.claim.task_id)  # it is in the session already
    checkpoints.outdate(connection, job.claim.task_id)
    job.event(
        connection,
        "dispatch",
        dispatch=job.claim.dispatch_id,
        step=Step.REVISE if work.step == Step.REVISE else _step(job),
        attempt=progress.attempt.number,
        account=account.name,
        vendor=account.vendor,
        host=job.host.name,
        workspace=str(progress.workspace.tree),
        branch=progress.branch.name,
        base_sha=progress.branch.base_sha,
        recipe_sha=progress.attempt.recipe_sha,
        resumed=session is not None,
        from_checkpoint=progress.restored,
    )


def _run(
    job: Job, progress: Progress, session: VendorSession | None, given: str | None
) -> Ending | None:
    claim = job.claim
    guidance = job.read(lambda connection: steering.unreceived(connection, claim.task_id))
    refused = job.work.brief.refusal is not None
    if given is None or refused:
        prompt = _prompt(job, progress, guidance, resumed=session is not None)
    else:
        prompt = f"{given}\n{render('guidance', guidance=guidance)}"
    if guidance:
        job.record(lambda connection: steering.send(connection, claim, guidance))
    ending: Ending | None = None
    earlier = progress.attempt.summary

    def conclude(connection: Connection, result: TurnResult) -> None:
        nonlocal ending
        if guidance and not (result.failure and result.failure.kind in _UNHEARD):
            steering.acknowledge(connection, claim.task_id)
        if result.answer:
            context.remember(connection, claim, progress.attempt.number, result.answer)
            summary = result.answer["summary"]
            if refused:
                summary = attempts.add_to_summary(connection, claim.task_id, result.answer, earlier)
            progress.attempt = replace(progress.attempt, summary=summary)
        ending = _ending(job, result)
        if ending is None and steering.is_waiting(connection, claim.task_id):
            ending = endings.steered()
        if ending is None:
            leases.advance(connection, claim, Stage.HANDOFF)

    request = request_for(job, prompt, progress.workspace)
    about = {**request.about, "FOREMAN_TURN": _step(job)}
    ask(job, replace(request, about=about, resume=session), conclude, own_session=True)
    if ending is None:
        job.host.ask_for_tick()
        job.host.let_turns_start()
    return ending


def _step(job: Job) -> Step:
    """To an agent, a refused Hand-off or a finding is one more check to fix."""
    work = job.work
    return Step.GATE if work.brief.refusal or work.step == Step.REVISE else work.step


def _ending(job: Job, result: TurnResult) -> Ending | None:
    if result.failure:
        return after_failure(job, result.failure)
    report = result.answer or {}
    return endings.after_report(report["outcome"], report["summary"], report["blockers"])


def _prompt(job: Job, progress: Progress, guidance: Sequence[Guidance], *, resumed: bool) -> str:
    start = compose.Start(
        progress.branch,
        progress.attempt,
        progress.kept,
        resumed,
        progress.restored,
        progress.moved_default,
        progress.conflicts,
    )
    sha = progress.attempt.recipe_sha
    if not job.mirror.has(sha):  # another host ran the Gates, on a newer default branch
        sha = job.mirror.update(job.lease).default_sha
    known = job.read(lambda connection: facts.for_worker(connection, job.work, guidance))
    return compose.for_worker(job.mirror, sha, job.work, known, start)
