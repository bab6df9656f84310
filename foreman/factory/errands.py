"""Turning a feature run's orders into Dispatches of Tasks, and calling them back."""

from typing import Any

from sqlalchemy import Connection, Row

from foreman.factory.results import Failed
from foreman.factory.state import Action, Feature, Halt, Order, Phase, Slice
from foreman.model.dispatches import Stage, Step
from foreman.model.plans.plan import MAX_NAME_CHARS, PlannedTask
from foreman.model.refusals import REFUSED
from foreman.model.tasks import Contract, Kind, TaskState
from foreman.model.text import clip, one_line
from foreman.model.turns import FailureKind
from foreman.store import admission, controls, features, initiatives, tasks

# The key of the Task that writes the feature branch, and so holds its pull request.
BRANCH_KEEPER = "factory/branch"

_ON_THE_BRANCH = (Action.OPEN, Action.MERGE, Action.PUBLISH)
# The outcomes that are the agent's own doing. Any other is the fleet's, or a person's.
_AGENTS_FAILURES = {
    *("failed", "handoff_incomplete", REFUSED, FailureKind.INVALID_REPORT, FailureKind.MAX_TURNS),
    *(FailureKind.VENDOR_ERROR, FailureKind.STALLED, FailureKind.TIMED_OUT),
}


def key_for(order: Order) -> str:
    if order.action == Action.BUILD:
        return order.subject
    if order.action in _ON_THE_BRANCH:
        return BRANCH_KEEPER
    return f"factory/{order.action}/{order.subject}"


def send(connection: Connection, run_id: int, feature: Feature, order: Order) -> None:
    key = key_for(order)
    if key not in features.tasks_of(connection, run_id):
        _create(connection, run_id, feature, order)
    task = features.tasks_of(connection, run_id)[key]
    order.task_id = task.id
    if order.action == Action.BUILD:
        feature.slices[order.subject].task = task.identifier
        brief = {"continued": "review"} if task.attempts else {}
        admission.enqueue(connection, task.id, Step.IMPLEMENT, Stage.TURN, brief=brief)
    else:
        stage = Stage.GATES if order.action in (*_ON_THE_BRANCH, Action.TEST) else Stage.TURN
        admission.enqueue(connection, task.id, Step.FACTORY, stage, brief={"role": order.action})


def recall(connection: Connection, feature: Feature, reason: str) -> None:
    for order in feature.orders.values():
        if not order.recalled:
            order.recalled = True
            controls.abandon(connection, order.task_id, reason)


def without_a_report(task: Row[Any]) -> Failed | Halt:
    """What to make of a Task that is over, and said nothing to its feature run."""
    reason = task.reason or "a person closed it."
    if task.outcome == "blocked":
        return Failed(reason, final=True)
    if task.outcome in _AGENTS_FAILURES:
        return Failed(reason)
    return Halt(cause="failed", reason=f"{task.identifier} stopped: {reason}")


def mirror_slices(connection: Connection, run_id: int, feature: Feature) -> None:
    """Has each slice's Task say where the slice stands, unless a Dispatch is saying so."""
    known = features.tasks_of(connection, run_id)
    busy = {order.task_id for order in feature.orders.values()}
    for each in feature.slices.values():
        if (task := known.get(each.id)) and task.id not in busy and task.state != TaskState.DONE:
            state, reason = _standing(feature, each)
            tasks.move(connection, state, {task.id: reason})


def _standing(feature: Feature, each: Slice) -> tuple[TaskState, str | None]:
    if each.phase == Phase.ACCEPTED:
        return TaskState.DONE, None
    if feature.status != "running" or each.phase == Phase.BLOCKED:
        reason = each.blocked_reason or "its feature run ended first."
        return TaskState.BLOCKED, f"{reason} See: opsee factory status {feature.name}"
    return TaskState.TODO, waiting(feature)


def waiting(feature: Feature) -> str:
    return f"waits for its feature run. See: opsee factory status {feature.name}"


def _create(connection: Connection, run_id: int, feature: Feature, order: Order) -> None:
    columns: dict[str, object] = {"kind": Kind.FACTORY, "base_branch": feature.base_ref}
    title, contract = f"{feature.name}: {order.action}", Contract(goal=feature.request)
    if order.action == Action.BUILD:
        columns = {"kind": Kind.SLICE, "base_branch": feature.branch}
        contract = _contract(feature, feature.slices[order.subject])
        title = clip(one_line(f"{order.subject}: {contract.goal}"), 60)
    elif order.action in _ON_THE_BRANCH:
        title = f"Feature run {feature.name}"
    elif order.action == Action.REVIEW:
        title += f" of {order.subject}"
    # Not Ready, so that nothing but an order dispatches it.
    planned = PlannedTask(key_for(order), clip(title, MAX_NAME_CHARS), contract, ready=False)
    url = initiatives.get(connection, run_id).repository_url
    tasks.create(connection, run_id, url, planned, **columns)


def _contract(feature: Feature, each: Slice) -> Contract:
    if each.plan is None:
        mends = "\n\n".join(each.mends)
        return Contract(mends, "Mend the merged feature.", "The integration test and panel pass.")
    return Contract(
        goal=each.plan.goal,
        acceptance="\n".join(f"- {it}: {feature.criteria[it]}" for it in each.plan.acceptance),
        verification="\n".join(f"    {command}" for command in each.plan.test_plan),
        boundaries=f"Change only: {', '.join(each.plan.paths)}",
    )
