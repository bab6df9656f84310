"""Building a slice, and the evidence that the Foreman gathers itself."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from foreman.checks import verdicts
from foreman.checks.results import doubts_in, turn_reports
from foreman.features import scope
from foreman.features.pieces import may_need_no_change
from foreman.features.results import Observed
from foreman.features.steps.order import OrderContext, stop_if
from foreman.model import ending as endings
from foreman.model.checks.verdict import RoundResult, RoundStatus
from foreman.model.dispatch import Branch, GateResult, Stage, Step
from foreman.model.recipe.recipe import Gate, Recipe
from foreman.steps.change.evidence import evidence_on
from foreman.steps.change.gates import changes_any
from foreman.steps.change.push import hand_off
from foreman.steps.change.turn import take_turn
from foreman.steps.job import EndsHere
from foreman.steps.progress import Progress
from foreman.steps.run_gate import GateCheckout
from foreman.steps.workspace.prepare import current_attempt, prepare
from foreman.steps.workspace.setup import recipe_for


def build(context: OrderContext) -> Observed:
    """As any Task is built, except that its feature run decides what follows a failure."""
    job, built = context.job, context.feature.slices[context.order.subject]
    plan = built.plan
    progress = prepare(job)
    if progress is None:
        raise EndsHere(endings.work_elsewhere())
    # Work on the merged whole goes straight to the integration test.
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
    strays = scope.strays(context.feature, built, files)
    doubts = doubts_in(job.read(lambda connection: turn_reports(connection, job.claim.task_id)))
    summary = progress.attempt.summary
    seen = Observed(head, (), progress.branch.name, files, strays, summary=summary, doubts=doubts)
    if strays or not plan:
        return seen
    assert progress.remote
    recipe = recipe_for(job, progress.attempt, head)
    checkout = GateCheckout(job, progress.remote, recipe, head, "gates", progress.branch.name)
    seen = replace(seen, commands=_run(context, checkout, gates, since, head))
    if not all(ran.passed for ran in seen.commands):
        return seen
    own = tuple(gates[len(progress.attempt.recipe.gates) :])
    may_change = (*context.feature.may_change, *plan.may_change)
    job.work = replace(job.work, own_gates=own, may_change=may_change)
    return replace(seen, evidence=evidence_on(job, progress, built.rejected_heads))


def integrate(context: OrderContext) -> Observed:
    job, feature, head = context.job, context.feature, context.order.head
    assert head, "it follows the merges"
    assert feature.base_commit
    assert feature.branch
    remote = context.list_remote()
    context.fetch(remote, feature.branch, head)
    recipe = job.mirror.recipe(remote.default_sha, to_install=head)
    checkout = GateCheckout(job, remote, recipe, head, "test", feature.branch)
    built = scope.of(feature)
    gates = _gates(recipe, "integration", built.commands)
    skipped = verdicts.why_skipped(recipe, built.verification)
    ran = _run(context, checkout, gates, feature.base_commit, head)
    if not all(it.passed for it in ran):
        return Observed(head, ran, browser_skipped=skipped)
    branch = Branch(feature.branch, feature.base_commit, head)
    attempt = current_attempt(job, None, remote)
    progress = Progress(job.workspace(), branch, attempt, kept=False, remote=remote)
    # Or a remedy could remove a test that the run had added, and leave no trace against the base.
    mended = [it.merge_commit for it in feature.slices.values() if it.merge_commit and not it.plan]
    evidence = evidence_on(job, progress, mended)
    if skipped:
        finding = RoundResult(RoundStatus.SKIPPED, skipped)
        job.record(lambda c: verdicts.record(c, job.claim, attempt.number, head, finding))
    return Observed(head, ran, evidence=evidence, browser_skipped=skipped)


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
