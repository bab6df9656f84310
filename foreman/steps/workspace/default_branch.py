"""Before a turn: what the default branch says of its prompt, and of who should take it."""

from dataclasses import replace

from foreman.git.remote_refs import RemoteRefs
from foreman.model.dispatch import Stage, Step
from foreman.model.ending import Ending, Successor
from foreman.model.fleet.account import AccountStatus
from foreman.model.outcome import Outcome
from foreman.model.scheduling.pins import eligible, is_chosen
from foreman.queue import routes
from foreman.steps.job import EndsHere, Job


def heed_default_branch(job: Job, remote: RemoteRefs) -> None:
    """Ends the Dispatch, with nothing spent, if a prompt file is bad or the Account is wrong."""
    models = job.mirror.recipe(remote.default_sha).models
    if models != job.work.choices.recipe:
        job.record(lambda c: routes.follow_recipe(c, job.work.repository_id, models))
        job.work = replace(job.work, choices=replace(job.work.choices, recipe=models))
    if job.work.stage == Stage.TURN:
        job.mirror.prompts(remote.default_sha)
        require_chosen_account(job)


def require_chosen_account(job: Job) -> None:
    """The tick may have given it its Slot before the choice for its role was known."""
    work, account = job.work, job.work.account
    if not account or work.step == Step.ATTACH:
        return
    route = work.choices.route(work.role)
    if is_chosen(route) and not eligible(route, None, [AccountStatus(account)]):
        reason = f'Account "{account.name}" is not the choice for its {work.role} turn'
        raise EndsHere(Ending(Outcome.WRONG_ACCOUNT, reason, Successor()))
