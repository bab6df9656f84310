"""Gathering the evidence on a commit that has passed its Gates."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from hashlib import sha256

from sqlalchemy import Connection

from foreman.checks import evidence as kept
from foreman.evidence.examine import Rules, examine
from foreman.git import diffs
from foreman.model.checks.evidence import DiffSize, Evidence
from foreman.model.checks.finding import Finding
from foreman.model.checks.revisions import after_evidence
from foreman.model.dispatch import GateResult
from foreman.model.ending import Ending
from foreman.model.recipe.recipe import Gate
from foreman.model.secrets.redaction import redact
from foreman.queue import tasks
from foreman.steps.change.gates import before_the_restack, triggered
from foreman.steps.job import Job
from foreman.steps.progress import Progress
from foreman.steps.run_gate import GateCheckout
from foreman.steps.workspace.setup import recipe_for
from foreman.text import storable

_MOST_FILES = 300


def gather_evidence(job: Job, progress: Progress) -> Ending | None:
    """None unless the change weakened a check."""
    findings = evidence_on(job, progress).findings
    return after_evidence(job.task, findings, job.work.brief, hands_off=job.work.hands_off)


def evidence_on(job: Job, progress: Progress, sent_back: Sequence[str] = ()) -> Evidence:
    """`sent_back` are earlier commits that had to be fixed, besides those in the Task's events."""
    work, recipe, sha = job.work, progress.attempt.recipe, progress.branch.head_sha
    assert sha, "the Gates have run on it"
    assert progress.remote
    start = job.mirror.fork_point(progress.branch.base_sha, sha)
    rules = Rules(triggered(job, progress, sha), work.own_gates, recipe.protected, work.may_change)
    checks = _digest(
        job.mirror.tree_of(start),
        recipe.digest(),
        asdict(rules),
        asdict(work.contract),
        work.brief.recheck,
    )
    known = job.read(lambda connection: kept.at(connection, work.owner_id, sha, checks))
    tip = progress.remote.branches.get(work.base_branch or progress.remote.default_branch)
    found = known
    if not found and (twin := before_the_restack(job, sha)):
        found = job.read(lambda connection: kept.at(connection, work.owner_id, twin, checks))
    found = found or _examine(job, progress, start, sha, rules, sent_back)
    found = replace(found, sha=sha, start=start, base_tip=tip if tip == start else None)

    def record(connection: Connection) -> None:
        kept.record(connection, work.owner_id, checks, found)
        if not known:
            job.event(connection, "evidence", **asdict(found))

    job.record(record)
    return found


def _examine(
    job: Job, progress: Progress, start: str, sha: str, rules: Rules, sent_back: Sequence[str]
) -> Evidence:
    mirror, attempt, remote = job.mirror, progress.attempt, progress.remote

    def run(commit: str, gates: Sequence[Gate]) -> GateResult | None:
        assert remote
        recipe, name = recipe_for(job, attempt, commit), progress.branch.name
        checkout = GateCheckout(job, remote, recipe, commit, "evidence", name)
        return next((ran for ran in map(checkout.run, gates) if not ran.passed), None)

    faulted = job.read(lambda c: kept.faulted_commits(c, job.claim.task_id))
    before_fixes = [
        (mirror.fork_point(progress.branch.base_sha, earlier), earlier)
        for earlier in (*sent_back, *faulted)
        if earlier != sha and mirror.has(earlier)
    ]
    proof, findings = examine(mirror, start, sha, rules, run, before_fixes)
    contract = job.read(lambda connection: tasks.get(connection, job.work.owner_id)).contract
    files = diffs.changed_files(mirror, start, sha)
    return Evidence(
        sha=sha,
        start=start,
        change=_digest(diffs.patch_id(mirror, start, sha), asdict(contract)),
        size=DiffSize(len(files), sum(it.added for it in files), sum(it.removed for it in files)),
        files=[_safe(job, it.path) for it in files[:_MOST_FILES]],
        proof=proof,
        findings=[_safe_finding(job, finding) for finding in findings],
        base_tip=None,
    )


def _digest(*facts: object) -> str:
    return sha256(json.dumps(facts).encode()).hexdigest()[:32]


def _safe_finding(job: Job, finding: Finding) -> Finding:
    path = finding.path and _safe(job, finding.path)
    return replace(finding, text=_safe(job, finding.text), path=path)


def _safe(job: Job, text: str) -> str:
    return storable(redact(text, job.secrets))
