"""The function that carries out each step, for each kind of Task."""

from collections.abc import Callable

from foreman.model.dispatch import Step
from foreman.model.ending import Ending
from foreman.model.task import Kind
from foreman.steps.attach import attach_planning, attach_task
from foreman.steps.change.change import make_change
from foreman.steps.check_recipe import check_recipe
from foreman.steps.job import Job
from foreman.steps.learnings import propose_learnings
from foreman.steps.review.review import review
from foreman.steps.triage import triage
from foreman.steps.trial import try_together
from foreman.steps.verify.verify import verify


def carry_out_order(job: Job) -> Ending:
    # Not at start-up: most hosts never run a feature.
    from foreman.features.state import Action
    from foreman.features.steps import branch, browser, build, order, role

    own = {
        Action.OPEN: branch.open_branch,
        Action.BUILD: build.build,
        Action.MERGE: branch.merge,
        Action.TEST: build.integrate,
        Action.VERIFY: browser.verify,
        Action.PUBLISH: branch.publish,
    }
    return order.serve(job, lambda it: own.get(it.order.action, role.consult)(it))


STEPS: dict[tuple[Kind, Step], Callable[[Job], Ending]] = {
    (Kind.TASK, Step.TRIAGE): triage,
    (Kind.TASK, Step.IMPLEMENT): make_change,
    (Kind.TASK, Step.GATE): make_change,
    (Kind.TASK, Step.REPAIR): make_change,
    (Kind.TASK, Step.RESTACK): make_change,
    (Kind.TASK, Step.VERIFY): verify,
    (Kind.TASK, Step.REVIEW): review,
    (Kind.TASK, Step.REVISE): make_change,
    (Kind.TASK, Step.ATTACH): attach_task,
    (Kind.SLICE, Step.IMPLEMENT): carry_out_order,
    (Kind.SLICE, Step.REPAIR): carry_out_order,
    (Kind.FACTORY, Step.FACTORY): carry_out_order,
    (Kind.FACTORY, Step.VERIFY): carry_out_order,
    (Kind.LEARNINGS, Step.LEARNINGS): propose_learnings,
    (Kind.CHECK, Step.CHECK): check_recipe,
    (Kind.TRIAL, Step.TRIAL): try_together,
    (Kind.TRIAL, Step.RETRIAL): try_together,
    (Kind.PLANNING, Step.ATTACH): attach_planning,
}
