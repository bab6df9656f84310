"""The morning review, grouped by what a person does with each thing."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, TypeVar

from foreman.model.checks.evidence import DiffSize
from foreman.model.checks.finding import Finding
from foreman.model.checks.readiness import Standing
from foreman.model.scheduling.breakers import Halt
from foreman.views.morning.together import Together

if TYPE_CHECKING:  # the CLI reads this module, and would be slow to load the database's
    from foreman.checks.results import TurnReport

NOTHING_WAITS = "Nothing is waiting for you."
# With more Hand-offs than this, each is shown in brief.
MOST_IN_FULL = 3
# An InitiativeReview's lists of Tasks.
LISTS = ("held", "blocked", "stalled", "ready", "not_ready", "running", "waiting", "unstarted")

_TALLY = {
    "needing you": ("held", "blocked", "stalled"),
    "ready to merge": ("ready",),
    "not ready yet": ("not_ready",),
    "running": ("running",),
    "waiting": ("waiting",),
    "not started": ("unstarted",),
    "done": ("done",),
    "dropped": ("dropped",),
}
_VERDICTS = {
    "passed": "verified in a browser",
    "defects": "the Verifier found Defects",
    "no_verdict": "the Verifier gave no Verdict",
}


class _HasAReason(Protocol):
    @property
    def reason(self) -> str | None: ...

    @property
    def remedy(self) -> str | None: ...


Stopped = TypeVar("Stopped", bound=_HasAReason)


@dataclass(frozen=True)
class Fault:
    text: str
    remedy: str | None


@dataclass(frozen=True)
class ListedTask:
    task: str
    title: str
    reason: str
    remedy: str | None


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
    questions: Sequence[str]
    context: str | None
    stack: str | None = None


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
    fixed: bool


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
    stalled: Sequence[ListedTask]
    unstarted: Sequence[ListedTask]
    running: Sequence[ListedTask]
    waiting: Sequence[ListedTask]

    @property
    def wants_a_person(self) -> bool:
        wanted = self.halt, self.learnings_branch, self.feature and self.feature.attention
        return any((self.ready, self.held, self.blocked, self.stalled, self.unstarted, *wanted))

    @property
    def outstanding(self) -> bool:
        return self.wants_a_person or bool(self.not_ready)


@dataclass(frozen=True)
class Morning:
    initiatives: Sequence[InitiativeReview]
    # Those that have nothing for a person yet.
    moving: Sequence[InitiativeReview]
    faults: Sequence[Fault]

    @property
    def wants_a_person(self) -> bool:
        return bool(self.faults) or any(it.wants_a_person for it in self.initiatives)


def alike(tasks: Iterable[Stopped]) -> list[list[Stopped]]:
    """Those with the same reason and remedy, so that each is said once."""
    groups: dict[tuple[str | None, str | None], list[Stopped]] = defaultdict(list)
    for task in tasks:
        groups[task.reason, task.remedy].append(task)
    return list(groups.values())


def tally(sections: Mapping[str, int]) -> str:
    """From how many Tasks are in each section."""
    counted = ((sum(sections.get(it, 0) for it in those), said) for said, those in _TALLY.items())
    return ", ".join(f"{count:,} {said}" for count, said in counted if count) or "no Tasks"


def halted(halts: Sequence[Halt]) -> str | None:
    return "; ".join(halt.reason.rstrip(".") for halt in halts) or None


def checks_passed(gates: Sequence[str], verdict: str | None) -> str:
    """For a Task in review. No check is not a failed check, but it must be said."""
    unchecked = "Unchecked: no Gates ran on its latest commit"
    passed = f"Gates passed: {', '.join(gates)}" if gates else unchecked
    if verdict in _VERDICTS:
        return f"{passed if gates else 'No Gates ran'}; {_VERDICTS[verdict]}"
    return passed
