"""The turn: the one stage that holds a Slot."""

from dataclasses import asdict, replace
from uuid import uuid4

from sqlalchemy import Connection

from foreman.attempt.job import Job
from foreman.attempt.prepare import Progress
from foreman.attempt.transcript import Transcript
from foreman.model import endings
from foreman.model.accounts import Account, SourceKind
from foreman.model.dispatches import Stage, Step
from foreman.model.endings import Ending
from foreman.model.turns import FailureKind, Session, TurnResult
from foreman.rendering import render
from foreman.store import account_health, attempts, leases, turns
from foreman.vendors.protocol import TurnRequest
from foreman.vendors.runner import run_turn


def take_turn(job: Job, progress: Progress) -> Ending | None:
    """None when the Worker reported done. By then the Slot has been given back."""
    attempt, account = progress.attempt, job.work.account
    assert account, "the tick gives every turn an Account"
    in_place = progress.kept and (attempt.host_id, attempt.account_id) == (job.site.id, account.id)
    session = attempt.session if in_place else None
    job.record(lambda connection: _open(connection, job, progress, account, session))
    result = _run(job, progress, account, session)
    if session and result.failure and result.failure.kind == FailureKind.SESSION_LOST:
        result = _run(job, progress, account, None)
    if ending := _ending(job, result):
        return ending
    progress.attempt = replace(progress.attempt, summary=(result.answer or {})["summary"])
    job.site.ask_for_tick()
    return None


def _ending(job: Job, result: TurnResult) -> Ending | None:
    if result.failure:
        return endings.after_failed_turn(
            result.failure,
            job.work.step,
            retries_spent=job.work.retries_spent,
            retry_cap=job.site.settings.attempt_retries,
            backoff_seconds=job.site.settings.retry_backoff_seconds,
        )
    report = result.answer or {}
    return endings.after_report(report["outcome"], report["summary"], report["blockers"])


def _open(
    connection: Connection, job: Job, progress: Progress, account: Account, session: Session | None
) -> None:
    """A resumed session and a Gate's fix belong to the open attempt. Anything else is the next."""
    work = job.work
    if work.step == Step.IMPLEMENT and session is None:
        number = work.attempts_made + 1
        progress.attempt = replace(
            progress.attempt, number=number, host_id=job.site.id, account_id=account.id
        )
        attempts.open_next(connection, job.claim, progress.attempt)
    job.event(
        connection,
        "dispatch",
        dispatch=job.claim.dispatch_id,
        step=work.step,
        attempt=progress.attempt.number,
        account=account.name,
        vendor=account.vendor,
        host=job.site.name,
        workspace=str(progress.workspace.tree),
        branch=progress.branch.name,
        base_sha=progress.branch.base_sha,
        recipe_sha=progress.attempt.recipe_sha,
        resumed=session is not None,
    )


def _run(job: Job, progress: Progress, account: Account, session: Session | None) -> TurnResult:
    turn_id, claim = uuid4(), job.claim
    request = _request(job, progress, account, session)
    job.record(lambda c: turns.begin(c, claim, turn_id, session.id if session else None))
    with Transcript(job, turn_id) as transcript:
        result = run_turn(request, job.lease, transcript)

    def finish(connection: Connection) -> None:
        turns.finish(connection, claim, turn_id, result)
        job.event(
            connection,
            "spend",
            step=job.work.step,
            attempt=progress.attempt.number,
            account=account.name,
            vendor=account.vendor,
            model=result.model,
            session=result.session_id,
            **asdict(result.usage),
        )
        account_health.note_turn(connection, claim, account, job.site.id, result.failure)
        if _ending(job, result) is None:
            leases.advance(connection, claim, Stage.HANDOFF)

    job.record(finish)
    return result


def _request(
    job: Job, progress: Progress, account: Account, session: Session | None
) -> TurnRequest:
    work = job.work
    prompt = render(
        "turn",
        work=work,
        task=job.task,
        branch=progress.branch,
        attempt=progress.attempt,
        failed_gate=progress.attempt.failed_gate if work.step == Step.GATE else None,
        moved_default=progress.moved_default,
        resumed=session is not None,
        inherited=progress.kept or progress.branch.head_sha is not None,
    )
    by_key = account.source_kind == SourceKind.KEY_ENV
    return TurnRequest(
        prompt=prompt,
        cwd=progress.workspace.tree,
        account=account,
        env=job.environment(progress.workspace),
        key=job.site.environ.get(account.source, "").strip() if by_key else None,
        secrets=job.secrets,
        limits=work.limits,
        resume=session,
        git_dirs=progress.workspace.git_dirs,
        about={
            "FOREMAN_TASK": job.task,
            "FOREMAN_TASK_KEY": work.key,
            "FOREMAN_TURN": work.step,
            "FOREMAN_ACCOUNT": account.name,
            "FOREMAN_HOST": job.site.name,
        },
    )
