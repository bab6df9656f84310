"""Pages from templates. Every value is escaped, and stripped of what could reorder a line."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from starlette.responses import HTMLResponse

from foreman.text import clip, dollars, plural, printable, rfc3339
from foreman.views import checks_text, cost_text, event_text, review_text
from foreman.web.timeline import LOOKS

HERE = Path(__file__).parent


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


_environment = Environment(
    loader=FileSystemLoader(HERE / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_as_text,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.globals.update(looks=LOOKS, size=checks_text.size, base_moved=checks_text.BASE_MOVED)
_environment.filters.update(
    clip=clip,
    plural=plural,
    stamp=_stamp,
    short=_short,
    duration=event_text.duration,
    doing=event_text.doing,
    progress=review_text.progress,
    checks_passed=review_text.checks_passed,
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
