"""The morning review, grouped by what a person does with each thing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

from foreman.model.checks.evidence import DiffSize
from foreman.model.checks.finding import Finding
from foreman.model.checks.readiness import Standing
from foreman.model.scheduling.breakers import Halt
from foreman.model.summary import TaskView
from foreman.model.task import TaskState
from foreman.views.together import Together

if TYPE_CHECKING:  # the CLI reads this module, and would be slow to load the database's
    from foreman.checks.results import TurnReport

_VERDICTS = {
    "passed": "verified in a browser",
    "defects": "the Verifier found Defects",
    "no_verdict": "the Verifier gave no Verdict",
}


class Group(StrEnum):
    READY = "ready"
    HELD = "held"  # handed off, but a check failed, so it is not offered for review
    NOT_READY = "not_ready"  # it waits for a check, or for another Task
    BLOCKED = "blocked"


@dataclass(frozen=True)
class ReviewedCriterion:
    criterion: str
    met: bool
    evidence: str


@dataclass(frozen=True)
class ReviewedTask:
    task: str
    title: str
    attempts: int
    branch: str | None
    pull_request: str | None
    summary: str | None
    gates: Sequence[str]
    verdict: str | None
    reason: str | None
    merge_after: Sequence[str]
    remedy: str | None
    ready: bool
    standing: Standing | None
    risk: str | None
    reviewer: str | None
    review_summary: str | None
    not_reviewed: str | None
    diff: DiffSize | None
    files: Sequence[str]
    criteria: Sequence[ReviewedCriterion]
    proof: str | None
    findings: Sequence[Finding]
    ci: str
    ci_failed: Sequence[str]
    boundaries: str | None
    reports: Sequence["TurnReport"]
    doubts: Sequence[str]


@dataclass(frozen=True)
class ReviewedDefect:
    id: int
    task: str
    task_title: str
    title: str
    steps: str
    expected: str
    observed: str
    screenshot_name: str | None
    fix: str | None
    fix_state: str | None


@dataclass(frozen=True)
class ReviewedEvent:
    at: str
    text: str


@dataclass(frozen=True)
class ReviewedLearning:
    task: str | None
    text: str


@dataclass(frozen=True)
class ReviewedFeature:
    run_id: str
    status: str
    attention: str | None
    remedy: str | None
    pull_request: str | None


@dataclass(frozen=True)
class InitiativeReview:
    initiative: int
    title: str
    counts: Mapping[str, int]
    halt: str | None
    ready: Sequence[ReviewedTask]
    held: Sequence[ReviewedTask]
    blocked: Sequence[ReviewedTask]
    defects: Sequence[ReviewedDefect]
    breakers: Sequence[ReviewedEvent]
    accounts: Sequence[ReviewedEvent]
    learnings: Sequence[ReviewedLearning]
    learnings_pull_request: str | None
    learnings_branch: str | None
    feature: ReviewedFeature | None
    not_ready: Sequence[ReviewedTask]
    together: Sequence[Together]

    @property
    def outstanding(self) -> bool:
        wanted = self.halt, self.learnings_branch, self.feature and self.feature.attention
        return any((self.ready, self.held, self.not_ready, self.blocked, *wanted))


def group_for(task: TaskView, failed_a_check: bool, *, is_fix: bool) -> Group | None:
    """A Defect's fix is reviewed with the Task that it is for."""
    if task.standing == Standing.HELD:
        return Group.HELD
    if task.state == TaskState.IN_REVIEW and not task.stuck:
        return None if is_fix else Group.READY if task.ready else Group.NOT_READY
    if task.state == TaskState.BLOCKED:
        return Group.HELD if task.branch and failed_a_check else Group.BLOCKED
    return Group.BLOCKED if task.stuck else None


def halted(halts: Sequence[Halt]) -> str | None:
    return "; ".join(halt.reason.rstrip(".") for halt in halts) or None


def checks_passed(gates: Sequence[str], verdict: str | None) -> str:
    """For a Task in review. No check is not a failed check, but it must be said."""
    unchecked = "Unchecked: no Gates ran on its latest commit"
    passed = f"Gates passed: {', '.join(gates)}" if gates else unchecked
    if verdict in _VERDICTS:
        return f"{passed if gates else 'No Gates ran'}; {_VERDICTS[verdict]}"
    return passed


def progress(counts: Mapping[str, int]) -> str:
    words = {"done": "done", "in_review": "in review", "running": "running", "blocked": "blocked"}
    parts = [
        (counts.get(state), word)
        for state, word in (words | {"todo": "to do", "dropped": "dropped"}).items()
    ]
    return ", ".join(f"{count:,} {word}" for count, word in parts if count) or "no Tasks"
