"""What each role hands back. The descriptions reach the agent, in its schema."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from foreman.model.turn import MAX_ANSWER_CHARS, MAX_ANSWER_ITEMS
from foreman.text import printable

PASSING = ("APPROVE", "GO", "GO-WITH-NITS", "PASS")


def _text(text: str) -> str:
    # A turn's answer is cut to this length, and what is approved must be whole.
    if not 0 < len(text.strip()) <= MAX_ANSWER_CHARS:
        raise ValueError(f"must be from 1 to {MAX_ANSWER_CHARS} characters")
    return text.strip()


def _line(text: str) -> str:
    # A person approves these as they are shown, so nothing in them may be invisible.
    if "\n" in text or printable(text) != text:
        raise ValueError("must be one line of visible characters")
    return text


def _few(items: list[object]) -> list[object]:
    if len(items) > MAX_ANSWER_ITEMS:
        raise ValueError(f"must have at most {MAX_ANSWER_ITEMS} items")
    return items


Text = Annotated[str, AfterValidator(_text)]
Line = Annotated[Text, AfterValidator(_line)]
Texts = Annotated[list[Text], AfterValidator(_few)]
Lines = Annotated[list[Line], AfterValidator(_few)]
Questions = Annotated[
    Texts, Field(description="What only a person can decide. Empty if nothing is ambiguous.")
]


class Story(BaseModel):
    title: Line = Field(description="A few words, fit for a pull request's title.")
    story: Text = Field(description="Who wants what and why, and what is out of scope. Markdown.")
    acceptance_criteria: Texts = Field(
        min_length=1, description="Each one checkable. They are numbered AC1, AC2… in this order."
    )
    open_questions: Questions = []


class Research(BaseModel):
    research_map: Text = Field(
        description="The files, conventions and tests that matter. Markdown."
    )


class Brief(BaseModel):
    brief: Text = Field(description="How the story is to be built. Markdown.")
    test_command: Line = Field(description="The one shell command that tests the whole repository.")
    open_questions: Questions = []


class PlannedSlice(BaseModel):
    id: Line = Field(description="Lower-case letters, digits and dashes, such as api-routes.")
    stack: Line = Field(description="A word for its kind of work, such as backend or frontend.")
    goal: Text = Field(description="What its builder is to do.")
    paths: Lines = Field(description="All that it may change, tests too: files, or globs.")
    depends_on: Lines = Field(default=[], description="The slices whose code it needs, by id.")
    acceptance: Lines = Field(description="The criteria that it answers for, such as AC1.")
    test_plan: Lines = Field(description="Shell commands that exit 0 only if it works.")


class SlicePlan(BaseModel):
    slices: Annotated[list[PlannedSlice], AfterValidator(_few)]


class Judgement(BaseModel):
    verdict: str
    summary: Text = Field(description="What was checked, and what was found. Nits go here.")
    required_fixes: Texts = Field(
        default=[], description="What must change before it can pass. Empty if it passes."
    )

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        if self.verdict in PASSING and self.required_fixes:
            raise ValueError(f"{self.verdict} cannot come with required fixes")
        return self


class Review(Judgement):
    verdict: Literal["APPROVE", "REJECT"]


class Validation(Judgement):
    verdict: Literal["GO", "GO-WITH-NITS", "NO-GO"]


class SecurityReview(Judgement):
    verdict: Literal["PASS", "BLOCK"]


class SteeringCheck(BaseModel):
    conflict: bool = Field(description="True if following it would undo something accepted.")
