"""A trial: an Initiative's branches, merged in the mirror and put through the Gates."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache

from sqlalchemy import Connection

from foreman.checks import gate_results, trial_results
from foreman.checks.red_base import BaseGate
from foreman.git import merge
from foreman.git.errors import GitFailed, RemoteFailed
from foreman.git.merge_detection import has_reached, squashed
from foreman.git.mirror import Mirror
from foreman.git.remote_refs import RemoteRefs
from foreman.guard.program import now
from foreman.model import ending as endings
from foreman.model.checks.culprits import Batch, BatchFailure, RedBase, find_culprits
from foreman.model.dispatch import GateResult
from foreman.model.ending import Ending
from foreman.model.outcome import Outcome
from foreman.model.recipe.recipe import Gate, Recipe
from foreman.steps import host_faults
from foreman.steps.change.gates import changes_any
from foreman.steps.job import Job
from foreman.steps.run_gate import GateCheckout, has_passed_here
from foreman.text import clip, storable
from foreman.trials import answers
from foreman.trials.answers import Trial
from foreman.trials.groups import GroupKey, Member

# The Run waits for a trial, and one that could not run is tried again later.
_MAX_REMOTE_FAILURES = 3


def try_together(job: Job) -> Ending:
    key = GroupKey(job.claim.run_id, job.work.repository_id, job.work.base_branch or "")
    try:
        trial = _try(job, job.read(lambda c: answers.current_members(c, key)))
    except RemoteFailed as error:
        if job.work.remote_failures < _MAX_REMOTE_FAILURES:
            raise
        return endings.blocked(Outcome.UNREACHABLE, str(error))
    if trial.red_base:
        said = f"the base fails its checks: {trial.red_base.summary}."
        if elsewhere := job.record(lambda c: host_faults.try_another(c, job, said)):
            return elsewhere
    cap = job.host.settings.repair_cap

    def note(connection: Connection, ending: Ending) -> None:
        if ending.outcome == Outcome.TRIED:  # and not stopped by a person
            answers.note_trial(connection, key, trial, cap)

    job.on_settled.append(note)
    return Ending(Outcome.TRIED)


def _try(job: Job, members: Sequence[Member]) -> Trial:
    began, mirror = now(), job.mirror
    remote = mirror.update(job.lease)
    base = job.work.base_branch or remote.default_branch
    if base not in remote.branches:
        raise GitFailed(f'the base branch "{base}" is not on the remote.')
    tip = remote.branches[base]
    there = (it for it in members if it.branch in remote.branches)
    wanted = [base, *(it.branch for it in there if not mirror.has(it.sha))]
    mirror.fetch_all(job.lease, {name: remote.branches[name] for name in wanted})
    gone, stacked, below = set[int](), dict[int, int](), dict[int, Sequence[int]]()
    for it in members:
        if not _is_there(mirror, remote, tip, it):
            gone.add(it.id)
        elif missing := [lower for lower in it.below if lower not in below]:
            stacked[it.id] = missing[0]
        else:
            below[it.id] = it.below
    trial = Trial(members, base, tip, 0, stacked=stacked, gone=gone)
    batches, fixes = _Batches(job, remote, tip, members), [it.id for it in members if it.fixes_base]
    try:
        found = find_culprits(list(below), below, fixes, batches.conflict, batches.test)
    except RedBase as red:
        return replace(trial, seconds=now() - began, red_base=red.failure)
    tips = mirror.list_remote(job.lease, "").branches if found.clashes else remote.branches
    return replace(
        trial,
        seconds=now() - began,
        clashes=found.clashes,
        stacked={**stacked, **found.stacked},
        moved={it.id for it in members if tips.get(it.branch) != it.sha},
    )


def _is_there(mirror: Mirror, remote: RemoteRefs, base_tip: str, member: Member) -> bool:
    """False if its commit is gone. A branch may also have been merged a moment ago, and deleted."""
    return mirror.has(member.sha) and (
        member.branch in remote.branches or has_reached(mirror, base_tip, member.sha)
    )


class _Batches:
    def __init__(self, job: Job, remote: RemoteRefs, tip: str, members: Sequence[Member]) -> None:
        self._job, self._remote, self._tip = job, remote, tip
        self._members = {it.id: it for it in members}
        self._merge_one = cache(self._merge_onto)
        job.mirror.recipe(remote.default_sha)  # one that cannot be read ends the trial here

    def conflict(self, batch: Batch) -> BatchFailure | None:
        if not (files := self._merged(batch).conflicts):
            return None
        names = storable(clip(", ".join(files), 500))
        return BatchFailure(None, f"the merge conflicts in {names}")

    def test(self, batch: Batch, only: str | None) -> BatchFailure | None:
        job, mirror, sha = self._job, self._job.mirror, self._merged(batch).sha
        recipe = mirror.recipe(self._remote.default_sha, to_install=sha)
        gates: list[Gate | None] = [
            gate
            for gate in recipe.gates
            if not gate.paths or changes_any(mirror, gate, self._tip, sha)
        ]
        if only:
            # With no such Gate, it was the install or the setup that failed.
            gates = [next((gate for gate in recipe.gates if gate.name == only), None)]
        checkout = GateCheckout(job, self._remote, recipe, sha, "trial")
        for gate in gates:
            # In the search for whom to blame, a pass elsewhere would hide a fault of this host.
            afresh = bool(only) and not has_passed_here(job, gate)
            result = self._run(checkout, recipe, gate, sha, batch, afresh=afresh)
            if result and not result.passed:
                output = "\n\n".join(filter(None, (result.stdout_tail, result.stderr_tail)))
                return BatchFailure(result.gate, result.describe(), output)
        return None

    def _run(
        self,
        checkout: GateCheckout,
        recipe: Recipe,
        gate: Gate | None,
        sha: str,
        batch: Batch,
        *,
        afresh: bool,
    ) -> GateResult | None:
        """None if these files are known to pass."""
        job = self._job
        digest = replace(recipe, gates=(gate,) if gate else ()).digest()
        question = BaseGate(job.work.repository_id, job.mirror.tree_of(sha), digest)
        if not afresh and job.read(lambda c: trial_results.has_passed(c, question)):
            return None
        known = gate and not afresh and self._passed_on_a_branch(recipe, gate, question.sha, batch)
        result = None if known else checkout.run(gate) if gate else checkout.prepare()

        def record(connection: Connection) -> None:
            if result is None or result.passed:
                trial_results.note_passed(connection, job.claim, question)
            if result:
                tasks = [self._members[it].identifier for it in batch]
                facts = {"tasks": tasks, "passed": result.passed, **asdict(result)}
                job.event(connection, "trial_gate", **facts)

        job.record(record)
        return result

    def _passed_on_a_branch(self, recipe: Recipe, gate: Gate, tree: str, batch: Batch) -> bool:
        """As it has when the batch is one Task, or one stack, on top of the base."""
        mirror, digest = self._job.mirror, recipe.digest()
        same = [
            it for it in map(self._members.__getitem__, batch) if mirror.tree_of(it.sha) == tree
        ]
        return self._job.read(
            lambda c: any(gate_results.pass_of(c, it.id, it.sha, gate, digest) for it in same)
        )

    def _merged(self, batch: Batch) -> merge.Merge:
        """Or the first merge that conflicts."""
        merged = merge.Merge(self._tip)
        for task_id in batch:
            if (merged := self._merge_one(merged.sha, task_id)).conflicts:
                break
        return merged

    def _merge_onto(self, ours: str, task_id: int) -> merge.Merge:
        member, mirror = self._members[task_id], self._job.mirror
        subject = f"Merge branch '{member.branch}'"
        if not (merged := merge.merge(mirror, ours, [member.sha], subject)).conflicts:
            return merged

        def already_on_the_base(_: Mirror, side: str, __: str) -> list[str]:
            return squashed(mirror, side, self._tip) if side == member.sha else []

        # Only now, since it is slow to find what was squashed.
        return merge.merge(mirror, ours, [member.sha], subject, squashed=already_on_the_base)
