"""A Task's pull request and its pushed branch, as they are read from the database."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from foreman.model.checks.ci import Ci
from foreman.model.forge import PullState
from foreman.model.task import BlockedOn, Kind, TaskState


class Hold(StrEnum):
    """Why a pull request has blocked its Task. A retry proposes the change again."""

    CLOSED = "closed"
    STRANDED = "stranded"  # merged into a branch that had itself been merged already


@dataclass(frozen=True)
class PullRequestRow:
    """A row of `pull_requests`, whose table says what each column is, with its Task and branch."""

    task_id: int
    number: int | None
    gated_sha: str | None
    unpublished: int
    target: str | None
    said: Mapping[str, str | None]
    state: PullState
    base: str | None
    head_sha: str | None
    updated_at: datetime | None
    merged_at: datetime | None
    conflict: Mapping[str, Any] | None
    # Of `pushed_sha`. None if that commit has not been asked about.
    known_ci: Ci | None
    # CI has reported on a pull request of its repository, though the base may have none.
    expects_ci: bool
    heard: Sequence[str]
    unread: int
    changed_at: datetime
    due_at: datetime
    hold: Hold | None
    repairs_granted: int
    taken_over: bool
    due: bool
    idle: timedelta
    repairing: bool

    identifier: str
    kind: Kind
    initiative_id: int
    initiative_title: str
    repository_id: int
    key: str
    title: str
    goal: str
    acceptance: str
    boundaries: str
    issue_key: str | None
    issue_url: str | None
    url: str | None
    task_state: TaskState
    blocked_on: BlockedOn | None
    reason: str | None
    attempts: int
    title_template: str | None
    reviewers: Sequence[str]
    # Whether its Task has a Dispatch.
    busy: bool

    branch: str
    pushed_sha: str
    # None if a person pushed it.
    since_push: timedelta | None
    stands_on: Mapping[str, str]
    # Where its change must arrive in the end, and what it should target until then.
    destination: str
    wanted_target: str
    # Then it can target no branch of its stack, as those are not upstream.
    from_fork: bool


@dataclass(frozen=True)
class OpenedRow(PullRequestRow):
    """One that has been opened on the code host, whatever has become of it since."""

    number: int
    base: str
    head_sha: str
    updated_at: datetime


@dataclass(frozen=True)
class PushedTask:
    """A Task whose branch is on the remote, and is not known to be merged."""

    id: int
    identifier: str
    initiative_id: int
    repository_id: int
    state: TaskState
    base_branch: str | None
    branch: str
    head_sha: str
    stands_on: Mapping[str, str]
    target: str | None
    pull_state: PullState | None
    pull_base: str | None
    conflict: Mapping[str, Any] | None
    hosted: bool
    awaits_checks: bool
    recipe: Mapping[str, Any]
    at_rest: bool
