"""Dispatches: one piece of work on one host, and what that host is told when it claims one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any
from uuid import UUID

from foreman.model.accounts import Account
from foreman.model.recipe import Recipe
from foreman.model.tasks import Contract, Kind
from foreman.model.turns import Limits, Session

# In a brief: the branch is only checked again. Its value tells this time from any other.
RECHECK = "recheck"


class DispatchState(StrEnum):
    SCHEDULED = "scheduled"  # waits out a backoff
    QUEUED = "queued"  # waits for a Slot and a host
    RESERVED = "reserved"  # has them, and waits to be claimed
    RUNNING = "running"
    ENDED = "ended"


class Step(StrEnum):
    IMPLEMENT = "implement"
    GATE = "gate"
    TRIAGE = "triage"
    VERIFY = "verify"
    REPAIR = "repair"
    RESTACK = "restack"
    LEARNINGS = "learnings"
    CHECK = "check"
    FACTORY = "factory"
    ATTEND = "attend"  # a person's terminal, in the place of an unattended turn


class Stage(StrEnum):
    """The first unfinished stage. Only a turn needs a Slot."""

    TURN = "turn"
    HANDOFF = "handoff"
    GATES = "gates"


@dataclass(frozen=True)
class Branch:
    name: str
    # Its base when the Workspace was last prepared: what the change is measured against.
    base_sha: str
    # The last commit known to be on the remote, and every commit the Foreman set out to push.
    head_sha: str | None = None
    ours: frozenset[str] = frozenset()
    # The branch that its pull request targets, if that is not the default branch.
    target: str | None = None
    # The unmerged Tasks that it is stacked on: each one's id, and the commit that it had then.
    stands_on: Mapping[str, str] = field(default_factory=dict)
    # Whether others have built on it, so that its history may only grow.
    shared: bool = False

    @property
    def pushed(self) -> list[str]:
        """Commits that are known to be on the remote."""
        return [self.base_sha, *filter(None, [self.head_sha])]


@dataclass(frozen=True)
class Footing:
    """A blocker whose branch is pushed and not yet merged."""

    task_id: int
    branch: str
    head_sha: str


@dataclass(frozen=True)
class Checkpoint:
    """`tip_sha` is `head_sha`, with one more commit on top if some work was uncommitted."""

    base_sha: str
    head_sha: str
    tip_sha: str
    bundle: bytes
    whole: bool = True
    # Whether it is what a turn that reported done left, so that only the Hand-off remains.
    finished: bool = False


@dataclass(frozen=True)
class GateResult:
    gate: str
    command: str
    cwd: str
    sha: str
    exit_code: int
    duration_ms: int
    stdout_tail: str
    stderr_tail: str
    timed_out: bool = False
    flaky: bool = False

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    @property
    def output(self) -> str:
        """The end of each stream."""
        return "\n".join(tail[-500:] for tail in (self.stdout_tail, self.stderr_tail) if tail)

    def describe(self) -> str:
        ended = "timed out" if self.timed_out else f"exited {self.exit_code}"
        return f'Gate "{self.gate}" (`{self.command}`) {ended}'


@dataclass(frozen=True)
class Attempt:
    number: int
    recipe: Recipe
    recipe_sha: str
    host_id: UUID | None = None
    account_id: int | None = None
    session: Session | None = None
    gate_round: int = 1
    failed_gate: GateResult | None = None
    summary: str = ""
    # Whether its latest turn was cut short.
    was_interrupted: bool = False


@dataclass(frozen=True)
class Claim:
    """The right to record facts about a Dispatch. Every write checks the token."""

    dispatch_id: int
    token: int
    run_id: int
    task_id: int


@dataclass(frozen=True)
class Assignment:
    claim: Claim
    step: Step
    stage: Stage
    setbacks: int
    crashes: int
    key: str
    title: str
    contract: Contract
    initiative_title: str
    idea: str
    repository_id: int
    repository_url: str
    repository_reached: bool
    attempts_made: int
    retries_spent: int
    workspace_host_id: UUID | None
    branch: Branch | None
    attempt: Attempt | None
    account: Account | None
    limits: Limits
    key_variables: frozenset[str]
    identifier: str
    kind: Kind
    labels: tuple[str, ...]
    needs: frozenset[str]
    brief: Mapping[str, Any]
    base_branch: str | None
    lands_on_id: int | None
    drafted_verification: str | None
    footings: tuple[Footing, ...]
    has_merged_blockers: bool
    # The last commit of each blocker that a person marked done with no merge seen, by its id.
    done_by_hand: Mapping[str, str]
    taken_over: bool
