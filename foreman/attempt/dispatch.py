"""One Dispatch, from its first unfinished stage to its settlement."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import structlog
from sqlalchemy import Connection

from foreman.attempt import host_files, proposal
from foreman.attempt.job import EndsHere, Job
from foreman.attempt.spans import dispatch_span
from foreman.errors import BadInput, Interrupted, LeaseLost
from foreman.git.errors import GitFailed, PushRejected, RemoteFailed
from foreman.guard.running import GuardLost
from foreman.model import endings, full_disk
from foreman.model.endings import Ending
from foreman.model.secrets.redaction import redact
from foreman.model.text import clip, storable
from foreman.store import reach, settlements

log = structlog.get_logger()

Flow = Callable[[Job], Ending]


def carry_out(job: Job, flow: Flow) -> None:
    try:
        with dispatch_span(job) as span:
            ending = _unless_the_disk_was_full(job, _ending_of(job, flow))
            span.facts["outcome"] = ending.outcome
        if ending.reason:
            ending = replace(ending, reason=storable(redact(ending.reason, job.secrets)))
        job.record(partial(_settle, job, ending))
    except LeaseLost as error:
        log.warning("dispatch.lost", reason=str(error))
    else:
        log.info("dispatch.ended", outcome=ending.outcome, reason=ending.reason)
        job.site.ask_for_tick()


def _settle(job: Job, ending: Ending, connection: Connection) -> None:
    ending = settlements.settle(connection, job.claim.dispatch_id, ending)
    for write in job.on_settled:
        write(connection, ending)


def _unless_the_disk_was_full(job: Job, ending: Ending) -> Ending:
    try:
        if full_disk.may_explain(ending):
            job.check_disk(ending.reason or "", ending.outcome)
    except EndsHere as wait:
        return wait.ending
    return ending


def _ending_of(job: Job, flow: Flow) -> Ending:
    try:
        with job.cleanup:
            job.add_secrets(host_files.secrets_for(job.site, job.work.repository_url))
            proposal.authorise_git(job)
            return flow(job)
    except EndsHere as early:
        return early.ending
    except LeaseLost:
        raise
    except GuardLost as error:
        return endings.crashed(str(error), crashes=job.work.crashes)
    except Interrupted as error:
        return endings.interrupted(str(error))
    except RemoteFailed as error:
        others_may = job.read(lambda connection: reach.leave_to_others(connection, job.claim))
        # A remote that has never answered is more likely mistyped than down.
        outage = others_may or (job.work.repository_reached and not error.denied)
        return endings.remote_unreachable(str(error), outage=outage, setbacks=job.work.setbacks)
    except PushRejected as error:
        remedy = f"Once that is mended, `opsee foreman retry {job.task}` pushes with no new turn."
        return endings.blocked("push_rejected", f"{error} {remedy}")
    except GitFailed as error:
        return endings.blocked("git_failed", str(error))
    except BadInput as error:
        return endings.blocked("recipe_invalid", f"the Run Recipe cannot be read: {error}")
    except Exception as error:
        # Left to lapse, the same fault would come round again all night.
        log.exception("dispatch.crashed")
        said = clip(f"{type(error).__name__}: {error}", 500)
        return endings.blocked("host_error", f"host {job.site.name} failed with {said}")
