"""Turning a feature run's orders into Dispatches of Tasks, and calling them back."""

from sqlalchemy import Connection

from foreman.features import branch_task, records, scope
from foreman.features.results import Failed
from foreman.features.state import Action, Feature, FeatureHalt, Order, Phase, Slice
from foreman.model.dispatch import DispatchBrief, Stage, Step
from foreman.model.fleet.host import BROWSER
from foreman.model.outcome import Outcome, meaning
from foreman.model.plans.plan import MAX_NAME_CHARS, PlannedTask
from foreman.model.task import FEATURE_BRANCH, Block, BlockedOn, Contract, Kind, TaskState
from foreman.queue import lifecycle, tasks
from foreman.text import clip, one_line
from foreman.tracker import initiatives

_ON_THE_BRANCH = (Action.OPEN, Action.MERGE, Action.TEST, Action.VERIFY, Action.PUBLISH)


def key_for(order: Order) -> str:
    if order.action == Action.BUILD:
        return order.subject
    if order.action in _ON_THE_BRANCH:
        return FEATURE_BRANCH
    return f"factory/{order.action}/{order.subject}"


def send(connection: Connection, run_id: int, feature: Feature, order: Order) -> None:
    key = key_for(order)
    if key not in records.tasks_of(connection, run_id):
        _create(connection, run_id, feature, order)
    task = records.tasks_of(connection, run_id)[key]
    order.task_id = task.id
    if order.action in (Action.TEST, Action.VERIFY, Action.PUBLISH):
        branch_task.write_contract(connection, task.id, feature)
    if order.action == Action.BUILD:
        feature.slices[order.subject].task = task.identifier
        brief = DispatchBrief(continued="review" if task.attempts else None)
        lifecycle.enqueue(connection, task.id, Step.IMPLEMENT, Stage.TURN, brief=brief)
    elif order.action == Action.VERIFY:
        lifecycle.enqueue(connection, task.id, Step.VERIFY, Stage.TURN, needs=[BROWSER])
    else:
        stage = Stage.GATES if order.action in _ON_THE_BRANCH else Stage.TURN
        lifecycle.enqueue(connection, task.id, Step.FACTORY, stage)


def recall(connection: Connection, run_id: int, feature: Feature, reason: str) -> None:
    for order in feature.orders.values():
        if not order.recalled:
            order.recalled = True
            lifecycle.block(connection, run_id, {order.task_id: Block(BlockedOn.CANCELLED, reason)})


def without_a_report(task: records.EndedTask) -> Failed | FeatureHalt:
    """What to make of a Task that is over, and said nothing to its feature run."""
    reason = task.reason or "a person closed it."
    if task.outcome == Outcome.BLOCKED:
        return Failed(reason, final=True)
    if meaning(task.outcome).agents_fault:
        return Failed(reason)
    return FeatureHalt(cause="failed", reason=f"{task.identifier} stopped: {reason}")


def sync_slice_tasks(connection: Connection, run_id: int, feature: Feature) -> None:
    """Has each slice's Task say where the slice stands, unless a Dispatch is saying so."""
    known = records.tasks_of(connection, run_id)
    busy = {order.task_id for order in feature.orders.values()}
    for each in feature.slices.values():
        if (task := known.get(each.id)) and task.id not in busy and task.state != TaskState.DONE:
            _sync_slice_task(connection, run_id, feature, each, task.id)


def _sync_slice_task(
    connection: Connection, run_id: int, feature: Feature, each: Slice, task_id: int
) -> None:
    if each.phase == Phase.ACCEPTED:
        lifecycle.finish(connection, run_id, task_id)
    elif feature.status != "running" or each.phase == Phase.BLOCKED:
        cause = each.blocked_reason or "its feature run ended first."
        remedy = f"See: opsee factory status {feature.name}"
        block = Block.saying(BlockedOn.FEATURE_RUN, cause, remedy)
        lifecycle.block(connection, run_id, {task_id: block})
    else:
        lifecycle.reopen(connection, run_id, {task_id: waiting(feature)})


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
    key, pins = key_for(order), tuple(feature.source.pins if feature.source else ())
    planned = PlannedTask(key, clip(title, MAX_NAME_CHARS), contract, labels=pins, ready=False)
    url = initiatives.get(connection, run_id).repository_url
    assert url, "a feature run is started with a repository"
    role = None if order.action in _ON_THE_BRANCH else feature.role_of(order)
    tasks.create(connection, run_id, url, planned, role=role, **columns)


def _contract(feature: Feature, each: Slice) -> Contract:
    mends = "\n\n".join(each.mends)
    if each.only_tests:
        goal, tested = "Write the acceptance tests.", scope.of(feature).acceptance
        return Contract(mends, goal, f"Each has a test:\n{tested}", boundaries="Change only tests.")
    if each.plan is None:
        return Contract(mends, "Mend the merged feature.", "The integration test and panel pass.")
    return Contract(
        goal=each.plan.goal,
        acceptance="\n".join(f"- {it}: {feature.criteria[it]}" for it in each.plan.acceptance),
        verification="\n".join(f"    {command}" for command in each.plan.test_plan),
        boundaries=f"Change only: {', '.join(each.plan.paths)}",
    )
