"""One vendor turn: its limits, how it can fail, what it used and what it hands back."""

from dataclasses import astuple, dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from foreman.errors import BadInput
from foreman.model.scheduling.budget import Measure

DEFAULT_STALL_MS = 15 * 60_000
DEFAULT_TURN_MS = 120 * 60_000
# Below this, a Worker that is only thinking would be stopped every time.
MIN_STALL_MS = 10_000
MIN_TURN_MS = 1_000
MAX_TIMEOUT_MS = 24 * 3_600_000
MAX_AGENTIC_TURNS = 10_000


# Each text and each list in an answer is cut to these.
MAX_ANSWER_CHARS = 20_000
MAX_ANSWER_ITEMS = 50


@dataclass(frozen=True)
class Limits:
    """What an Account or a Run asks for. None leaves the choice to the next in line."""

    max_turns: int | None = None
    stall_timeout_ms: int | None = None
    turn_timeout_ms: int | None = None

    def over(self, fallback: "Limits") -> "Limits":
        pairs = zip(astuple(self), astuple(fallback), strict=True)
        return Limits(*(theirs if ours is None else ours for ours, theirs in pairs))

    def check(self) -> None:
        if self.max_turns is not None and not 1 <= self.max_turns <= MAX_AGENTIC_TURNS:
            raise BadInput(f"--max-turns must be from 1 to {MAX_AGENTIC_TURNS}.")
        for flag, value, floor in (
            ("--stall-timeout", self.stall_timeout_ms, MIN_STALL_MS),
            ("--turn-timeout", self.turn_timeout_ms, MIN_TURN_MS),
        ):
            if value is not None and not floor <= value <= MAX_TIMEOUT_MS:
                raise BadInput(
                    f"{flag} must be from {floor // 1000}s to 24h. A bare number is milliseconds."
                )


class FailureKind(StrEnum):
    # The Account's fault: the Task goes on elsewhere or later, at no cost to its retries.
    RATE_LIMITED = "rate_limited"
    CREDENTIAL_FAILED = "credential_failed"
    UNFUNDED = "unfunded"
    # Nobody's fault: it goes on where it was, once a budget or a ceiling has something left.
    OVER_BUDGET = "over_budget"
    # May well pass next time: retried after a backoff, up to the retry cap.
    STALLED = "stalled"
    TIMED_OUT = "timed_out"
    VENDOR_UNAVAILABLE = "vendor_unavailable"
    # Would end the same way again: a person must look.
    LAUNCH_FAILED = "launch_failed"
    INVALID_REPORT = "invalid_report"
    MAX_TURNS = "max_turns"
    VENDOR_ERROR = "vendor_error"
    # The session to resume is gone: one fresh turn takes its place.
    SESSION_LOST = "session_lost"


ACCOUNT_FAILURES = {FailureKind.RATE_LIMITED, FailureKind.CREDENTIAL_FAILED, FailureKind.UNFUNDED}
PASSING_FAILURES = {FailureKind.STALLED, FailureKind.TIMED_OUT, FailureKind.VENDOR_UNAVAILABLE}


@dataclass(frozen=True)
class Failure:
    kind: FailureKind
    message: str
    reset_at: datetime | None = None
    reset_from_prose: bool = False
    # An unknown error that came before any work. Only another Task can show whose it is.
    may_be_the_accounts: bool = False


class Denial(NamedTuple):
    """A tool call that the vendor's CLI did not permit. The turn goes on without it."""

    tool: str
    what: str

    @classmethod
    def of(cls, tool: object, arguments: object) -> "Denial":
        given = arguments if isinstance(arguments, dict) else {}
        names = "command", "file_path", "filePath", "notebook_path", "path", "url", "query"
        return cls(str(tool), next((str(given[name]) for name in names if name in given), ""))


@dataclass(frozen=True)
class Usage:
    """Only what the vendor reported. None is absent, which is not zero."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    total_tokens: int | None = None
    cost_usd: float | None = None

    def plus(self, more: "Usage") -> "Usage":
        pairs = zip(astuple(self), astuple(more), strict=True)
        return Usage(*(b if a is None else a + (b or 0) for a, b in pairs))

    def lacks(self) -> frozenset[Measure]:
        figures = {Measure.COST: self.cost_usd, Measure.TOKENS: self.total_tokens}
        return frozenset(measure for measure, figure in figures.items() if figure is None)

    def since(self, earlier: "Usage") -> "Usage":
        """This turn's share of a total that runs across a resumed session."""
        pairs = zip(astuple(self), astuple(earlier), strict=True)
        return Usage(*(None if now is None else max(0, now - (then or 0)) for now, then in pairs))


@dataclass(frozen=True)
class Utilisation:
    """How much of one of a subscription's windows is used, by the vendor's own word."""

    window: str
    fraction: float
    reset_at: datetime | None = None


@dataclass(frozen=True)
class VendorSession:
    id: str
    # What the session's earlier turns used, for vendors that report only a running total.
    used: Usage = Usage()


@dataclass(frozen=True)
class TurnResult:
    """Holds a validated answer or a failure, never both."""

    answer: dict[str, Any] | None
    failure: Failure | None
    session_id: str | None = None
    model: str | None = None
    usage: Usage = Usage()
    output_tail: str = ""
    utilisation: tuple[Utilisation, ...] = ()
    cost_estimated: bool = False
    # What it spent without saying. None if it did not get far enough to tell.
    unreported: frozenset[Measure] | None = None
    denials: tuple[Denial, ...] = ()


class CriterionEvidence(BaseModel):
    criterion: str = Field(description="One of the Acceptance Criteria, in a few words.")
    evidence: str = Field(description="The test, or the command and result, that shows it holds.")


class CommandRun(BaseModel):
    command: str
    result: str = Field(description="How it ended, in a few words, such as: 41 passed.")


class CompletionReport(BaseModel):
    outcome: Literal["done", "blocked", "failed"] = Field(
        description="done: the work is finished. blocked: a person must decide or supply "
        "something. failed: it could not be done."
    )
    summary: str = Field(description="What changed and how it was checked, for the reviewer.")
    decisions: list[str] = Field(
        default=[], description="Choices made that a reviewer should know of."
    )
    learnings: list[str] = Field(
        default=[], description="Facts about this repository worth passing on."
    )
    blockers: list[str] = Field(default=[], description="Questions or obstacles for a person.")
    evidence: list[CriterionEvidence] = Field(default=[], description="One for each criterion.")
    commands: list[CommandRun] = Field(
        default=[], description="The checks that were really run, each with its last result."
    )
    doubts: list[str] = Field(
        default=[],
        description="With done: what could not be confirmed, or may be wrong. A person reads each.",
    )


def answer_schema(model: type[BaseModel], *, strict: bool = False) -> dict[str, Any]:
    """The JSON Schema of an answer. OpenAI's `strict` form allows no optional key or default."""
    schema: dict[str, Any] = model.model_json_schema()
    for shape in (schema, *schema.get("$defs", {}).values()):
        if "properties" not in shape:
            continue
        shape["additionalProperties"] = False
        if strict:
            shape["required"] = list(shape["properties"])
            for name, field in shape["properties"].items():
                field.pop("default", None)
                # Nor may a reference have a description beside it.
                if "$ref" in field:
                    shape["properties"][name] = {"$ref": field["$ref"]}
    return schema


def describe_invalid(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, problem['loc'])) or 'the report'}: {problem['msg']}"
        for problem in error.errors()[:3]
    )
