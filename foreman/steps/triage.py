"""Triage: a short turn that drafts the Verification, and any criteria, that a Task lacks."""

from dataclasses import replace

from sqlalchemy import Connection

from foreman.git.remote_refs import RemoteRefs
from foreman.git.workspace.workspace import Workspace
from foreman.model import ending as endings
from foreman.model.dispatch import Stage, Step
from foreman.model.ending import Ending, Successor
from foreman.model.outcome import Outcome
from foreman.model.turn import TurnResult
from foreman.prompts import compose
from foreman.steps.agent import after_failure, ask, request_for
from foreman.steps.change import pull_request
from foreman.steps.change.refresh_issue import refresh_issue
from foreman.steps.job import Job
from foreman.steps.workspace.base import preview_stack_base
from foreman.steps.workspace.checkout import clean_checkout
from foreman.steps.workspace.default_branch import heed_default_branch
from foreman.steps.workspace.setup import narrow_network
from foreman.text import clip
from foreman.tracker import context, drafts
from foreman.vendors.command import UNREPORTED

MAX_AGENTIC_TURNS = 20

_DRAFTED = Ending(Outcome.TRIAGED, successor=Successor(Step.IMPLEMENT, Stage.TURN))


def triage(job: Job) -> Ending:
    work = job.work
    if work.drafted_verification or work.contract.verification or work.own_gates:
        return _DRAFTED
    pull_request.check_access(job)
    refresh_issue(job)
    remote = job.mirror.list_remote(job.lease, "")
    checkout = _checkout(job, remote)
    known = job.read(lambda connection: context.read(connection, job.claim))
    prompt = compose.for_triage(job.mirror, remote.default_sha, work, known)
    request = request_for(job, prompt, checkout)
    most = min(work.limits.max_turns or MAX_AGENTIC_TURNS, MAX_AGENTIC_TURNS)

    def keep(connection: Connection, result: TurnResult) -> None:
        ending, report = _ending(job, result), result.answer or {}
        if ending == _DRAFTED and report["summary"] != UNREPORTED:
            drafts.keep(connection, job.claim.task_id, work.contract, report["summary"].strip())
        job.event(
            connection,
            "attempt",
            attempt=None,
            step=Step.TRIAGE,
            outcome=Outcome.COMPLETED if ending == _DRAFTED else ending.outcome,
            summary=f"triage: {ending.reason or clip(report['summary'], 2000)}",
            report=result.answer,
        )

    limited = replace(request, limits=replace(work.limits, max_turns=most))
    return _ending(job, ask(job, limited, keep))


def _checkout(job: Job, remote: RemoteRefs) -> Workspace:
    """Not the Task's own Workspace, so that nothing done here is ever handed off."""
    mirror = job.mirror
    job.work = replace(job.work, repository_reached=True)
    mirror.fetch(job.lease, remote.default_branch, remote.default_sha)
    # What would stop the Worker's turn must not cost this one either.
    heed_default_branch(job, remote)
    narrow_network(job, mirror.recipe(remote.default_sha))
    return clean_checkout(job, remote, preview_stack_base(job, remote), "triage")


def _ending(job: Job, result: TurnResult) -> Ending:
    if result.failure:
        return after_failure(job, result.failure)
    report = result.answer or {}
    refusal = endings.after_report(report["outcome"], report["summary"], report["blockers"])
    if refusal is None and report["summary"].strip():
        return _DRAFTED
    why = refusal.reason if refusal else "the draft was empty."
    return endings.blocked(
        Outcome.UNTRIAGED, f"it has no Verification section, and Triage drafted none: {why}"
    )
