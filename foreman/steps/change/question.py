"""Answering a reviewer's question when no repair is left. Nothing here can push."""

from sqlalchemy import Connection

from foreman.model import ending as endings
from foreman.model.dispatch import DispatchBrief, Stage, Step
from foreman.model.ending import Ending, Successor
from foreman.model.outcome import Outcome
from foreman.model.turn import TurnResult
from foreman.prompts import compose
from foreman.pull_requests import repairs
from foreman.queue import steering
from foreman.steps.agent import after_failure, ask, request_for
from foreman.steps.change import pull_request
from foreman.steps.job import EndsHere, Job
from foreman.steps.workspace.checkout import clean_checkout
from foreman.steps.workspace.default_branch import heed_default_branch
from foreman.steps.workspace.setup import narrow_network

_STEERED = Successor(Step.IMPLEMENT, Stage.TURN, brief=DispatchBrief(continued="steer"))


def answer_question(job: Job) -> Ending:
    """The Task goes back to review even if the turn fails, since its change is as it was."""
    task_id = job.claim.task_id
    if job.read(lambda connection: repairs.of_task(connection, task_id))[-1].ended_at is None:
        _ask(job)
    ending = endings.completed()
    if job.read(lambda connection: steering.is_waiting(connection, task_id)):
        ending = Ending(Outcome.STEERED, successor=_STEERED)
    pull_request.publish(job, ending)
    return ending


def _ask(job: Job) -> None:
    mirror, branch, task_id = job.mirror, job.work.branch, job.claim.task_id
    assert branch, "it has a pull request"
    sha = branch.head_sha
    assert sha
    remote = mirror.update(job.lease)
    if (tip := remote.branches.get(branch.name)) is None:
        raise EndsHere(endings.branch_gone(branch.name))
    mirror.fetch(job.lease, branch.name, tip)
    heed_default_branch(job, remote)
    narrow_network(job, mirror.recipe(remote.default_sha))
    prompt = compose.for_reply(mirror, remote.default_sha, job.work, tip)

    def keep(connection: Connection, result: TurnResult) -> None:
        failed = result.failure and after_failure(job, result.failure)
        if result.answer:
            repairs.note_summary(connection, task_id, result.answer["summary"])
        if not (failed and failed.successor):
            repairs.conclude(connection, task_id, sha, failed.reason if failed else None)

    checkout = clean_checkout(job, remote, tip, "question")
    result = ask(job, request_for(job, prompt, checkout), keep)
    if result.failure and (ending := after_failure(job, result.failure)).successor:
        raise EndsHere(ending)
