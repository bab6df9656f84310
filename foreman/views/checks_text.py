"""The results of a Task's checks in words, for a terminal and for a page alike."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from foreman.model.checks.ci import Ci, CiState
from foreman.text import plural

if TYPE_CHECKING:  # it brings pydantic, which the CLI is slow to load
    from foreman.model.checks.review import ReviewRound


BASE_MOVED = "The base has moved since, and they have yet to be tested on it."


def why_not_reviewed(review: "ReviewRound | None") -> str | None:
    """None if a Reviewer has answered for this change."""
    if review and review.answer:
        return None
    return (review and review.reason) or "no Review of this change was recorded"


def caveats(review: "ReviewRound | None", its_ci: Ci, *, doubted: bool = False) -> list[str]:
    """What a ready Task was not held for, though a person might take it to have passed."""
    why = why_not_reviewed(review)
    unread = [f"It was not reviewed: {why.rstrip('.')}."] if why else []
    doubts = ["Its Worker has doubts, which `opsee foreman review` lists."] if doubted else []
    return doubts + unread + ([] if its_ci.state == CiState.PASSED else [f"CI: {its_ci}."])


def size(files: int, added: int, removed: int) -> str:
    return f"{plural(files, 'file')}, +{added:,} -{removed:,}"


def criteria_met(met: Sequence[bool]) -> str:
    return f"{sum(met)} of {len(met)} criteria met"


def finding(path: str | None, line: int | None, text: str) -> str:
    return f"{path}{f':{line}' if line else ''}: {text}" if path else text


def ci(state: str, failed: Sequence[str]) -> str:
    return str(Ci(CiState(state), failed))


def passing_together(count: int, base: str | None, sha: str | None) -> str:
    where = f"on {base or 'the default branch'}" + (f" at {sha[:7]}" if sha else "")
    if count > 1:
        return f"These {count:,} pass together {where}, in this order"
    return f"This one passes {where}" if count else f"None can be merged {where}"
