"""What an issue, as it now stands, means for the Task that follows it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from foreman.issues.config import STATUS_NAMES, History, Issue, IssueComment, IssueSync
from foreman.model.plans.markdown import read_contract
from foreman.model.plans.plan import MAX_LABELS, MAX_NAME_CHARS, PlannedTask, own_labels
from foreman.model.task import FINISHED, Priority, TaskState
from foreman.text import clip, one_line, storable

# In each comment that the Foreman posts. A reply that quotes one is not one.
MARKER = re.compile(r"^(?!>).{0,10}opsee-write-([0-9a-f]{32})", re.MULTILINE)
STATUS_OPENING = "**Foreman: "

_PRIORITY = re.compile(r"priority[\s:/_-]+(\w+)|(p[0-3])", re.IGNORECASE)
_PRIORITIES = {level.name.lower(): level for level in Priority} | {
    "urgent": Priority.CRITICAL,
    **{f"p{rank}": Priority(4 - rank) for rank in range(4)},
}


@dataclass(frozen=True)
class SeenIssue:
    """An issue with all that surrounds it. Only an open issue has a `history`."""

    issue: Issue
    history: History | None = None
    blockers: Sequence[str] = ()  # the keys of the open issues that block it
    remarks: Sequence[IssueComment] = ()
    writers: Collection[str] = ()  # of the people above, those with write access


@dataclass(frozen=True)
class Link:
    """A synced Task, and what the sync remembers of its issue."""

    task_id: int
    state: TaskState
    # Whether the Foreman has taken the dispatch label off, so that its absence means nothing.
    taken: bool = False
    labelling: str = ""  # the labelling that was last acted on
    approved: str = ""  # the wording that was last accepted
    refreshing: bool = False  # a host is about to start its turn


class Move(Enum):
    NOTHING = auto()
    HOLD = auto()  # it waits, as it is
    CANCEL = auto()
    REFUSE = auto()
    FORGET = auto()  # it was dropped, and its issue, labelled again, is to get a new Task
    FOLLOW = auto()  # it takes the issue's text, priority, pins and blockers
    RELABEL = auto()  # it follows, and is Ready again
    ANSWER = auto()  # the same, because someone replied


def decide(
    sync: IssueSync, seen: SeenIssue, link: Link, fresh: Collection[str]
) -> tuple[Move, str]:
    """And the reason. `fresh` are the ids of the remarks that the Task has not had before."""
    issue = seen.issue
    if link.state in FINISHED:
        again = (
            issue.wears(sync.label) and seen.history and seen.history.labelled.id != link.labelling
        )
        return Move.FORGET if again and link.state == TaskState.DROPPED else Move.NOTHING, ""
    if seen.history is None:
        return Move.CANCEL if link.taken else Move.HOLD, f"its issue {issue.key} was closed."
    underway = link.state == TaskState.RUNNING and link.taken and not link.refreshing
    if underway or link.state == TaskState.IN_REVIEW:
        return Move.NOTHING, ""
    labelled = issue.wears(sync.label)
    if link.state == TaskState.BLOCKED:
        if labelled and seen.history.labelled.id != link.labelling:
            move = Move.RELABEL
        elif any(remark.id in fresh for remark in answers(sync, seen)):
            move = Move.ANSWER
        else:
            return Move.NOTHING, ""
    elif labelled or link.taken:
        move = Move.FOLLOW
    else:
        return Move.HOLD, f"its issue {issue.key} is no longer labelled {sync.label}."
    refusal = _refusal(sync, seen, seen.history, link)
    return (Move.REFUSE, refusal) if refusal else (move, "")


def _refusal(sync: IssueSync, seen: SeenIssue, history: History, link: Link) -> str | None:
    issue, labelled = seen.issue, history.labelled
    if not may_dispatch(sync, seen, labelled.by):
        return f"{_name(labelled.by)} labelled it, and may not dispatch here."
    if issue.wording == link.approved:
        return None
    for edit in history.edits:
        # A tie counts: a tracker's clock may count only whole seconds.
        if edit.at >= labelled.at and not is_trusted(sync, seen, edit.by):
            return f"{_name(edit.by)}, who has no write access, edited it after it was labelled."
    # Nobody but the author can edit without write access.
    if history.complete or is_trusted(sync, seen, issue.author):
        return None
    if issue.updated_at > labelled.at or (link.approved and link.labelling == labelled.id):
        return f"it changed after it was labelled, and {_name(issue.author)} may have edited it."
    return None


def may_dispatch(sync: IssueSync, seen: SeenIssue, name: str) -> bool:
    return name.lower() in sync.dispatchers if sync.dispatchers else name in seen.writers


def is_trusted(sync: IssueSync, seen: SeenIssue, name: str) -> bool:
    return name in seen.writers or name.lower() in sync.dispatchers


def heard(sync: IssueSync, seen: SeenIssue) -> list[IssueComment]:
    """The remarks that a Worker may read: neither a stranger's nor the Foreman's own."""
    theirs = (remark for remark in seen.remarks if not MARKER.search(remark.body))
    return [remark for remark in theirs if is_trusted(sync, seen, remark.by)]


def answers(sync: IssueSync, seen: SeenIssue) -> list[IssueComment]:
    """What those who may dispatch have said since the Foreman reported the Task's state."""
    ours = [
        position
        for position, remark in enumerate(seen.remarks)
        if remark.body.startswith(STATUS_OPENING) and MARKER.search(remark.body)
    ]
    since = seen.remarks[ours[-1] + 1 :] if ours else seen.remarks
    return [remark for remark in since if may_dispatch(sync, seen, remark.by)]


def as_task(sync: IssueSync, issue: Issue, key: str) -> PlannedTask:
    """Raises `BadInput` if its text cannot be read."""
    ours = {sync.label.lower(), *STATUS_NAMES, *map(str.lower, sync.states.values())}
    names = (clip(one_line(label.replace(",", " ")), MAX_NAME_CHARS) for label in issue.labels)
    # Pins first, so that none is lost to the limit.
    labels = sorted(own_labels(names), key=lambda name: not name.lower().startswith("foreman"))
    return PlannedTask(
        key,
        clip(one_line(issue.title), MAX_NAME_CHARS) or issue.key,
        read_contract(re.sub(r"\r\n?", "\n", storable(issue.body))),
        issue.priority or _priority_of(issue.labels),
        tuple(label for label in labels if label and label.lower() not in ours)[:MAX_LABELS],
    )


def _priority_of(labels: Sequence[str]) -> Priority:
    named = ((it[1] or it[2]).lower() for it in map(_PRIORITY.fullmatch, labels) if it)
    return max(
        (_PRIORITIES[name] for name in named if name in _PRIORITIES), default=Priority.MEDIUM
    )


def _name(name: str) -> str:
    return one_line(name) or "someone unknown"
