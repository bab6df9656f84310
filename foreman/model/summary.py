"""The Run summary: what a person finds when the Run has gone quiet."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from foreman.model.remedies import abridged, closed
from foreman.model.situation import Section, Situation, situation_of
from foreman.model.task import TaskState
from foreman.model.task_view import TaskView


class Listed(NamedTuple):
    task: TaskView
    situation: Situation

    @property
    def reason(self) -> str:
        """In brief, and closed if a remedy follows."""
        if self.task.ready:
            return abridged(self.task.reason or "")
        said = abridged(self.situation.reason)
        return closed(said) if said and self.situation.remedy else said


@dataclass(frozen=True)
class Summary:
    ready: Sequence[Listed]
    needing_person: Sequence[Listed]
    waiting: Sequence[Listed]
    done: Sequence[Listed]
    # The exit code's question. A Run of one dispatch answers only for its one Task.
    failed: bool
    running: Sequence[Listed]
    dropped: Sequence[Listed]
    not_ready: Sequence[Listed]

    @property
    def next_merge(self) -> str | None:
        """The first Task to merge of those that are all that some other Task waits for."""
        ready = {it.task.identifier for it in self.ready}
        awaited: set[str] = set()
        for task, _ in self.going_on:
            if (blockers := {it.identifier for it in task.blockers}) <= ready:
                awaited |= blockers
        lowest = (it.task.identifier for it in self.ready if not it.task.blockers)
        return next((it for it in lowest if it in awaited), None)

    @property
    def going_on(self) -> list[Listed]:
        """Those of `waiting` that nobody has to start."""
        return [it for it in self.waiting if it.situation.section == Section.WAITING]

    @property
    def unstarted(self) -> list[Listed]:
        return [it for it in self.waiting if it.situation.section == Section.UNSTARTED]


def summarise(tasks: Sequence[TaskView], only_task_id: int | None) -> Summary:
    def needs_person(it: Listed) -> bool:
        unfinished = it.task.id == only_task_id and it.task.state == TaskState.TODO
        return it.situation.needs_person or unfinished

    def others(*sections: Section) -> list[Listed]:
        return [it for it in listed if it.situation.section in sections and not needs_person(it)]

    listed = [Listed(task, situation_of(task)) for task in tasks]
    needing = sorted(filter(needs_person, listed), key=lambda it: not it.situation.questions)
    return Summary(
        ready=sorted(others(Section.READY), key=lambda it: it.task.position),
        needing_person=needing,
        waiting=others(Section.WAITING, Section.UNSTARTED),
        done=others(Section.DONE),
        failed=any(only_task_id in (None, it.task.id) for it in needing),
        running=others(Section.RUNNING),
        dropped=others(Section.DROPPED),
        not_ready=others(Section.NOT_READY),
    )
