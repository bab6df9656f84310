"""The spans of a Dispatch and of its turns."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace

from foreman.errors import Unavailable
from foreman.model.turn import TurnResult
from foreman.queue import runs
from foreman.steps.job import Job
from foreman.telemetry import tracing
from foreman.vendors.protocol import TurnRequest


@contextmanager
def dispatch_span(job: Job) -> Iterator[tracing.Span]:
    url = tracing.collector(job.host.settings, job.host.environ)
    with tracing.span(
        url,
        "dispatch",
        _submit_of(job) if url else None,
        initiative=job.claim.run_id,
        task=job.task,
        dispatch=job.claim.dispatch_id,
        step=str(job.work.step),
        host=job.host.name,
    ) as span:
        job.variables |= span.variables
        yield span


def traced_turn(
    job: Job, request: TurnRequest, run: Callable[[TurnRequest], TurnResult]
) -> TurnResult:
    url, account = tracing.collector(job.host.settings, job.host.environ), request.account
    with tracing.span(
        url, "turn", task=job.task, account=account.name, vendor=account.vendor
    ) as it:
        result = run(replace(request, env={**request.env, **it.variables}))
        failure = str(result.failure.kind) if result.failure else None
        it.facts |= {"model": result.model, "failure": failure, **asdict(result.usage)}
        it.failed = failure is not None
    return result


def _submit_of(job: Job) -> str | None:
    try:
        with job.host.database.transaction() as connection:
            return runs.of_run(connection, job.claim.run_id)
    except Unavailable:
        return None  # a trace in two pieces is better than work that waits for it
