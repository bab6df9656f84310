"""What the Foreman writes on a pull request. All that it did not write itself is made inert."""

import re
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from foreman.forges.escape import inert
from foreman.forges.protocol import MAX_BODY_CHARS, MAX_TITLE_CHARS
from foreman.rendering import render
from foreman.text import clip, one_line, quote

_MARKER = "<!-- foreman:"
_OPENING, _CLOSING = f"{_MARKER}description -->", f"{_MARKER}end -->"

GateRound = list[Mapping[str, Any]]


def line(text: str, limit: int = 300) -> str:
    return clip(inert(one_line(text[: 2 * limit])), limit)


def title(text: str) -> str:
    return line(text, MAX_TITLE_CHARS)


def _quoted(text: str, limit: int) -> str:
    return clip(quote(inert(text[: 2 * limit])), limit)


def _code(text: str, limit: int) -> str:
    """The end of it, in a fence that it cannot close."""
    kept = inert(text[-limit:])
    fence = "~" * max(3, *(len(run) + 1 for run in re.findall("~*", kept)))
    return f"{fence}\n{kept}\n{fence}"


def write(template: str, **values: object) -> str:
    written = render(f"pull_request/{template}", line=line, quoted=_quoted, code=_code, **values)
    return clip(written.strip(), MAX_BODY_CHARS)


def marker(part: str) -> str:
    """The first line of a comment. It says whose the comment is, whoever's the token."""
    return f"{_MARKER}{part} -->"


def is_ours(comment: str) -> bool:
    return comment.startswith(_MARKER)


def description(ours: str, existing: str = "") -> str:
    """What a person has written around our part is kept."""
    before, _, rest = existing.partition(_OPENING)
    after = rest.partition(_CLOSING)[2]
    if not rest and before:
        before += "\n\n"
    return f"{before}{_OPENING}\n{ours}\n{_CLOSING}{after}"


def gate_rounds(results: Sequence[Mapping[str, Any]]) -> list[GateRound]:
    """A round that was cut short and run again counts once, by its later results."""
    rounds = groupby(results, lambda it: (it["attempt"], it["round"], it["sha"], it.get("checks")))
    return [list({it["gate"]: it for it in ran}.values()) for _, ran in rounds]
