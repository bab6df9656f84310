"""The Run summary: what a person finds when the Run has gone quiet."""

from collections.abc import Sequence
from dataclasses import dataclass

from foreman.model.checks.evidence import DiffSize
from foreman.model.checks.finding import Finding
from foreman.model.checks.readiness import Standing
from foreman.model.task import PROJECT_KEY, BlockedOn, TaskState, identifier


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
    # It waits for something that will not come until a person acts.
    stuck: bool = False
    # Handed off from a repository whose recipe has no Gates.
    ungated: bool = False
    project: str = PROJECT_KEY
    pull_request: str | None = None
    blocked_on: BlockedOn | None = None
    remedy: str | None = None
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

    @property
    def remedy_to_add(self) -> str | None:
        """For showing after its reason, which may have given the remedy already."""
        return None if self.remedy and self.remedy in (self.reason or "") else self.remedy


@dataclass(frozen=True)
class Summary:
    ready: Sequence[TaskView]
    needing_person: Sequence[TaskView]
    waiting: Sequence[TaskView]
    done: Sequence[TaskView]
    # The exit code's question. A Run of one dispatch answers only for its one Task.
    failed: bool
    running: Sequence[TaskView] = ()
    dropped: Sequence[TaskView] = ()
    # In review, and waiting for a check or for another Task.
    not_ready: Sequence[TaskView] = ()


def summarise(
    tasks: Sequence[TaskView], only_task_id: int | None, *, quiet: bool = True
) -> Summary:
    def needs_person(task: TaskView) -> bool:
        unfinished = task.id == only_task_id and task.state == TaskState.TODO
        # In a quiet Run, a running Task is one that a person has attached to.
        attached = quiet and task.state == TaskState.RUNNING
        # Nor is any answer on its way.
        held = task.standing == Standing.HELD or (quiet and task.standing == Standing.PENDING)
        return task.state == TaskState.BLOCKED or attached or held or task.stuck or unfinished

    return Summary(
        ready=sorted((task for task in tasks if task.ready), key=lambda task: task.position),
        needing_person=[task for task in tasks if needs_person(task)],
        waiting=[t for t in tasks if t.state == TaskState.TODO and not needs_person(t)],
        done=[task for task in tasks if task.state == TaskState.DONE],
        failed=any(needs_person(task) for task in tasks if only_task_id in (None, task.id)),
        dropped=[task for task in tasks if task.state == TaskState.DROPPED],
        running=[t for t in tasks if t.state == TaskState.RUNNING and not needs_person(t)],
        not_ready=[t for t in tasks if t.standing and not t.ready and not needs_person(t)],
    )
