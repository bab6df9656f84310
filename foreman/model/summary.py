"""The Run summary: what a person finds when the Run has gone quiet."""

from collections.abc import Sequence
from dataclasses import dataclass

from foreman.model.tasks import TaskState, identifier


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
    # Ready, but no Account can take it until a person acts.
    stuck: bool = False

    @property
    def identifier(self) -> str:
        return identifier(self.id)


@dataclass(frozen=True)
class Summary:
    ready: Sequence[TaskView]
    needing_person: Sequence[TaskView]
    waiting: Sequence[TaskView]
    done: Sequence[TaskView]


def summarise(tasks: Sequence[TaskView], only_task_id: int | None) -> Summary:
    """A Run of one dispatch answers for its one Task, and for that Task's being handed off."""
    tasks = [task for task in tasks if only_task_id in (None, task.id)]

    def needs_person(task: TaskView) -> bool:
        unfinished = only_task_id is not None and task.state == TaskState.TODO
        return task.state == TaskState.BLOCKED or task.stuck or unfinished

    return Summary(
        ready=[task for task in tasks if task.state == TaskState.IN_REVIEW],
        needing_person=[task for task in tasks if needs_person(task)],
        waiting=[t for t in tasks if t.state == TaskState.TODO and not needs_person(t)],
        done=[task for task in tasks if task.state == TaskState.DONE],
    )
