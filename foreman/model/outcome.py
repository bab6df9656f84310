"""The ways in which a Dispatch can end, and what each one means for its Task."""

from dataclasses import dataclass
from enum import StrEnum

from foreman.model.task import BlockedOn, TaskState


class Outcome(StrEnum):
    """The values are stored, and appear in the Run Record."""

    # The step did its job.
    COMPLETED = "completed"
    TRIAGED = "triaged"
    GATES_PASSED = "gates_passed"
    RECIPE_CHECKED = "rehearsed"
    TRIED = "tried"
    REPORTED = "reported"  # to its feature run
    TERMINAL_CLOSED = "attended"

    # The work goes on in another Dispatch.
    INTERRUPTED = "interrupted"
    WRONG_HOST = "wrong_host"
    WRONG_ACCOUNT = "wrong_account"
    CONFLICT = "conflict"
    GREEN_BASE = "green_base"

    # A person acted.
    STEERED = "steered"
    STOPPED = "stopped"
    DROPPED = "dropped"
    ATTACHED = "attached"
    RELEASED = "released"
    MERGED = "merged"
    CLOSED = "closed"
    BRANCH_GONE = "branch_gone"

    # The Worker did not deliver.
    BLOCKED = "blocked"
    FAILED = "failed"
    UNTRIAGED = "untriaged"
    HANDOFF_INCOMPLETE = "handoff_incomplete"
    HANDOFF_REFUSED = "handoff_refused"

    # A check failed.
    GATE_FAILED = "gate_failed"
    RED_BASE = "red_base"
    DEFECTS = "defects"
    DEFECTS_REMAIN = "defects_remain"
    NO_VERDICT = "no_verdict"
    WEAKENED = "weakened"
    REJECTED = "rejected"
    REVIEW_QUESTION = "review_question"
    NO_REVIEW = "no_review"

    # The host, the repository or the code host failed.
    CRASHED = "crashed"
    HOST_ERROR = "host_error"
    GIT_FAILED = "git_failed"
    SETUP_FAILED = "setup_failed"
    RECIPE_INVALID = "recipe_invalid"
    UNREACHABLE = "unreachable"
    PUSH_REJECTED = "push_rejected"
    FORGE_REFUSED = "forge_refused"
    NO_ACCESS = "no_access"
    NO_TERMINAL = "unattended"
    NOT_ORDERED = "not_ordered"

    # The vendor's turn failed: one for each `FailureKind`.
    RATE_LIMITED = "rate_limited"
    CREDENTIAL_FAILED = "credential_failed"
    UNFUNDED = "unfunded"
    OVER_BUDGET = "over_budget"
    STALLED = "stalled"
    TIMED_OUT = "timed_out"
    VENDOR_UNAVAILABLE = "vendor_unavailable"
    LAUNCH_FAILED = "launch_failed"
    INVALID_REPORT = "invalid_report"
    MAX_TURNS = "max_turns"
    VENDOR_ERROR = "vendor_error"
    SESSION_LOST = "session_lost"


@dataclass(frozen=True)
class Meaning:
    # Where it leaves the Task, if no other Dispatch follows.
    state: TaskState = TaskState.BLOCKED
    blocked_on: BlockedOn = BlockedOn.PERSON
    # It counts toward the Breaker for failures in a row.
    failure: bool = False
    # The turn's work is whole, so a retry delivers it with no new turn.
    undelivered: bool = False
    # The branch is pushed, and a check keeps it from review.
    failed_check: bool = False
    # It is the agent's own doing, so a feature run may give the agent another try.
    agents_fault: bool = False
    # The Worker would get no further turn in which to hear any steering that waits.
    last_turn: bool = False
    # Another host might not meet it.
    may_be_the_hosts: bool = False


_NO_FAULT = Meaning()
_FAILURE = Meaning(failure=True)
_UNDELIVERED = Meaning(failure=True, undelivered=True)
_OF_A_HOST = Meaning(failure=True, may_be_the_hosts=True)
_OF_A_HOSTS_TOKEN = Meaning(failure=True, undelivered=True, may_be_the_hosts=True)
_FAILED_CHECK = Meaning(failure=True, failed_check=True)
# The fleet is working as it should, so no Breaker counts it.
_HELD = Meaning(failed_check=True)
_AGENTS_FAULT = Meaning(failure=True, agents_fault=True)

