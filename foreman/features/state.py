"""All that a feature run knows. It is stored whole, and changed only under its Run's lock."""

import json
from datetime import UTC, datetime
from enum import StrEnum
from hashlib import sha256
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from foreman.features.answers import PlannedSlice
from foreman.text import rfc3339

STORY = "artifacts/story.md"
RESEARCH = "artifacts/research-map.md"
DESIGN = "artifacts/design-brief.md"
BRIEF = "artifacts/technical-brief.md"
TEST_REPORT = "artifacts/test-report.md"
VALIDATION_REPORT = "artifacts/validation-report.md"
PR_BODY = "artifacts/pr-body.md"
PLAN = "plan/plan.md"
SLICES = "plan/slices.json"

# The slice in which they are written. No planned slice can have an underscore in its id.
ACCEPTANCE_TESTS = "acceptance_tests"
# The `stack`s that have a builder of their own, without dashes or spaces.
_BUILDERS = {
    **dict.fromkeys(("backend", "api", "server"), "backend-builder"),
    **dict.fromkeys(("frontend", "ui", "web"), "frontend-builder"),
}

Mode = Literal["interactive", "headless", "autonomous"]
Status = Literal["running", "completed", "partial", "blocked", "needs-human"]
Source = Literal["human", "external-driver", "autonomous", "override"]


class Action(StrEnum):
    """What a Dispatch of a feature run does. An agent's is the name of its role."""

    STORY = "story-writer"
    RESEARCH = "codebase-researcher"
    DESIGN = "design-interpreter"
    SPECIFY = "spec-writer"
    DECOMPOSE = "work-decomposer"
    BUILD = "builder"
    REVIEW = "work-reviewer"
    VERIFY = "browser-verifier"
    VALIDATE = "implementation-validator"
    SECURE = "security-reviewer"
    CHECK_STEERING = "steering-checker"
    # The Foreman does these itself, with no turn.
    OPEN = "open"
    MERGE = "merge"
    TEST = "test-verifier"  # also the role that writes the tests which it runs
    PUBLISH = "publish"


PLANNING = (Action.RESEARCH, Action.DESIGN, Action.SPECIFY, Action.DECOMPOSE)
PANEL = (Action.VALIDATE, Action.SECURE)


class Phase(StrEnum):
    DUE = "due"
    WORKING = "working"
    REVIEW = "review"
    MERGE = "merge"
    ACCEPTED = "accepted"
    BLOCKED = "blocked"


class Piece(BaseModel):
    """A step or a slice: something that is made, judged, and perhaps sent back."""

    id: str
    phase: Phase = Phase.DUE
    attempts: int = 0
    # Attempts that were sent back, and reviews in a row that could not be used.
    failures: int = 0
    discarded: int = 0
    required_fixes: list[str] = []
    # Those that a reviewer or a person asked for. Only the next review can tell they were made.
    unconfirmed_fixes: list[str] = []
    rejected_heads: list[str] = []
    # The commit that its evidence and its verdict are about.
    head: str | None = None
    verdict: str | None = None
    summary: str | None = None
    artifact_ref: str | None = None
    evidence_ref: str | None = None
    review_ref: str | None = None
    # The hash of each of its files when it was accepted.
    acceptance: dict[str, str] = {}
    inherited_from: str | None = None
    blocked_reason: str | None = None

    @property
    def refs(self) -> list[str]:
        return [ref for ref in (self.artifact_ref, self.evidence_ref, self.review_ref) if ref]


class Slice(Piece):
    # None for work on the merged whole, which the integration test and the panel judge: the
    # acceptance tests, and each remedy.
    plan: PlannedSlice | None = None
    mends: list[str] = []
    only_tests: bool = False
    wave: int = 0
    branch: str | None = None
    task: str | None = None
    merge_commit: str | None = None
    # Those of all its builder's turns.
    doubts: list[str] = []

    @property
    def role(self) -> str:
        if self.only_tests:
            return Action.TEST
        stack = "".join(filter(str.isalpha, self.plan.stack.lower())) if self.plan else ""
        return _BUILDERS.get(stack, Action.BUILD)


class Approval(BaseModel):
    status: Literal["pending", "approved", "changes_requested", "stopped"] = "pending"
    # The hash of the question and of each file that it shows.
    shown: dict[str, str]
    created_at: str
    answered_at: str | None = None
    answer: str | None = None
    source: Source | None = None
    answered_by: str | None = None
    note: str | None = None

    @property
    def hash(self) -> str:
        return digest(json.dumps(self.shown, sort_keys=True))


class Order(BaseModel):
    """Work that has been dispatched and has not reported. A subject has one at a time."""

    action: Action
    subject: str
    # The commit that it is to read, merge, test or propose.
    head: str | None = None
    task_id: int = 0
    recalled: bool = False


class Steer(BaseModel):
    """The text itself stays in the steering channel."""

    id: int
    hash: str
    message_chars: int
    created_at: str
    consumed_at: str | None = None
    outcome: Literal["applied-prospectively", "conflict"] | None = None


