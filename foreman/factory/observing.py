"""Building a slice, and the evidence that the Foreman gathers itself."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from foreman.attempt.gate_runs import GateCheckout
from foreman.attempt.gates import changes_any
from foreman.attempt.handoff import hand_off
from foreman.attempt.job import EndsHere
from foreman.attempt.prepare import prepare
from foreman.attempt.readying import recipe_for
from foreman.attempt.turn import take_turn
from foreman.factory import paths
from foreman.factory.duty import Duty, stop_if
from foreman.factory.pieces import may_need_no_change
from foreman.factory.results import Observed
from foreman.model import endings
from foreman.model.dispatches import GateResult, Stage, Step
from foreman.model.recipe import Gate, Recipe


def build(duty: Duty) -> Observed:
    """As any Task is built, except that its feature run decides what follows a failure."""
    job, built = duty.job, duty.feature.slices[duty.order.subject]
    plan = built.plan
    progress = prepare(job)
    if progress is None:
        raise EndsHere(endings.work_elsewhere())
    # A remedy goes straight to the integration test.
    gates = _gates(progress.attempt.recipe, "test_plan", plan.test_plan) if plan else []
    if job.work.stage == Stage.TURN:
        prompt = duty.prompt(progress.attempt.recipe_sha, [gate.command for gate in gates])
        # A repair resolves a conflict with a person's push, and has its own prompt.
        stop_if(take_turn(job, progress, None if job.work.step == Step.REPAIR else prompt))
    if job.work.stage != Stage.GATES:
        stop_if(hand_off(job, progress, may_be_empty=may_need_no_change(duty.feature, built)))
    head = progress.branch.head_sha
    assert head, "it has been handed off"
    since = job.mirror.fork_point(progress.branch.base_sha, head)
    files = duty.changed_files(since, head)
    strays = paths.strays(files, plan.paths) if plan else []
    seen = Observed(head, (), progress.branch.name, files, strays)
    if strays:
        return seen
    assert progress.remote
    recipe = recipe_for(job, progress.attempt, head)
    checkout = GateCheckout(job, progress.remote, recipe, head, "gates", progress.branch.name)
    return replace(seen, commands=_run(duty, checkout, gates, since, head))


def integrate(duty: Duty) -> Observed:
    job, feature, head = duty.job, duty.feature, duty.order.head
    assert head, "it follows the merges"
    assert feature.base_commit
    remote = duty.survey()
    duty.fetch(remote, feature.branch, head)
    recipe = job.mirror.recipe(remote.default_sha, to_install=head)
    checkout = GateCheckout(job, remote, recipe, head, "test", feature.branch)
    gates = _gates(recipe, "integration", [feature.test_command])
    return Observed(head, _run(duty, checkout, gates, feature.base_commit, head))


def _gates(recipe: Recipe, name: str, commands: Sequence[str]) -> list[Gate]:
    """The repository's own, and then whichever of the agents' commands is not among them."""
    always = {gate.command for gate in recipe.gates if gate.directory == "." and not gate.paths}
    return [*recipe.gates, *(Gate(name, command) for command in commands if command not in always)]


def _run(
    duty: Duty, checkout: GateCheckout, gates: Sequence[Gate], since: str, head: str
) -> list[GateResult]:
    job, results = duty.job, []
    for gate in gates:
        if gate.paths and not changes_any(job.mirror, gate, since, head):
            continue
        results.append(checkout.run(gate))
        _record(duty, results[-1])
        if not results[-1].passed:
            break
    return results


def _record(duty: Duty, result: GateResult) -> None:
    attempt = duty.feature.piece(duty.order.subject).attempts
    facts = asdict(result) | {"passed": result.passed, "attempt": attempt, "round": 1}
    duty.job.record(lambda connection: duty.job.event(connection, "gate", **facts))
