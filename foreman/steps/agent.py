"""Asking an agent for one answer, with its transcript, its cost and its Account's health."""

from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from uuid import uuid4

from sqlalchemy import Connection

from foreman.fleet import account_health
from foreman.git.workspace.workspace import Workspace
from foreman.model import ending as endings
from foreman.model.ending import Ending
from foreman.model.fleet.account import Account, SourceKind
from foreman.model.turn import Failure, TurnResult
from foreman.queue.record import attempts, turns
from foreman.sandbox.files import Files
from foreman.sandbox.gateways import credential_variables, with_gateway
from foreman.sandbox.sandbox import Site
from foreman.sandbox.turns import confine_turn
from foreman.steps.job import EndsHere, Job
from foreman.steps.meter import Meter
from foreman.steps.sandbox import site_of
from foreman.steps.spans import traced_turn
from foreman.steps.transcript import TranscriptWriter
from foreman.steps.workspace.default_branch import require_chosen_account
from foreman.text import clip, one_line
from foreman.untrusted import scratch_directory
from foreman.vendors.protocol import TurnRequest
from foreman.vendors.runner import run_turn


def request_for(job: Job, prompt: str, where: Workspace | Path) -> TurnRequest:
    """For a Completion Report from a fresh session. `replace` asks for anything else."""
    work, account = job.work, job.work.account
    assert account, "the tick gives every turn an Account"
    workspace, cwd = (where, where.tree) if isinstance(where, Workspace) else (None, where)
    require_chosen_account(job)
    account = replace(account, model=work.choices.model(work.role, account))
    account = with_gateway(account, job.host.environ)
    by_key = account.source_kind == SourceKind.KEY_ENV
    key = job.host.environ.get(account.source, "").strip() if by_key else None
    return TurnRequest(
        prompt=prompt,
        cwd=cwd,
        account=account,
        env=_environment(job, account, workspace),
        key=key,
        secrets=tuple(job.secrets),
        limits=work.limits,
        confine=confine_turn(job.sandbox, _site(job, where), account, key),
        about={
            "FOREMAN_TASK": job.task,
            "FOREMAN_TASK_KEY": work.key,
            "FOREMAN_TURN": work.step,
            "FOREMAN_ACCOUNT": account.name,
            "FOREMAN_HOST": job.host.name,
            "FOREMAN_MODEL": account.model or "",
        },
    )


def _environment(job: Job, account: Account, workspace: Workspace | None) -> dict[str, str]:
    """A recipe's variables are for its app. None may change who pays for the turn."""
    given, host = job.environment(workspace), job.inherited()
    theirs = credential_variables(account, host, job.variables)
    return host | {name: value for name, value in given.items() if name not in theirs}


def _site(job: Job, where: Workspace | Path) -> Site:
    if isinstance(where, Workspace):
        return site_of(where)
    private = job.cleanup.enter_context(scratch_directory("opsee-home-"))
    return Site(private, Files(writable=[where]))


def ask(
    job: Job,
    request: TurnRequest,
    on_end: Callable[[Connection, TurnResult], object],
    *,
    own_session: bool = False,
) -> TurnResult:
    """Runs the turn. `on_end` commits with its cost, so that no answer is paid for and lost.

    With `own_session` it is the attempt's Worker, whose session the next turn may resume.
    """
    turn_id, claim, account = uuid4(), job.claim, request.account
    resumed = request.resume.id if request.resume else None
    meter = Meter(job, account, turn_id)

    def begin(connection: Connection) -> None:
        if refusal := meter.admit(connection):
            raise EndsHere(endings.over_budget(refusal))
        turns.begin(
            connection,
            claim,
            turn_id,
            resumed,
            meter.held_usd,
            own_session=own_session,
            role=job.work.role,
            escalated=job.work.escalation is not None,
        )

    job.record(begin)
    request = replace(request, max_usd=meter.held_usd)
    with TranscriptWriter(job, turn_id, own_session=own_session) as log, meter:
        result = traced_turn(job, request, lambda it: run_turn(it, job.lease, log, meter.read))
    job.host.on_turn_end()

    def finish(connection: Connection) -> None:
        turns.finish(connection, claim, turn_id, result, own_session=own_session)
        job.event(
            connection,
            "spend",
            step=request.about["FOREMAN_TURN"],
            role=job.work.role,
            attempt=attempts.open_number(connection, claim.task_id),
            account=account.name,
            vendor=account.vendor,
            model=result.model,
            session=result.session_id,
            **asdict(result.usage),
        )
        for tool, what in dict.fromkeys(result.denials):
            said = clip(one_line(what), 300)
            job.event(connection, "denial", account=account.name, tool=tool, what=said)
        account_health.note_turn(
            connection, claim, account, job.host.id, result.failure, result.utilisation
        )
        account_health.note_unreported(connection, account, result.unreported)
        on_end(connection, result)

    job.record(finish)
    return result


def after_failure(job: Job, failure: Failure) -> Ending:
    """Failover, a retry after a backoff, or a person, according to whose fault it was."""
    return endings.after_failed_turn(
        failure,
        job.work.step,
        retries_spent=job.work.retries_spent,
        retry_cap=job.host.settings.attempt_retries,
        backoff_seconds=job.host.settings.retry_backoff_seconds,
    )
