"""What the Foreman's own commit statuses should say."""

from dataclasses import dataclass

from foreman.checks.results import Results
from foreman.model.checks.ci import CiState
from foreman.model.checks.evidence import Evidence
from foreman.model.checks.finding import Severity, with_severity
from foreman.model.checks.readiness import Standing
from foreman.model.checks.review import ReviewRound, ReviewStatus
from foreman.model.forge import CheckState
from foreman.model.task import Kind, TaskState
from foreman.pull_requests.rows import PullRequestRow


@dataclass(frozen=True)
class Status:
    """Its summary may hold an agent's text."""

    state: CheckState
    summary: str

    @classmethod
    def of(cls, passed: bool, summary: str) -> "Status":
        return cls(CheckState.PASSED if passed else CheckState.FAILED, summary)

    @property
    def passed(self) -> bool:
        return self.state == CheckState.PASSED


READY = Status.of(True, "Ready to review")
# The status sums up CI too, so a branch's protection must not take it for a pass.
CI_UNREAD = Status(CheckState.PENDING, "Its checks passed, but CI could not be read.")


def of_readiness(row: PullRequestRow, results: Results) -> Status | None:
    """None for what is never judged, such as Learnings, and for a Task that is done."""
    if row.kind != Kind.TASK or row.task_state == TaskState.DONE:
        return None
    if row.task_state in (TaskState.BLOCKED, TaskState.DROPPED):
        return Status.of(False, f"Not ready: {row.reason or f'it is {row.task_state}.'}")
    readiness = results.readiness
    if readiness is None:
        return Status(CheckState.PENDING, "Not ready: it is being worked on.")
    if readiness.ready:
        return CI_UNREAD if results.ci.state == CiState.UNREADABLE else READY
    state = CheckState.FAILED if readiness.standing == Standing.HELD else CheckState.PENDING
    return Status(state, f"Not ready: {readiness.reason}")


def of_evidence(evidence: Evidence) -> Status:
    if blocking := with_severity(evidence.findings, Severity.BLOCKING):
        return Status.of(False, str(blocking[0]))
    return Status.of(True, f"No blocking finding. New tests: {evidence.proof}")


def of_review(review: ReviewRound) -> Status:
    if review.status == ReviewStatus.SKIPPED:
        return Status.of(True, f"Not reviewed: {review.reason}")
    if review.answer is None:
        return Status.of(False, f"No answer, which is not an approval: {review.reason}")
    if review.status == ReviewStatus.APPROVED:
        return Status.of(True, f"Approved, with {review.answer.risk} risk")
    asks = review.status == ReviewStatus.QUESTION
    [first, *_] = with_severity(review.findings, Severity.QUESTION if asks else Severity.BLOCKING)
    return Status.of(False, f"{'A question for a person' if asks else 'Rejected'}: {first}")
