"""Building a slice, and the evidence that the Foreman gathers itself."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from foreman.features import paths
from foreman.features.pieces import may_need_no_change
from foreman.features.results import Observed
from foreman.features.steps.order import OrderContext, stop_if
from foreman.model import ending as endings
from foreman.model.dispatch import GateResult, Stage, Step
from foreman.model.recipe.recipe import Gate, Recipe
from foreman.steps.change.gates import changes_any
from foreman.steps.change.push import hand_off
from foreman.steps.change.turn import take_turn
from foreman.steps.job import EndsHere
from foreman.steps.run_gate import GateCheckout
from foreman.steps.workspace.prepare import prepare
from foreman.steps.workspace.setup import recipe_for


def build(context: OrderContext) -> Observed:
    """As any Task is built, except that its feature run decides what follows a failure."""
    job, built = context.job, context.feature.slices[context.order.subject]
    plan = built.plan
    progress = prepare(job)
    if progress is None:
        raise EndsHere(endings.work_elsewhere())
    # A remedy goes straight to the integration test.
    gates = _gates(progress.attempt.recipe, "test_plan", plan.test_plan) if plan else []
    if job.work.stage == Stage.TURN:
        prompt = context.prompt(progress.attempt.recipe_sha, [gate.command for gate in gates])
        # A repair resolves a conflict with a person's push, and has its own prompt.
        stop_if(take_turn(job, progress, None if job.work.step == Step.REPAIR else prompt))
    if job.work.stage != Stage.GATES:
        stop_if(hand_off(job, progress, may_be_empty=may_need_no_change(context.feature, built)))
    head = progress.branch.head_sha
    assert head, "it has been handed off"
    since = job.mirror.fork_point(progress.branch.base_sha, head)
    files = context.changed_files(since, head)
    strays = paths.strays(files, plan.paths) if plan else []
    seen = Observed(head, (), progress.branch.name, files, strays)
    if strays:
        return seen
    assert progress.remote
    recipe = recipe_for(job, progress.attempt, head)
    checkout = GateCheckout(job, progress.remote, recipe, head, "gates", progress.branch.name)
    return replace(seen, commands=_run(context, checkout, gates, since, head))


def integrate(context: OrderContext) -> Observed:
    job, feature, head = context.job, context.feature, context.order.head
    assert head, "it follows the merges"
    assert feature.base_commit
    remote = context.list_remote()
    context.fetch(remote, feature.branch, head)
    recipe = job.mirror.recipe(remote.default_sha, to_install=head)
    checkout = GateCheckout(job, remote, recipe, head, "test", feature.branch)
    gates = _gates(recipe, "integration", [feature.test_command])
    return Observed(head, _run(context, checkout, gates, feature.base_commit, head))


def _gates(recipe: Recipe, name: str, commands: Sequence[str]) -> list[Gate]:
    """The repository's own, and then whichever of the agents' commands is not among them."""
    always = {gate.command for gate in recipe.gates if gate.directory == "." and not gate.paths}
    return [*recipe.gates, *(Gate(name, command) for command in commands if command not in always)]


def _run(
    context: OrderContext, checkout: GateCheckout, gates: Sequence[Gate], since: str, head: str
) -> list[GateResult]:
    job, results = context.job, []
    for gate in gates:
        if gate.paths and not changes_any(job.mirror, gate, since, head):
            continue
        results.append(checkout.run(gate))
        _record(context, results[-1])
        if not results[-1].passed:
            break
    return results


def _record(context: OrderContext, result: GateResult) -> None:
    attempt = context.feature.piece(context.order.subject).attempts
    facts = asdict(result) | {"passed": result.passed, "attempt": attempt, "round": 1}
    context.job.record(lambda connection: context.job.event(connection, "gate", **facts))
