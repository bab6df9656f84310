"""The merged feature, tried in a browser by the Verifier that any Task gets."""

from dataclasses import replace

from foreman.checks import verdicts
from foreman.features.answers import BrowserVerdict
from foreman.features.results import Failed, Result, Unverified
from foreman.features.state import FeatureHalt
from foreman.features.steps.order import OrderContext
from foreman.model.checks.verdict import KeptDefect, RoundStatus
from foreman.steps.change.verification import NO_START
from foreman.steps.verify.verify import hold_round
from foreman.steps.workspace.prepare import current_attempt
from foreman.text import clip

_PART_CHARS = 4000


def verify(context: OrderContext) -> Result:
    job, task_id = context.job, context.job.claim.task_id
    remote = context.list_remote()
    context.fetch(remote, context.feature.branch, context.order.head)
    attempt = current_attempt(job, None, remote)
    if reason := verdicts.why_skipped(attempt.recipe, job.work.contract.verification):
        return Unverified(reason)
    if not attempt.recipe.start:
        return FeatureHalt(cause="failed", reason=f"It cannot be verified: {NO_START}")
    assert job.work.branch, "the branch is opened first"
    branch = replace(job.work.branch, head_sha=context.order.head)
    job.work = replace(job.work, attempt=attempt, branch=branch)
    hold_round(job)
    last = job.read(lambda connection: verdicts.latest(connection, [task_id]))[task_id]
    if last.status not in (RoundStatus.PASSED, RoundStatus.DEFECTS):
        return Failed(f"verification gave no Verdict: {last.summary}")
    return BrowserVerdict(
        verdict="FAIL" if last.defects else "PASS",
        summary=clip(last.summary.strip(), _PART_CHARS) or "The Verifier gave no summary.",
        required_fixes=[_as_fix(defect) for defect in last.defects],
    )


def _as_fix(defect: KeptDefect) -> str:
    parts = {"Steps": defect.steps, "Expected": defect.expected, "Observed": defect.observed}
    lines = (f"{name}: {clip(text, _PART_CHARS)}" for name, text in parts.items())
    return "\n".join([f"A Defect was seen in the browser: {defect.title}", *lines])
