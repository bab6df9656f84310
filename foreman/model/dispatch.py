"""Dispatches: one piece of work on one host, and what that host is told when it claims one."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from enum import StrEnum
from typing import Any
from uuid import UUID

from foreman.model.fleet.account import Account
from foreman.model.outcome import Outcome
from foreman.model.recipe.recipe import Gate, Recipe
from foreman.model.scheduling.choices import Choices
from foreman.model.task import Contract, Kind
from foreman.model.turn import Limits, VendorSession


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
    REVIEW = "review"
    REVISE = "revise"  # the Worker's turn after a weakened check, or a blocking finding
    REPAIR = "repair"
    RESTACK = "restack"
    LEARNINGS = "learnings"
    CHECK = "check"
    TRIAL = "trial"
    RETRIAL = "retrial"  # a trial that is repeated, and that its Run does not wait for
    FACTORY = "factory"
    ATTACH = "attend"  # a person's terminal, in the place of an unattended turn


TRIALS = (Step.TRIAL, Step.RETRIAL)


@dataclass(frozen=True)
class Policy:
    """What sets a step apart from the others that change a Task's branch."""

    # It has a turn of the Worker's own, which can be steered and can leave work lying about.
    workers_turn: bool = False
    # It changes a branch that is under review: that branch must still be wanted, is only added
    # to, and may rightly get no new commit.
    under_review: bool = False


_POLICIES = {
    Step.IMPLEMENT: Policy(workers_turn=True),
    Step.GATE: Policy(workers_turn=True),
    Step.REVISE: Policy(workers_turn=True),
    Step.REPAIR: Policy(workers_turn=True, under_review=True),
    Step.RESTACK: Policy(under_review=True),
}


class Stage(StrEnum):
    """The first unfinished stage. Only a turn needs a Slot."""

    TURN = "turn"
    HANDOFF = "handoff"
    GATES = "gates"


@dataclass(frozen=True)
class SentBack:
    """A Hand-off that was refused, as its Worker is told of it."""

    fault: str
    details: Sequence[str]
    # Every fault that the Worker has been asked to mend, and the files that had a conflict.
    asked: Sequence[str]
    conflicted: Sequence[str]


@dataclass(frozen=True)
class DispatchBrief:
    """What a step is told besides its Task. A successor inherits it, unless it is given its own."""

    # Why the Worker gets a further turn in its attempt: `steer`, `release` or `review`.
    continued: str | None = None
    # What a repair is for, and what its Worker is told of that.
    cause: str | None = None
    text: str | None = None
    # The branch is only checked again. The value tells this time from any other.
    recheck: str | None = None
    # A person has retried a delivery that failed.
    retried: bool = False
    refusal: SentBack | None = None
    # Each outcome for which the change has gone back to its Worker, and the latest one's findings.
    revised: Sequence[str] = ()
    findings: Sequence[str] = ()
    # The base's tip when it was last found red, and the green tip that has been merged in.
    red_base: str | None = None
    green_base: str | None = None
    # What was left of the wait for a green base, if it was broken off to try that base again.
    wait_left_seconds: float = 0
    disk_waits: int = 0
    # The ids of the hosts that it has left, after a failure that may have been theirs.
    failed_on: Sequence[str] = ()
    # For `check`: the branch to try, and the recipe's files if they are not that branch's own.
    branch: str | None = None
    recipe: Mapping[str, str] | None = None

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> "DispatchBrief":
        known = {it.name: stored[it.name] for it in fields(cls) if it.name in stored}
        if refusal := known.get("refusal"):
            known["refusal"] = SentBack(**refusal)
        return cls(**known)

    def stored(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value}


NO_BRIEF = DispatchBrief()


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
class LowerBranch:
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
    # The commit, with the same files, on which it really ran.
    inherited_from: str | None = None
    earlier_failure: str = ""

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
class Escalation:
    """A Task's one fresh attempt after its fix rounds: who takes it, and what had failed."""

    to: Sequence[str]
    sha: str | None
    # How the Task would have been left for a person.
    outcome: Outcome
    reason: str
    remedy: str | None = None
    gate: GateResult | None = None
    details: Sequence[str] = ()

    @property
    def cause(self) -> str:
        """The reason, less what it tells a person to do."""
        return self.reason.removesuffix(self.remedy or "").strip()

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> "Escalation":
        gate = stored["gate"] and GateResult(**stored["gate"])
        return cls(**{**stored, "outcome": Outcome(stored["outcome"]), "gate": gate})


@dataclass(frozen=True)
class Attempt:
    number: int
    recipe: Recipe
    recipe_sha: str
    host_id: UUID | None = None
    account_id: int | None = None
    session: VendorSession | None = None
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
    remote_failures: int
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
    brief: DispatchBrief
    base_branch: str | None
    lands_on_id: int | None
    drafted_verification: str | None
    lower_branches: tuple[LowerBranch, ...]
    has_merged_blockers: bool
    # The last commit of each blocker that a person marked done with no merge seen, by its id.
    done_by_hand: Mapping[str, str]
    taken_over: bool
    # Of the Task whose branch it is: its own Gates, and the tests that it is meant to loosen.
    own_gates: tuple[Gate, ...]
    may_change: tuple[str, ...]
    has_issue: bool
    # The `.git` of the checkout that its Initiative came from, if that is of its repository.
    git_dir: str | None = None
    # What its branch's latest repair for a clash was for, if it has had one.
    clash: str | None = None
    choices: Choices = field(default_factory=Choices)
    # Only while it is under way.
    escalation: Escalation | None = None

    @property
    def role(self) -> str | None:
        return self.choices.role(self.step)

    @property
    def journey(self) -> str:
        return self.contract.verification or self.drafted_verification or ""

    @property
    def policy(self) -> Policy:
        return policy_of(self.step)

    @property
    def owner_id(self) -> int:
        """The Task whose branch and pull request it works on."""
        return self.lands_on_id or self.claim.task_id

    @property
    def hands_off(self) -> bool:
        """Whether a failed check gets no turn: the commit may be a person's, and unfinished."""
        return bool(self.brief.recheck or self.taken_over)


def policy_of(step: Step) -> Policy:
    return _POLICIES.get(step, Policy())