MEANINGS = {
    Outcome.COMPLETED: Meaning(TaskState.IN_REVIEW, last_turn=True),
    Outcome.TRIAGED: _NO_FAULT,
    Outcome.GATES_PASSED: _NO_FAULT,
    Outcome.RECIPE_CHECKED: Meaning(TaskState.DONE),
    Outcome.TRIED: Meaning(TaskState.DONE),
    Outcome.REPORTED: Meaning(TaskState.DONE),
    Outcome.TERMINAL_CLOSED: Meaning(TaskState.DONE),
    Outcome.INTERRUPTED: Meaning(TaskState.TODO),
    Outcome.WRONG_HOST: _NO_FAULT,
    Outcome.WRONG_ACCOUNT: _NO_FAULT,
    Outcome.CONFLICT: _NO_FAULT,
    Outcome.GREEN_BASE: _NO_FAULT,
    Outcome.STEERED: Meaning(last_turn=True),
    Outcome.STOPPED: Meaning(blocked_on=BlockedOn.CANCELLED),
    Outcome.DROPPED: Meaning(TaskState.DROPPED),
    Outcome.ATTACHED: Meaning(TaskState.RUNNING),
    Outcome.RELEASED: _NO_FAULT,
    Outcome.MERGED: Meaning(TaskState.IN_REVIEW),
    Outcome.CLOSED: Meaning(blocked_on=BlockedOn.PULL_REQUEST),
    Outcome.BRANCH_GONE: Meaning(TaskState.IN_REVIEW),
    Outcome.BLOCKED: Meaning(blocked_on=BlockedOn.ANSWER, last_turn=True),
    Outcome.FAILED: Meaning(failure=True, agents_fault=True, last_turn=True),
    Outcome.UNTRIAGED: _FAILURE,
    Outcome.HANDOFF_INCOMPLETE: _AGENTS_FAULT,
    Outcome.HANDOFF_REFUSED: Meaning(failure=True, undelivered=True, agents_fault=True),
    Outcome.GATE_FAILED: _FAILED_CHECK,
    Outcome.RED_BASE: Meaning(blocked_on=BlockedOn.BASE, failed_check=True),
    Outcome.DEFECTS: Meaning(blocked_on=BlockedOn.FIXES, failed_check=True),
    Outcome.DEFECTS_REMAIN: _FAILED_CHECK,
    Outcome.NO_VERDICT: _FAILED_CHECK,
    Outcome.WEAKENED: _HELD,
    Outcome.REJECTED: _HELD,
    Outcome.REVIEW_QUESTION: Meaning(blocked_on=BlockedOn.ANSWER, failed_check=True),
    Outcome.NO_REVIEW: _FAILED_CHECK,
    Outcome.CRASHED: _FAILURE,
    Outcome.HOST_ERROR: _OF_A_HOST,
    Outcome.GIT_FAILED: _OF_A_HOST,
    Outcome.SETUP_FAILED: _OF_A_HOST,
    Outcome.RECIPE_INVALID: _UNDELIVERED,
    Outcome.UNREACHABLE: _UNDELIVERED,
    Outcome.PUSH_REJECTED: _UNDELIVERED,
    Outcome.FORGE_REFUSED: _OF_A_HOSTS_TOKEN,
    Outcome.NO_ACCESS: _OF_A_HOSTS_TOKEN,
    Outcome.NO_TERMINAL: _FAILURE,
    Outcome.NOT_ORDERED: _FAILURE,
    Outcome.RATE_LIMITED: _FAILURE,
    Outcome.CREDENTIAL_FAILED: _FAILURE,
    Outcome.UNFUNDED: _FAILURE,
    Outcome.OVER_BUDGET: _NO_FAULT,
    Outcome.STALLED: _AGENTS_FAULT,
    Outcome.TIMED_OUT: _AGENTS_FAULT,
    Outcome.VENDOR_UNAVAILABLE: _FAILURE,
    Outcome.LAUNCH_FAILED: _OF_A_HOST,
    Outcome.INVALID_REPORT: _AGENTS_FAULT,
    Outcome.MAX_TURNS: _AGENTS_FAULT,
    Outcome.VENDOR_ERROR: _AGENTS_FAULT,
    Outcome.SESSION_LOST: _FAILURE,
}


def meaning(outcome: str | None) -> Meaning:
    """Of an outcome as it is stored, where None is a Dispatch that has not ended."""
    return MEANINGS[Outcome(outcome)] if outcome else _NO_FAULT
