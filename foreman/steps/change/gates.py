"""The Gates: the default branch's commands and then the Task's own, run on the pushed commit and
judged by exit code."""

from dataclasses import asdict, replace

from sqlalchemy import Connection

from foreman.checks import gate_results
from foreman.git import history
from foreman.git.mirror import Mirror
from foreman.model import ending as endings
from foreman.model.dispatch import Attempt, GateResult, Stage, Step
from foreman.model.ending import Ending
from foreman.model.recipe.recipe import Gate
from foreman.queue.record import attempts
from foreman.steps import host_faults
from foreman.steps.change.red_base import blame_the_base
from foreman.steps.job import Job
from foreman.steps.progress import Progress
from foreman.steps.run_gate import GateCheckout
from foreman.steps.workspace.prepare import current_attempt
from foreman.steps.workspace.setup import recipe_for

_COMMAND_NOT_FOUND = 127


def run_gates(job: Job, progress: Progress) -> Ending | None:
    """None if all pass. A round stops at its first failure, so there is one thing to fix."""
    sha, remote = progress.branch.head_sha, progress.remote
    assert sha, "the Gates follow a confirmed push"
    assert remote
    attempt = progress.attempt = current_attempt(job, progress.attempt, remote)
    recipe = recipe_for(job, attempt, sha)
    checkout = GateCheckout(job, remote, recipe, sha, "gates", progress.branch.name)
    shared, own = triggered(job, progress, sha), recipe.beside_its_gates(job.work.own_gates)
    job.record(lambda connection: _note_round(connection, job, attempt, shared, own))
    digest = replace(recipe, gates=(*recipe.gates, *own)).digest()
    brief, recorded = job.work.brief, {}
    # What failed on a host that it has since left is run again.
    checks = f"{digest[:16]}{brief.recheck or ''}{'+' * len(brief.failed_on)}"
    if job.work.stage == Stage.GATES:  # after a round that was cut short, or that waited
        recorded = job.read(lambda c: gate_results.of_round(c, job.claim, attempt, sha, checks))
    twin = before_the_restack(job, sha)
    for gate in (*shared, *own):
        result = recorded.get(gate.name)
        if twin and not result:
            result = _inherit(job, attempt, gate, twin, sha, digest, checks)
        result = result or _judge(job, attempt, checkout, gate, checks)
        if result.passed:
            continue
        # If it was the install or the setup that failed, that is all to try on the base.
        failed = gate if result.gate == gate.name else None
        if failed in own:
            ending = _blame_the_host(job, result)
        else:
            ending = blame_the_base(job, progress, failed, result)
        if not ending and brief.red_base and gate.name in recorded:
            # That failure is from when the base failed too, perhaps through the fault of a host.
            result = _judge(job, attempt, checkout, gate, checks)
        if not result.passed:
            return ending or _after_failure(job, progress, result)
    return None


def before_the_restack(job: Job, sha: str) -> str | None:
    """The commit that a restack began from, if it has left every file as it was."""
    work, mirror = job.work, job.mirror
    old = work.branch.head_sha if work.branch and work.step == Step.RESTACK else None
    return old if old and mirror.has(old) and mirror.tree_of(old) == mirror.tree_of(sha) else None


def changes_any(mirror: Mirror, gate: Gate, since: str, sha: str) -> bool:
    """Whether any of the Gate's paths differs between the two commits."""
    paths = history.pathspecs(gate.paths)
    return bool(mirror.run("diff-tree", "-r", "--name-only", since, sha, "--", *paths))


def triggered(job: Job, progress: Progress, sha: str) -> list[Gate]:
    """The recipe's Gates that the branch as a whole triggers, and not only its last commit."""
    gates, mirror = progress.attempt.recipe.gates, job.mirror
    if not any(gate.paths for gate in gates):
        return list(gates)
    start = mirror.fork_point(progress.branch.base_sha, sha)
    return [gate for gate in gates if not gate.paths or changes_any(mirror, gate, start, sha)]


def _note_round(
    connection: Connection, job: Job, attempt: Attempt, shared: list[Gate], own: list[Gate]
) -> None:
    skipped = [gate.name for gate in attempt.recipe.gates if gate not in shared]
    gate_results.note_skipped(connection, job.claim.task_id, skipped)
    attempts.change_open(connection, job.claim.task_id, own_gates=[gate.name for gate in own])


def _inherit(
    job: Job, attempt: Attempt, gate: Gate, old: str, new: str, digest: str, checks: str
) -> GateResult | None:
    was = job.read(lambda c: gate_results.pass_of(c, job.claim.task_id, old, gate, digest))
    if was is None:
        return None
    result = replace(was, sha=new, inherited_from=was.inherited_from or old)
    job.record(lambda c: attempts.record_gate(c, job.claim, attempt, result, checks))
    return result


def _judge(
    job: Job, attempt: Attempt, checkout: GateCheckout, gate: Gate, checks: str
) -> GateResult:
    result = first = checkout.run(gate)
    if not first.passed:
        second = checkout.run(gate)
        result = replace(second, flaky=True) if second.passed else second

    def record(connection: Connection) -> None:
        if result.flaky:
            this_round = {"attempt": attempt.number, "round": attempt.gate_round}
            job.event(connection, "flake", **asdict(first), **this_round)
        attempts.record_gate(connection, job.claim, attempt, result, checks)

    job.record(record)
    return result


def _blame_the_host(job: Job, result: GateResult) -> Ending | None:
    """A Task's own Gate is meant to fail without its change, so the base cannot tell."""
    if result.exit_code != _COMMAND_NOT_FOUND:
        return None
    return job.record(lambda c: host_faults.try_another(c, job, f"{result.describe()}."))


def _after_failure(job: Job, progress: Progress, result: GateResult) -> Ending:
    # An attempt that was reopened has forgotten it.
    job.record(lambda c: attempts.change_open(c, job.claim.task_id, failed_gate=asdict(result)))
    if job.work.hands_off:
        return endings.after_failed_recheck(job.task, result)
    retries = job.host.settings.gate_retries
    return endings.after_failed_gate(
        result, gate_round=progress.attempt.gate_round, gate_retries=retries
    )
