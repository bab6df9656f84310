"""`opsee`, as a host whose Dispatches leave out git. `python -m bench.bare_host FLOW ARGS...`"""

import sys

from cli.main import main
from foreman.model.dispatch import Step
from foreman.model.ending import Ending
from foreman.model.outcome import Outcome
from foreman.model.task import Kind, TaskState
from foreman.steps.agent import after_failure, ask, request_for
from foreman.steps.job import Job
from foreman.worker.steps import STEPS

# With no branch, it could never be tried with the others.
_DONE = Ending(Outcome.COMPLETED, state=TaskState.DONE)


def nothing(job: Job) -> Ending:
    job.await_slot()
    return _DONE


def turn(job: Job) -> Ending:
    job.await_slot()
    result = ask(job, request_for(job, job.work.title, job.host.directory), lambda *_: None)
    return after_failure(job, result.failure) if result.failure else _DONE


STEPS[Kind.TASK, Step.IMPLEMENT] = {"nothing": nothing, "turn": turn}[sys.argv.pop(1)]
main()
