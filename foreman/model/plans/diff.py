"""What submitting a plan again does to the Tasks that it already made."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from foreman.model.plans.plan import PlannedTask, as_key, composed, slug
from foreman.model.repository import parse_repository
from foreman.model.task import TaskState


class Change(StrEnum):
    ADDED = "added"
    REWRITTEN = "rewritten"
    REOPENED = "reopened"
    UNCHANGED = "unchanged"
    KEPT = "kept"  # the plan differs, but the Task has started or follows an issue
    RELABELLED = "relabelled"  # it has started, and only its labels or priority change
    LEFT_OUT = "dropped"  # by a reconcile: it goes to the Inbox, and is not given up
    # The plan marks it as finished.
    DONE = "done"
    ABANDONED = "abandoned"
    TICKED = "ticked"  # but it has started, so it is left as it is


@dataclass(frozen=True)
class StoredTask:
    id: int
    planned: PlannedTask
    state: TaskState
    started: bool
    mirrored: bool = False
    follows: str | None = None  # the key of its issue, for as long as the mirror exists

    @property
    def is_movable(self) -> bool:
        """Whether it can leave its Initiative."""
        waiting = self.state in (TaskState.TODO, TaskState.BLOCKED)
        return waiting and not self.started and not self.mirrored


def with_stored_names(
    planned: Sequence[PlannedTask], stored: Mapping[str, StoredTask]
) -> list[PlannedTask]:
    """With each key and text as the store has it, where only the encoding of accents differs."""
    keys = {as_key(key): key for key in stored}
    for key, old in stored.items():
        # A key that was made from a title whose accents followed their letters broke at each one.
        if key == "-".join(re.findall(r"[^\W_]+", old.planned.title.lower())):
            keys.setdefault(slug(old.planned.title), key)
    keys |= {key: key for key in stored}
    tasks = []
    for task in planned:
        after = frozenset(keys.get(key, key) for key in task.after)
        new = replace(task, key=keys.get(task.key, task.key), after=after)
        if (same := stored.get(new.key)) and _composed(same.planned) == _composed(new):
            new = replace(new, title=same.planned.title, contract=same.planned.contract)
        tasks.append(new)
    return tasks


def _composed(task: PlannedTask) -> list[str]:
    return [composed(text) for text in (task.title, *vars(task.contract).values())]


def respelt(planned: PlannedTask, stored: StoredTask | None, home: str | None) -> PlannedTask:
    """With its repository written as the store has it, so that a new spelling is no change.
    `home` is the Initiative's repository."""
    if planned.repo is None:
        return planned
    identity = parse_repository(planned.repo).identity
    if home and identity == parse_repository(home).identity:
        return replace(planned, repo=None)
    known = stored.planned.repo if stored else None
    same = known is not None and identity == parse_repository(known).identity
    return replace(planned, repo=known) if same else planned


def is_moved(planned: PlannedTask, stored: StoredTask) -> bool:
    return (planned.repo, planned.base) != (stored.planned.repo, stored.planned.base)


def as_synced(issue: PlannedTask, old: PlannedTask) -> PlannedTask:
    """An issue says all of a Task but these."""
    return replace(issue, repo=old.repo, base=old.base, check=old.check, may_change=old.may_change)


def departs_from_issue(planned: PlannedTask, stored: StoredTask) -> bool:
    """Whether the next sync would undo it."""
    return stored.follows is not None and as_synced(planned, stored.planned) != stored.planned


def change_for(planned: PlannedTask, stored: StoredTask | None) -> Change:
    if stored is None:
        return Change.ADDED
    if planned == stored.planned:
        return Change.UNCHANGED
    if departs_from_issue(planned, stored) or (stored.started and is_moved(planned, stored)):
        return Change.KEPT
    if stored.state == TaskState.BLOCKED:
        reworded = planned.wording != stored.planned.wording
        return Change.REOPENED if reworded or is_moved(planned, stored) else Change.REWRITTEN
    if stored.state == TaskState.TODO and not stored.started:
        return Change.REWRITTEN
    return Change.KEPT
