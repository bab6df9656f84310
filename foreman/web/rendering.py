"""Pages from templates. Every value is escaped, and stripped of what could reorder a line."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from hashlib import sha256
from itertools import groupby
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from starlette.responses import HTMLResponse

from foreman.model import remedies
from foreman.model.duration import in_words
from foreman.model.fleet import idle
from foreman.model.situation import situation_of
from foreman.text import clip, dollars, plural, printable, rfc3339
from foreman.views import checks_text
from foreman.views.morning import review_text
from foreman.views.morning.review_text import ReviewedTask
from foreman.views.usage import cost_text
from foreman.web import diff, markup, timeline

HERE = Path(__file__).parent
_SECTION_WORDS = {"not_ready": "not ready yet", "unstarted": "not started"}


def _as_text(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup) and not value.isprintable():
        return printable(value)
    return "" if value is None else value


def _stamp(moment: datetime | str) -> str:
    return moment if isinstance(moment, str) else rfc3339(moment)


def _short(count: int | None) -> str:
    for size, letter in ((10**9, "B"), (10**6, "M")):
        if count and count >= size:
            return f"{count / size:,.1f}{letter}"
    return cost_text.tokens(count)


def _by_stack(ready: Sequence[ReviewedTask]) -> list[tuple[str | None, list[object]]]:
    """Each Task with its place in the order."""
    stacks = groupby(enumerate(ready, 1), key=lambda it: it[1].stack)
    return [(stack, list(members)) for stack, members in stacks]


_environment = Environment(
    loader=FileSystemLoader(HERE / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_as_text,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.globals.update(
    looks=timeline.LOOKS,
    hatches=timeline.HATCHES,
    hatch_of=timeline.HATCH_OF,
    idle_words=idle.WORDS,
    section_words=_SECTION_WORDS,
    remedies=remedies,
    size=checks_text.size,
    base_moved=checks_text.BASE_MOVED,
    nothing_waits=review_text.NOTHING_WAITS,
    most_diff_lines=diff.MOST_LINES,
)
_environment.filters.update(
    clip=clip,
    plural=plural,
    stamp=_stamp,
    short=_short,
    slug=lambda text: sha256(text.encode()).hexdigest()[:8],
    percent=lambda share: f"{share:.0%}",
    duration=in_words,
    situation=situation_of,
    tally=review_text.tally,
    alike=review_text.alike,
    by_stack=_by_stack,
    checks_passed=review_text.checks_passed,
    criteria_met=checks_text.criteria_met,
    commands=markup.commands,
    failure=markup.failure,
    dollars=dollars,
    ci_words=checks_text.ci,
    passing_together=checks_text.passing_together,
    number=cost_text.tokens,
    cost_of=cost_text.cost_of,
    tokens_of=cost_text.tokens_of,
    coverage_note=cost_text.coverage_note,
)


def page(template: str, values: Mapping[str, object], status: int = 200) -> HTMLResponse:
    return HTMLResponse(_environment.get_template(f"{template}.html").render(values), status)


def problem(status: int, message: str) -> HTMLResponse:
    return page("problem", {"message": message}, status)
