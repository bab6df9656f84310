"""One Dispatch, from its first unfinished stage to its settlement."""

from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

import structlog
from sqlalchemy import Connection

from foreman.errors import BadInput, Interrupted, LeaseLost
from foreman.fleet.host_faults import mark_unreachable
from foreman.git.errors import GitFailed, PushRejected, RemoteFailed
from foreman.git.prompt_files import BadPromptFile
from foreman.guard.running import GuardLost
from foreman.model import ending as endings
from foreman.model.dispatch import Assignment
from foreman.model.ending import Ending
from foreman.model.outcome import Outcome
from foreman.model.secrets.redaction import redact
from foreman.pull_requests.repair_causes import Cause
from foreman.queue import lifecycle
from foreman.steps import code_host, full_disk, host_faults
from foreman.steps.change import escalate, pull_request
from foreman.steps.host_context import HostContext
from foreman.steps.job import EndsHere, Job
from foreman.steps.preparation import Outdated
from foreman.steps.spans import dispatch_span
from foreman.steps.workspace import host_files
from foreman.text import clip, storable
from foreman.worker.steps import STEPS

log = structlog.get_logger()


class NotClaimed(Exception):
    """A step that began before its claim has ended without it, and has recorded nothing."""

    def __init__(self, reason: str | None, *, may_repeat: bool = False) -> None:
        super().__init__(reason)
        self.may_repeat = may_repeat


def logging_for(work: Assignment, host: HostContext) -> AbstractContextManager[None]:
    facts = {"task": work.identifier, "dispatch": work.claim.dispatch_id, "host": host.name}
    return structlog.contextvars.bound_contextvars(**facts)


def carry_out(job: Job) -> None:
    """Raises `NotClaimed`."""
    try:
        with dispatch_span(job) as span:
            ending = _unless_the_disk_was_full(job, _ending_of(job))
            span.facts["outcome"] = ending.outcome
        if job.preparation:
            raise NotClaimed(ending.reason and redact(ending.reason, job.secrets))
        ending = _naming_the_clash(job, ending)
        if ending.reason:
            ending = replace(ending, reason=storable(redact(ending.reason, job.secrets)))
        job.record(partial(_settle, job, ending))
    except Outdated:
        raise NotClaimed("the remote or the host's files have changed", may_repeat=True) from None
    except LeaseLost as error:
        if job.preparation:
            raise NotClaimed(str(error), may_repeat=True) from None
        log.warning("dispatch.lost", reason=str(error))
    else:
        log.info("dispatch.ended", outcome=ending.outcome, reason=ending.reason)
        job.host.ask_for_tick()


def _settle(job: Job, ending: Ending, connection: Connection) -> None:
    ending = host_faults.moved(connection, job, ending)
    ending = escalate.escalated(connection, job.work, ending)
    ending = lifecycle.settle(connection, job.claim.dispatch_id, ending)
    escalate.announce(connection, job.work, ending)
    for write in job.on_settled:
        write(connection, ending)


def _naming_the_clash(job: Job, ending: Ending) -> Ending:
    """A repair that fails leaves its Task blocked, with only this reason to show."""
    if job.work.brief.cause != Cause.CLASH or ending.successor or not ending.reason:
        return ending
    return replace(ending, reason=f"in repairing {job.work.clash}, {ending.reason}")


def _unless_the_disk_was_full(job: Job, ending: Ending) -> Ending:
    try:
        if full_disk.may_explain(ending):
            job.check_disk(ending.reason or "", ending.outcome)
    except EndsHere as wait:
        return wait.ending
    return ending


def _ending_of(job: Job) -> Ending:
    try:
        with job.cleanup:
            job.add_secrets(host_files.secrets_for(job.host, job.work.repository_url))
            pull_request.authorise_git(job)
            return STEPS[job.work.kind, job.work.step](job)
    except EndsHere as early:
        return early.ending
    except (LeaseLost, Outdated):
        raise
    except GuardLost as error:
        return endings.crashed(str(error), crashes=job.work.crashes)
    except Interrupted as error:
        return endings.interrupted(str(error))
    except RemoteFailed as error:
        if job.preparation:
            return endings.interrupted(str(error))
        said = storable(redact(str(error), job.secrets))
        others_may = job.record(lambda connection: mark_unreachable(connection, job.claim, said))
        # A remote that has never answered is more likely mistyped than down.
        outage = others_may or (job.work.repository_reached and not error.denied)
        return endings.remote_unreachable(
            str(error), outage=outage, remote_failures=job.work.remote_failures
        )
    except PushRejected as error:
        return code_host.rejected(job, error)
    except GitFailed as error:
        return endings.blocked(Outcome.GIT_FAILED, str(error))
    except BadPromptFile as error:
        return endings.blocked(Outcome.RECIPE_INVALID, f"a prompt file cannot be used: {error}")
    except BadInput as error:
        return endings.blocked(Outcome.RECIPE_INVALID, f"the Run Recipe cannot be read: {error}")
    except Exception as error:
        # Left to lapse, the same fault would come round again all night.
        log.exception("dispatch.crashed")
        said = clip(f"{type(error).__name__}: {error}", 500)
        return endings.blocked(Outcome.HOST_ERROR, f"host {job.host.name} failed with {said}")
