"""What each role hands back. The descriptions reach the agent, in its schema."""

from collections.abc import Collection, Sequence
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from foreman.model.checks.finding import Finding, FindingKind, Severity
from foreman.model.checks.review import ReviewFinding
from foreman.model.turn import MAX_ANSWER_CHARS, MAX_ANSWER_ITEMS
from foreman.text import clip, printable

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
    verification: Annotated[str, AfterValidator(str.strip)] = Field(
        default="",
        description="How to see that it works. If it has a screen: what to do in a browser, from "
        "the first page, and what should be seen. If not: commands, in backticks.",
    )
    needs_design: bool = Field(
        default=False,
        description="True if the request points to a design, or adds or reshapes a screen.",
    )
    open_questions: Questions = []


class Research(BaseModel):
    research_map: Text = Field(
        description="The files, conventions and tests that matter. Markdown."
    )


class Design(BaseModel):
    design_brief: Text = Field(description="What the screens show and how they behave. Markdown.")


class Brief(BaseModel):
    brief: Text = Field(description="How the story is to be built. Markdown.")
    test_command: Line = Field(description="The one shell command that tests the whole repository.")
    test_paths: Lines = Field(
        default=[], description="Where acceptance tests go, if not in a usual place: globs."
    )
    open_questions: Questions = []


class PlannedSlice(BaseModel):
    id: Line = Field(description="Lower-case letters, digits and dashes, such as api-routes.")
    stack: Line = Field(
        description="backend or frontend, which picks its builder, or another word."
    )
    goal: Text = Field(description="What its builder is to do.")
    paths: Lines = Field(description="All that it may change, tests too: files, or globs.")
    depends_on: Lines = Field(default=[], description="The slices whose code it needs, by id.")
    acceptance: Lines = Field(description="The criteria that it answers for, such as AC1.")
    test_plan: Lines = Field(description="Shell commands that exit 0 only if it works.")
    may_change: Lines = Field(
        default=[], description="Existing tests that it must remove or loosen. Usually none."
    )


class SlicePlan(BaseModel):
    slices: Annotated[list[PlannedSlice], AfterValidator(_few)]


class Fault(ReviewFinding):
    # Nobody is there to be asked a question.
    severity: Literal["blocking", "minor"] = Field(
        description="blocking: it must change before the work can pass. minor: it need not."
    )

    def finding(self) -> Finding:
        return Finding(FindingKind.REVIEW, Severity(self.severity), self.text, self.path, self.line)


class Weakness(Fault):
    gain: str = Field(default="", description="Who could use it, and what they would get.")


class Coverage(BaseModel):
    criterion: Line = Field(description="Its name alone, such as AC1.")
    met: bool
    code: str = Field(description="The file and line that meet it, or what is missing.")
    test: str = Field(description="The test that would fail without that code, or: none.")


class EntryPoint(BaseModel):
    place: str = Field(description="A route, command, file or message that takes outside input.")
    tried: str = Field(description="The way round its checks that was tried.")
    result: str = Field(description="What stopped that, with its file and line, or that it worked.")


class Judgement(BaseModel):
    verdict: str
    summary: Text = Field(description="What was checked, and what a person should look at first.")
    findings: Sequence[Fault] = []
    # What the work is sent back with. An agent is asked for findings, from which these are made.
    required_fixes: SkipJsonSchema[Texts] = []

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        blocking = (it.finding() for it in self.findings if it.severity == "blocking")
        fixes = [
            *self.required_fixes,
            *(clip(str(it), MAX_ANSWER_CHARS).strip() for it in blocking),
        ]
        if self.verdict in PASSING and fixes:
            raise ValueError(f"{self.verdict} cannot come with a blocking finding")
        self.required_fixes = list(dict.fromkeys(filter(None, fixes)))[:MAX_ANSWER_ITEMS]
        return self


class Review(Judgement):
    verdict: Literal["APPROVE", "REJECT"]


class Validation(Judgement):
    verdict: Literal["GO", "GO-WITH-NITS", "NO-GO"]
    risk: Literal["low", "medium", "high"] = Field(
        default="medium",
        description="How much harm a fault that nobody has seen could do, and how likely one is.",
    )
    criteria: Annotated[list[Coverage], AfterValidator(_few)] = Field(
        default=[], description="Each one, in order."
    )

    def excusing(self, left_out: Collection[str]) -> Self:
        """It is no pass if any other criterion is unmet, whatever its verdict says."""
        unmet = [it for it in self.criteria if not it.met and it.criterion.upper() not in left_out]
        if not unmet:
            return self
        fixes = [*self.required_fixes, *(f"{it.criterion} is not met: {it.code}" for it in unmet)]
        return self.model_copy(update={"verdict": "NO-GO", "required_fixes": fixes})


class SecurityReview(Judgement):
    verdict: Literal["PASS", "BLOCK"]
    findings: Sequence[Weakness] = []
    entry_points: list[EntryPoint] = Field(default=[], description="All that the change touches.")


class BrowserVerdict(Judgement):
    """The Verifier's Verdict, as a feature run keeps it."""

    verdict: Literal["PASS", "FAIL"]


class SteeringCheck(BaseModel):
    conflict: bool = Field(description="True if following it would undo something accepted.")
