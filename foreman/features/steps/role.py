"""The answer that each role of a feature run is asked for."""

from pydantic import BaseModel

from foreman.features import answers
from foreman.features.results import Failed, Result
from foreman.features.state import Action
from foreman.features.steps import prompts
from foreman.features.steps.order import OrderContext
from foreman.model.recipe.recipe import Recipe
from foreman.steps.agent import after_failure
from foreman.steps.job import EndsHere
from foreman.steps.review.guidance import with_the_defaults_guidance
from foreman.steps.roles import CHANGED_THE_CHECKOUT, RoleCheckout

ANSWERS: dict[Action, type[BaseModel]] = {
    Action.STORY: answers.Story,
    Action.RESEARCH: answers.Research,
    Action.DESIGN: answers.Design,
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
    # Only those who judge code may want to run it.
    runs_code = prompts.change_since(feature, order) is not None
    recipe = job.mirror.recipe(remote.default_sha)
    shown = with_the_defaults_guidance(job.mirror, remote.default_sha, order.head)
    checkout = RoleCheckout(
        job, remote, shown, recipe if runs_code else Recipe(network=recipe.network)
    )
    answer = ANSWERS[order.action]
    result = checkout.ask(order.action, context.prompt(remote.default_sha), answer)
    if result.failure:
        raise EndsHere(after_failure(job, result.failure))
    if order.action in prompts.JUDGES and checkout.was_changed():
        return Failed(CHANGED_THE_CHECKOUT)
    return answer.model_validate(result.answer)
