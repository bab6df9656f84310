"""Findings: what a check, by code or by the Reviewer, has to say about a change."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any


class Severity(StrEnum):
    BLOCKING = "blocking"
    MINOR = "minor"
    QUESTION = "question"


class FindingKind(StrEnum):
    # Ways to weaken a check.
    REMOVED_TEST = "removed_test"
    SKIPPED_TEST = "skipped_test"
    TEST_SETUP = "test_setup"  # what runs the tests, or which are run
    # Ordinary work that is worth a look.
    CHANGED_TEST = "changed_test"
    NEW_TESTS = "new_tests"
    DEPENDENCY = "dependency"
    # From the Reviewer.
    CRITERION = "criterion"
    REVIEW = "review"
    # From outside the Task's own attempt.
    CI = "ci"
    CLASH = "clash"


@dataclass(frozen=True)
class Finding:
    """Its path and its text may be an agent's."""

    kind: FindingKind
    severity: Severity
    text: str
    path: str | None = None
    line: int | None = None

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> "Finding":
        enums = {"kind": FindingKind(stored["kind"]), "severity": Severity(stored["severity"])}
        return cls(**{**stored, **enums})

    @property
    def place(self) -> str | None:
        return f"{self.path}:{self.line}" if self.path and self.line else self.path

    def __str__(self) -> str:
        return f"{self.place}: {self.text}" if self.place else self.text


def with_severity(findings: Iterable[Finding], severity: Severity) -> list[Finding]:
    return [finding for finding in findings if finding.severity == severity]
