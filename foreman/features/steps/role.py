"""A role's turn: a fresh agent in a throwaway checkout of one commit, asked for one answer."""

from dataclasses import replace

from pydantic import BaseModel

from foreman.features import answers
from foreman.features.results import Failed, Result
from foreman.features.state import Action
from foreman.features.steps import prompts
from foreman.features.steps.order import OrderContext
from foreman.git.errors import GitFailed
from foreman.git.workspace import snapshots
from foreman.git.workspace.agent import AgentGit
from foreman.model.recipe.recipe import Recipe
from foreman.steps.agent import after_failure, ask, request_for
from foreman.steps.job import EndsHere
from foreman.steps.workspace.checkout import clean_checkout
from foreman.steps.workspace.setup import make_ready

ANSWERS: dict[Action, type[BaseModel]] = {
    Action.STORY: answers.Story,
    Action.RESEARCH: answers.Research,
    Action.SPECIFY: answers.Brief,
    Action.DECOMPOSE: answers.SlicePlan,
    Action.REVIEW: answers.Review,
    Action.VALIDATE: answers.Validation,
    Action.SECURE: answers.SecurityReview,
    Action.CHECK_STEERING: answers.SteeringCheck,
}


def consult(context: OrderContext) -> Result:
    job, feature, order = context.job, context.feature, context.order
    assert order.head, "no role is asked before the branch is opened"
    remote = context.list_remote()
    context.fetch(remote, feature.branch, feature.head)
    if under_review := feature.slices.get(order.subject):
        context.fetch(remote, under_review.branch, order.head)
    workspace = clean_checkout(job, remote, order.head, "read")
    # Only those who judge code may want to run it.
    runs_code = prompts.change_since(feature, order) is not None
    recipe = job.mirror.recipe(remote.default_sha)
    make_ready(job, workspace, recipe if runs_code else Recipe(network=recipe.network))
    request = request_for(job, context.prompt(remote.default_sha), workspace)
    about = {**request.about, "FOREMAN_TURN": order.action}
    answer = ANSWERS[order.action]
    result = ask(job, replace(request, about=about, answer=answer), lambda *_: None)
    if result.failure:
        raise EndsHere(after_failure(job, result.failure))
    if order.action in prompts.JUDGES and _is_dirty(job.git_in(workspace), order.head):
        return Failed("the reviewer changed the worktree, so it did not judge the commit.")
    return answer.model_validate(result.answer)


def _is_dirty(git: AgentGit, sha: str) -> bool:
    try:
        return git.workspace.head() != sha or snapshots.of_files(git, sha) is not None
    except GitFailed:
        return True
