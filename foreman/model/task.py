"""Tasks: their states and the moves between them, their work contract and their names."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import IntEnum, StrEnum

from foreman.errors import BadInput

PROJECT_KEY = "OPS"

SECTION_TITLES = {
    "goal": "Goal",
    "acceptance": "Acceptance Criteria",
    "verification": "Verification",
    "boundaries": "Boundaries",
}
# The Acceptance Criteria of a Task whose plan has no place for any. Triage drafts real ones.
NO_CRITERIA = "The change does all that the Goal asks for."

MEMORY_KINDS = ("decision", "outcome", "learning", "blocker", "context")
MEMORY_WINDOW = 200


class TaskState(StrEnum):
    TODO = "todo"
    RUNNING = "running"
    IN_REVIEW = "in_review"
    BLOCKED = "blocked"
    DONE = "done"
    DROPPED = "dropped"  # given up, and never counted as merged


FINISHED = (TaskState.DONE, TaskState.DROPPED)

# Where a Task can go from each state. A move to the same state changes only its reason.
MOVES = {
    TaskState.TODO: {TaskState.TODO, TaskState.RUNNING, TaskState.BLOCKED, *FINISHED},
    TaskState.RUNNING: set(TaskState),
    TaskState.IN_REVIEW: {TaskState.RUNNING, TaskState.IN_REVIEW, TaskState.BLOCKED, *FINISHED},
    TaskState.BLOCKED: set(TaskState),
    TaskState.DONE: set(),
    TaskState.DROPPED: set(),
}


class BlockedOn(StrEnum):
    """What must happen before a blocked Task goes on."""

    PERSON = "person"  # something failed, and a person must look
    ANSWER = "answer"  # its Worker or its Reviewer asked a question
    CANCELLED = "cancelled"
    CONTRACT = "contract"  # it lacks a Goal or Acceptance Criteria
    PULL_REQUEST = "pull_request"  # which was closed, or merged into the wrong branch
    REPAIR_CAP = "repair_cap"
    DROPPED_TASK = "dropped_task"  # it comes after one, or was stacked on one
    FEATURE_RUN = "feature_run"  # it is a slice, and its feature run has stopped
    BASE = "base"  # a Gate also fails on its base branch
    FIXES = "fixes"  # of the Defects that the Verifier found


# A Task that is blocked on one of these goes on with no help from a person.
RESUMES_BY_ITSELF = (BlockedOn.BASE, BlockedOn.FIXES)

# In a remedy, this stands for the id of the blocked Task.
TASK = "{task}"
_RETRY = f"To try again: opsee foreman retry {TASK}"
_ANSWER = f'To answer: opsee foreman retry {TASK} -m "your answer"'


@dataclass(frozen=True)
class Block:
    on: BlockedOn
    reason: str
    # What a person can do about it, if a plain `retry` is not the answer.
    remedy: str | None = None

    @classmethod
    def saying(cls, on: BlockedOn, cause: str, remedy: str) -> "Block":
        """With the remedy in its reason too, for the places that show only that."""
        return cls(on, f"{cause} {remedy}", remedy)

    @property
    def advice(self) -> str | None:
        if self.remedy or self.on in RESUMES_BY_ITSELF:
            return self.remedy
        return _ANSWER if self.on == BlockedOn.ANSWER else _RETRY


STATUS_LABELS = {
    TaskState.TODO: "ready-for-agent",
    TaskState.RUNNING: "foreman:running",
    TaskState.IN_REVIEW: "foreman:done",
    TaskState.BLOCKED: "foreman:blocked",
    TaskState.DONE: "foreman:done",
}


class Kind(StrEnum):
    """What a row of the tracker is. Each kind has its own steps on a host."""

    TASK = "task"
    SLICE = "slice"  # a Task that is part of a feature run
    # Internal Tasks: dispatched as the others are, and in no list of Tasks.
    LEARNINGS = "learnings"
    CHECK = "check"
    TRIAL = "trial"
    PLANNING = "planning"
    FACTORY = "factory"
    DELETED = "deleted"  # what is left of a Task whose Initiative was deleted: its cost


LISTED_KINDS = (Kind.TASK, Kind.SLICE)
# The key of the Task that writes a feature run's branch. It is internal until its pull request is
# open, and an ordinary Task from then on.
FEATURE_BRANCH = "factory/branch"


class Priority(IntEnum):
    LOW = 1
    MEDIUM = 2
    HIGH = 3
    CRITICAL = 4


@dataclass(frozen=True)
class Contract:
    """What a Worker is asked to do. `notes` is whatever stands outside the four sections."""

    notes: str = ""
    goal: str = ""
    acceptance: str = ""
    verification: str = ""
    boundaries: str = ""

    @property
    def lacks_criteria(self) -> bool:
        return self.acceptance == NO_CRITERIA

    def refusal(self) -> Block | None:
        """Why no turn should be spent on this Task."""
        missing = [
            SECTION_TITLES[name] for name in ("goal", "acceptance") if not getattr(self, name)
        ]
        if not missing:
            return None
        return Block.saying(
            BlockedOn.CONTRACT,
            f"its work contract is missing {' and '.join(missing)}.",
            "Complete it, then submit its plan again or label it ready-for-agent.",
        )


@dataclass(frozen=True)
class TaskRow:
    """A row of `tasks`, whose table says what each column is."""

    id: int
    identifier: str
    project: str
    initiative_id: int
    kind: Kind
    key: str
    title: str
    contract: Contract
    drafted_verification: str | None
    check_command: str
    may_change: tuple[str, ...]
    trusted_fields: frozenset[str]
    priority: Priority
    labels: tuple[str, ...]
    state: TaskState
    reason: str | None
    blocked_on: BlockedOn | None
    remedy: str | None
    held: bool
    attempts: int
    repairs_granted: int
    repository_id: int
    repository_url: str
    base_branch: str | None
    branch_id: int | None
    pull_request: str | None
    merges: tuple[str, ...]
    parent_id: int | None
    lands_on_id: int | None
    request_id: int | None
    issue_key: str | None
    issue_url: str | None
    by_agent: bool
    created_at: datetime


def may_move(kind: Kind, old: TaskState, new: TaskState) -> bool:
    """The Foreman gives its own Tasks more work after they have finished or gone to review."""
    used_again = kind != Kind.TASK and new in (TaskState.TODO, TaskState.RUNNING)
    return used_again or new in MOVES[old]


def after_dropped(task: str, dropped: str, *, holds_its_change: bool) -> Block:
    """A revert would not do for a branch that holds the change. A rebase merge can bring it back,
    and what the Worker built on it may need it."""
    if holds_its_change:
        cause = f"its branch was built on {dropped}, which was dropped, and holds that change."
        remedy = f"File a new Task for what is still wanted, and then run: opsee task drop {task}"
    else:
        cause = f"it comes after {dropped}, which was dropped."
        unlink = f"opsee task link {task} --remove --after {dropped}"
        remedy = f"Drop this Task too, or go on without {dropped}: {unlink}"
    return Block.saying(BlockedOn.DROPPED_TASK, cause, remedy)


def identifier(task_id: int, project: str = PROJECT_KEY) -> str:
    """The number is the fleet's, so it names the Task even without its project's key."""
    return f"{project}-{task_id}"


def parse_identifier(written: str) -> int:
    match = re.fullmatch(r"(?:[A-Za-z][A-Za-z0-9]*-)?([0-9]{1,18})", written.strip())
    if not match:
        raise BadInput(f'"{written}" is not a Task id. Write {identifier(12)} or 12.')
    return int(match[1])


def status_of(counts: Mapping[str, int]) -> str:
    """From how many of its Tasks are in each state."""
    if counts.get(TaskState.RUNNING):
        return "active"
    for state in (TaskState.BLOCKED, TaskState.IN_REVIEW):
        if counts.get(state):
            return str(state)
    if counts.get(TaskState.TODO):
        return "active"
    if counts.get(TaskState.DROPPED) and not counts.get(TaskState.DONE):
        return "dropped"
    return "done" if counts else "draft"
