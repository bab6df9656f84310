"""Verdicts: what a Verifier hands back, and what is kept of each round."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Self

from pydantic import BaseModel, Field, field_validator, model_validator

from foreman.text import clip, one_line

MAX_TITLE_CHARS = 255
INSTALL_BROWSER = (
    "Install Chromium on a host (apt install chromium), or name it in that host's OPSEE_BROWSER, "
    "and start the host again."
)


class Defect(BaseModel):
    title: str = Field(description="One line that names the fault, and not this run of it.")
    steps: str = Field(description="What to do in the browser to see it, from the first page.")
    expected: str = Field(description="What should happen.")
    observed: str = Field(description="What happens.")
    screenshot: str | None = Field(default=None, description="The name of a file that shows it.")

    @field_validator("steps", mode="before")
    @classmethod
    def _one_step_a_line(cls, steps: object) -> object:
        return "\n".join(map(str, steps)) if isinstance(steps, list) else steps

    @field_validator("title")
    @classmethod
    def _one_line(cls, title: str) -> str:
        if not (line := one_line(title).strip()):
            raise ValueError("a Defect needs a title")
        return clip(line, MAX_TITLE_CHARS)


class Verdict(BaseModel):
    passed: bool = Field(description="True only if every step was done and every check held.")
    summary: str = Field(description="What was done and seen, for the reviewer.")
    defects: list[Defect] = Field(default=[], description="Empty if it passed.")
    screenshot: str | None = Field(
        default=None, description="If it passed, the name of a file that shows the result."
    )

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if self.passed == bool(self.defects):
            claim = "passed, yet lists a Defect" if self.passed else "failed, yet lists no Defect"
            raise ValueError(f"it {claim}. It says: {clip(self.summary, 500)}")
        return self


class RoundStatus(StrEnum):
    PASSED = "passed"
    DEFECTS = "defects"
    NO_VERDICT = "no_verdict"  # the app or the turn failed, which is never a pass
    SKIPPED = "skipped"  # the Gates are all the verification that the Task gets


@dataclass(frozen=True)
class Screenshot:
    media_type: str  # image/png or image/jpeg
    content: bytes


@dataclass(frozen=True)
class RoundResult:
    """What a round came to, before it is stored."""

    status: RoundStatus
    summary: str
    defects: Sequence[tuple[Defect, Screenshot | None]] = ()
    duration_ms: int = 0
    # How the app was started, and the end of what it printed.
    app: Mapping[str, object] | None = None
    screenshot: Screenshot | None = None


@dataclass(frozen=True)
class KeptDefect:
    """The four texts are an agent's."""

    id: int
    title: str
    steps: str
    expected: str
    observed: str
    screenshot_name: str | None  # the Foreman's own name for it; None if there is none
    fix: str | None  # the identifier of the Task that was filed for it


@dataclass(frozen=True)
class Round:
    """One verification of one commit."""

    id: int
    task_id: int
    task: str
    attempt: int
    sha: str
    status: RoundStatus
    # The Verifier's words, or why there is no Verdict, which may quote the app or the agent.
    summary: str
    duration_ms: int
    at: datetime
    defects: tuple[KeptDefect, ...]
    awaits_fixes: bool = False
    screenshot_name: str | None = None
