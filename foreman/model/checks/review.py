"""Reviews: what a Reviewer hands back, and what is kept of each round."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from foreman.model.checks.finding import Finding, FindingKind, Severity, with_severity

_LAST_LINE = 2**31 - 1


class Criterion(BaseModel):
    criterion: str = Field(description="One acceptance criterion, in its own words.")
    met: bool
    evidence: str = Field(description="The code or the test that shows it, or what is missing.")


class ReviewFinding(BaseModel):
    severity: Literal["blocking", "minor", "question"] = Field(
        description="blocking: it must change before a merge. minor: it need not. "
        "question: only a person can say what was meant."
    )
    path: str | None = Field(default=None, description="From the repository's root.")
    line: int | None = Field(default=None, description="In the file as it is now.")
    text: str = Field(description="What is wrong, exactly enough to act on.")


class Review(BaseModel):
    approved: bool = Field(description="True only if every criterion is met and nothing blocks.")
    risk: Literal["low", "medium", "high"] = Field(
        description="How much harm a fault that nobody has seen could do, and how likely one is."
    )
    summary: str = Field(description="What was checked, and what a person should look at first.")
    criteria: list[Criterion] = Field(default=[], description="Each one, in order.")
    findings: list[ReviewFinding] = []

    @model_validator(mode="after")
    def _worst_first(self) -> Self:
        """An answer's lists are cut short, and what is cut must not turn it into an approval."""
        self.findings.sort(key=lambda it: it.severity == "minor")
        self.approved = self.approved and all(it.met for it in self.criteria)
        return self

    def all_findings(self) -> list[Finding]:
        """With what its other fields imply, so that no contradiction reads as an approval."""
        found = [
            Finding(
                FindingKind.REVIEW,
                Severity(it.severity),
                it.text,
                it.path or None,
                it.line if 0 < (it.line or 0) <= _LAST_LINE else None,
            )
            for it in self.findings
        ]
        # A criterion may be in doubt only because of the question.
        asks = with_severity(found, Severity.QUESTION)
        only_asks = asks and not with_severity(found, Severity.BLOCKING)
        unmet = Severity.QUESTION if only_asks else Severity.BLOCKING
        found += [
            Finding(FindingKind.CRITERION, unmet, f"Not met: {it.criterion} ({it.evidence})")
            for it in self.criteria
            if not it.met
        ]
        if not self.approved and all(it.severity == Severity.MINOR for it in found):
            said = f"Not approved: {self.summary}"
            found.append(Finding(FindingKind.REVIEW, Severity.BLOCKING, said))
        return found

    def status(self) -> "ReviewStatus":
        severities = {finding.severity for finding in self.all_findings()}
        if Severity.QUESTION in severities:
            return ReviewStatus.QUESTION
        return ReviewStatus.REJECTED if Severity.BLOCKING in severities else ReviewStatus.APPROVED


class ReviewStatus(StrEnum):
    APPROVED = "approved"
    REJECTED = "rejected"
    QUESTION = "question"
    NO_ANSWER = "no_answer"  # the turn failed, which is never an approval
    SKIPPED = "skipped"


@dataclass(frozen=True)
class ReviewRound:
    sha: str
    # `Evidence.change`: it holds for any commit with the same one.
    change: str
    status: ReviewStatus
    answer: Review | None = None
    # Why there is no answer. It may quote the vendor.
    reason: str | None = None
    # The Account that reviewed.
    account: str | None = None
    vendor: str | None = None

    @property
    def findings(self) -> Sequence[Finding]:
        return self.answer.all_findings() if self.answer else ()

    @property
    def passed(self) -> bool:
        return self.status in (ReviewStatus.APPROVED, ReviewStatus.SKIPPED)