class FeatureHalt(BaseModel):
    """Why a run that has not ended dispatches nothing. `resume` lifts it."""

    cause: Literal["cancelled", "failed", "branch"]
    reason: str


class Request(BaseModel):
    """The Task that a run was started from, and what of it holds for the run."""

    task_id: int
    task: str
    issue_url: str | None = None
    pins: list[str] = []
    checks: list[str] = []


class News(NamedTuple):
    action: str
    message: str
    for_a_person: bool


class Feature(BaseModel):
    name: str
    request: str
    source: Request | None = None
    mode: Mode = "interactive"
    pr_mode: Literal["draft", "ready"] = "draft"
    max_parallel_slices: int = Field(default=3, ge=1, le=50)
    max_retries: int = Field(default=3, ge=1, le=20)
    review_tier: str | None = None
    external_ref: str | None = None
    continuation: dict[str, Any] | None = None
    # What each reviewer asked of the commit that it inherited, if one rejected that commit.
    inherited_fixes: dict[str, list[str]] = {}
    # What stopped the run that it continues, in full: a person's message may only answer it.
    inherited_blocks: list[str] = []
    # About that run's work, where its own pull request will include it.
    inherited_doubts: list[str] = []
    debug_snapshot: dict[str, Any] = {}

    base_ref: str | None = None
    base_commit: str | None = None
    branch: str | None = None
    head: str | None = None

    title: str = ""
    criteria: dict[str, str] = {}
    verification: str = ""
    needs_design: bool = False
    test_command: str = ""
    test_paths: list[str] = []
    # The tests that an earlier run, or the Task of its request, had leave to loosen.
    may_change: list[str] = []
    # Why no Verifier tries it. Each integration test decides, by the recipe as it is then.
    browser_skipped: str | None = "nothing has called for it"
    # By Approval: what the agents could not decide.
    open_questions: dict[str, list[str]] = {}
    steps: dict[str, Piece] = {}
    slices: dict[str, Slice] = {}
    approvals: dict[str, Approval] = {}
    steering: list[Steer] = []
    orders: dict[str, Order] = {}
    halt: FeatureHalt | None = None
    status: Status = "running"
    # What its terminal result says besides the status.
    ending: dict[str, Any] = {}

    # Stored beside the rest: artifacts, plan, evidence, reviews and questions, by ref.
    files: dict[str, str] = Field(default={}, exclude=True)
    # What this transaction has to tell the Run Record.
    news: list[News] = Field(default=[], exclude=True)

    def step(self, role: str) -> Piece:
        return self.steps.setdefault(role, Piece(id=role))

    def piece(self, subject: str) -> Piece:
        return self.slices.get(subject) or self.step(subject)

    def role_of(self, order: Order) -> str:
        """The agent that carries it out, if one does."""
        if order.action == Action.BUILD:
            return self.slices[order.subject].role
        return "story-reader" if order.action == Action.STORY and self.source else order.action

    def order_of(self, task_id: int) -> Order | None:
        return next((order for order in self.orders.values() if order.task_id == task_id), None)

    @property
    def planned(self) -> list[Slice]:
        return [each for each in self.slices.values() if each.plan]

    @property
    def remedies(self) -> list[Slice]:
        return [it for it in self.slices.values() if not it.plan and it.id != ACCEPTANCE_TESTS]

    @property
    def doubts(self) -> list[str]:
        """Of the work that was merged, each with its slice."""
        merged = (each for each in self.slices.values() if each.merge_commit)
        own = (f"{each.id}: {doubt}" for each in merged for doubt in each.doubts)
        return [*self.inherited_doubts, *own]

    @property
    def is_proposed(self) -> bool:
        return self.status in ("completed", "partial")

    @property
    def pending_approval(self) -> str | None:
        pending = (name for name, each in self.approvals.items() if each.status == "pending")
        return next(pending, None) if self.status == "running" else None

    @property
    def unchecked_steering(self) -> list[Steer]:
        return [steer for steer in self.steering if steer.outcome is None]

    def hashes(self, *refs: str) -> dict[str, str]:
        return {ref: digest(self.files[ref]) for ref in refs}

    def changed(self, hashes: dict[str, str]) -> list[str]:
        """Those of these files that are gone, or no longer what they were."""
        return [
            ref
            for ref, known in hashes.items()
            if ref not in self.files or digest(self.files[ref]) != known
        ]

    def write_json(self, ref: str, value: object) -> str:
        self.files[ref] = as_json(value)
        return ref

    def tell(self, action: str, message: str, *, for_a_person: bool = False) -> None:
        self.news.append(News(action, message, for_a_person))

    @property
    def is_as_inherited(self) -> bool:
        """Whether it is still at the commit that it took over from a parent run."""
        return self.continuation is not None and self.head == self.continuation["parent"]["commit"]

    def finish(self, status: Status, reason: str | None, **ending: object) -> None:
        self.status, self.halt, self.ending = status, None, {"reason": reason, **ending}
        self.tell(status, reason or str(ending["summary"]), for_a_person=True)


def digest(text: str) -> str:
    return f"sha256:{sha256(text.encode()).hexdigest()}"


def as_json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def now() -> str:
    return rfc3339(datetime.now(UTC))
