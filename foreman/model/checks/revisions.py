"""Blocking findings: when they go back to the Worker, and when the Task is held for a person."""

from collections.abc import Sequence

from foreman.model import ending as endings
from foreman.model.checks.finding import Finding, Severity, with_severity
from foreman.model.checks.review import ReviewRound, ReviewStatus
from foreman.model.dispatch import DispatchBrief, Stage, Step
from foreman.model.ending import Ending, Successor
from foreman.model.outcome import Outcome
from foreman.model.remedies import INSTRUCTIONS
from foreman.text import clip, one_line, plural

# How often each may go back to the Worker.
_MOST_REVISIONS = {Outcome.WEAKENED: 1, Outcome.REJECTED: 2}
_MOST_FINDINGS = 50


def after_evidence(
    task: str, findings: Sequence[Finding], brief: DispatchBrief, *, hands_off: bool
) -> Ending | None:
    """None if no check was weakened. With `hands_off`, the commit may be a person's."""
    if not (blocking := with_severity(findings, Severity.BLOCKING)):
        return None
    files = clip(one_line(", ".join(dict.fromkeys(it.path or "" for it in blocking))), 1000)
    cause = f"it passes only with checks that it weakened, in {files}."
    if not hands_off and (again := _revision(Outcome.WEAKENED, cause, blocking, brief)):
        return again
    remedy = (
        "If that is meant, list those files in the Task's may_change, and submit its plan again. "
        f"If not: opsee foreman retry {task} {INSTRUCTIONS}"
    )
    return endings.blocked(Outcome.WEAKENED, cause, remedy)


def after_review(
    task: str, rounds: Sequence[ReviewRound], brief: DispatchBrief, *, hands_off: bool
) -> Ending:
    """From the last of the Task's `rounds`."""
    *earlier, last = rounds
    if last.passed:
        return endings.completed()
    if last.status == ReviewStatus.NO_ANSWER:
        cause = f"the Reviewer gave no answer: {last.reason}"
        if earlier and (earlier[-1].status, earlier[-1].change) == (last.status, last.change):
            return endings.blocked(Outcome.NO_REVIEW, cause)
        return Ending(Outcome.NO_REVIEW, cause, Successor(stage=Stage.TURN))
    if last.status == ReviewStatus.QUESTION:
        asked = _listed(with_severity(last.findings, Severity.QUESTION))
        return endings.blocked(Outcome.REVIEW_QUESTION, f"the Reviewer asks: {asked}")
    blocking = with_severity(last.findings, Severity.BLOCKING)
    cause = f"the Reviewer has {plural(len(blocking), 'blocking finding')}: {_listed(blocking)}"
    if not hands_off and (again := _revision(Outcome.REJECTED, cause, blocking, brief)):
        return again
    remedy = f"Push a fix, or say what to do with: opsee foreman retry {task} {INSTRUCTIONS}"
    return endings.blocked(Outcome.REJECTED, f"{cause.rstrip('.')}.", remedy)


def _revision(
    why: Outcome, cause: str, findings: Sequence[Finding], brief: DispatchBrief
) -> Ending | None:
    if brief.revised.count(why) >= _MOST_REVISIONS[why]:
        return None
    told = [clip(str(finding), 2000) for finding in findings[:_MOST_FINDINGS]]
    revise = DispatchBrief(revised=[*brief.revised, why], findings=told)
    return Ending(why, cause, Successor(Step.REVISE, Stage.TURN, brief=revise))


def _listed(findings: Sequence[Finding]) -> str:
    return clip(one_line("; ".join(map(str, findings))), 1500)
