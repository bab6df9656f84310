"""A Task as people see it: all the facts from which its situation follows."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from foreman.model.checks.evidence import DiffSize
from foreman.model.checks.finding import Finding
from foreman.model.checks.readiness import Standing
from foreman.model.scheduling.wait_reasons import Wait
from foreman.model.task import PROJECT_KEY, BlockedOn, TaskState, identifier


@dataclass(frozen=True)
class OpenDispatch:
    state: str
    doing: str
    is_terminal: bool = False
    host: str | None = None
    account: str | None = None
    seconds: float | None = None  # since it was claimed
    expires_at: datetime | None = None
    lapsed: bool = False


@dataclass(frozen=True)
class Blocker:
    identifier: str
    state: TaskState


@dataclass(frozen=True)
class TaskView:
    id: int
    initiative: int
    key: str
    title: str
    state: TaskState
    priority: str
    attempts: int
    branch: str | None
    reason: str | None
    labels: tuple[str, ...]
    after: tuple[int, ...]
    # Of those, the ones that are not merged.
    blockers: Sequence[Blocker] = ()
    dispatch: OpenDispatch | None = None
    # Why its Dispatch is still queued, or why its trial cannot start.
    wait: Wait | None = None
    # It lacks the label that lets it start, or its Run is confined to another Task.
    unstarted: bool = False
    attached_by: str | None = None
    # Handed off from a repository whose recipe has no Gates.
    ungated: bool = False
    project: str = PROJECT_KEY
    pull_request: str | None = None
    blocked_on: BlockedOn | None = None
    remedy: str | None = None
    # Of a blocked Task: what it asks, whole, and what its Worker said besides.
    questions: Sequence[str] = ()
    context: str | None = None
    failed_a_check: bool = False
    fixes_under_way: bool = False
    # The Task whose Defect it fixes, and the feature run that it is a slice of.
    lands_on: str | None = None
    feature_run: str | None = None
    # None unless it is in review.
    standing: Standing | None = None
    # Its place in the order in which it was tested with the others.
    position: int = 0
    # Of its latest commit.
    risk: str | None = None
    diff: DiffSize | None = None
    findings: Sequence[Finding] = ()
    # Of a ready Task: the checks that had nothing to say, and so did not hold it.
    caveats: Sequence[str] = ()

    @property
    def ready(self) -> bool:
        return self.standing == Standing.READY

    @property
    def identifier(self) -> str:
        return identifier(self.id, self.project)
