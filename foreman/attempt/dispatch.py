"""One Dispatch, from its first unfinished stage to its settlement."""

from dataclasses import replace

import structlog

from foreman.attempt.gates import run_gates
from foreman.attempt.handoff import hand_off
from foreman.attempt.job import Job
from foreman.attempt.prepare import prepare
from foreman.attempt.turn import take_turn
from foreman.errors import BadInput, Interrupted, LeaseLost
from foreman.git.errors import GitFailed, RemoteFailed
from foreman.guard.running import GuardLost
from foreman.model import endings
from foreman.model.dispatches import Stage
from foreman.model.endings import Ending
from foreman.model.text import clip, redact, storable
from foreman.store import settlements

log = structlog.get_logger()


def carry_out(job: Job) -> None:
    try:
        ending = _ending_of(job)
        if ending.reason:
            ending = replace(ending, reason=storable(redact(ending.reason, job.secrets)))
        job.record(lambda connection: settlements.settle(connection, job.claim.dispatch_id, ending))
    except LeaseLost as error:
        log.warning("dispatch.lost", reason=str(error))
    else:
        log.info("dispatch.ended", outcome=ending.outcome, reason=ending.reason)
        job.site.ask_for_tick()


def _ending_of(job: Job) -> Ending:
    try:
        return _run_stages(job)
    except LeaseLost:
        raise
    except GuardLost as error:
        return endings.crashed(str(error), crashes=job.work.crashes)
    except Interrupted as error:
        return endings.interrupted(str(error))
    except RemoteFailed as error:
        # A remote that has never answered is more likely mistyped than down.
        outage = job.work.repository_reached and not error.denied
        return endings.remote_unreachable(str(error), outage=outage, setbacks=job.work.setbacks)
    except GitFailed as error:
        return endings.blocked("git_failed", str(error))
    except BadInput as error:
        return endings.blocked("recipe_invalid", f"the Run Recipe cannot be read: {error}")
    except Exception as error:
        # Left to lapse, the same fault would come round again all night.
        log.exception("dispatch.crashed")
        said = clip(f"{type(error).__name__}: {error}", 500)
        return endings.blocked("host_error", f"host {job.site.name} failed with {said}")


def _run_stages(job: Job) -> Ending:
    progress = prepare(job)
    if progress is None:
        return endings.work_elsewhere()
    if job.work.stage == Stage.TURN and (ending := take_turn(job, progress)):
        return ending
    if job.work.stage != Stage.GATES and (ending := hand_off(job, progress)):
        return ending
    return run_gates(job, progress)
