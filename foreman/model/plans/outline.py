"""The headings of a Markdown text, and what stands under each.

This is looser than CommonMark on purpose. There, a fence under a list item ends at a line that is
not indented, and its closing line opens another that hides the Tasks below. markdown-it-py also
builds every token before it returns one, so it could not stop at one Task too many.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from foreman.errors import BadInput
from foreman.model.document import field_name
from foreman.text import printable

_SECTIONS = {
    "goal": "goal",
    "goals": "goal",
    "acceptance": "acceptance",
    "acceptance_criteria": "acceptance",
    "verification": "verification",
    "boundaries": "boundaries",
}
# Deeper than any real heading, so that a label such as `**Goal:**` never outranks one.
LABEL_LEVEL = 7

RULE = re.compile(r"\s*(?:[-*_]\s*){3,}")
# A section that is wholly inside such a fence is read without it.
VERBATIM = re.compile(r"(`{3,})verbatim\n(.*)\n\1", re.DOTALL)

_ATX = re.compile(r" {0,3}(#{1,6})(?:\s+|$)|(#{1,6})(?=[^\W\d])")
_UNDERLINE = re.compile(r" {0,3}(={3,}|-{3,})\s*")
_FENCE = re.compile(r"\s*(?:(?:[-*+]|\d+[.)])\s+)?(`{3,}(?=[^`]*$)|~{3,})")
_LABEL = re.compile(
    r"(?:[-*+] )?(?:\*\*|__)?([A-Za-z][A-Za-z ]{3,20})(?::\*\*|:__|\*\*:?|__:?|:)(?:\s+|$)"
)
_DECORATED = re.compile(r"[\W\d_]*([A-Za-z][A-Za-z _-]*[A-Za-z])[\W_]*")
# A terminal's colours, and what pasting or joining files leaves in front of a line.
_UNSEEN = re.compile(r"\x1b|^\s*[\u200b-\u200f\u2060\ufeff]")
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n[\w-]+:(?:.*\n){1,200}?---[ \t]*\n")


@dataclass(slots=True)
class Line:
    number: int
    text: str
    literal: bool = False  # inside a code fence


@dataclass(slots=True)
class OutlineBlock:
    """A heading and the lines below it, up to the next heading of any level."""

    line: int
    level: int
    title: str
    source: str
    section: str | None = None
    body: list[Line] = field(default_factory=list)


def section_named(title: str) -> str | None:
    """Whatever numbers, emoji or emphasis stand around the name."""
    match = _DECORATED.fullmatch(title) if len(title) < 50 else None
    return _SECTIONS.get(field_name(match[1])) if match else None


def outline(text: str, first_line: int = 1, *, whole: bool = False) -> Iterator[OutlineBlock]:
    """Text above the first heading is dropped, or with `whole` is a block of level 0."""
    block = OutlineBlock(0, 0, "", "")
    for line in _lines(text, first_line):
        opened = None if line.literal else _heading(line, block)
        if opened is None:
            block.body.append(line)
            continue
        if block.level or whole:
            yield block
        block = opened
    if block.level or whole:
        yield block


def is_plain_text(text: str) -> bool:
    """Whether it reads back as it is from under a heading: it opens nothing and hides nothing."""
    try:
        first, *others = outline(f"# Title\n{text}")
    except BadInput:
        return False
    whole = "\n".join(line.text for line in first.body) == text
    trimmed = RULE.fullmatch(text.rpartition("\n")[2]) or VERBATIM.fullmatch(text)
    return whole and not others and not trimmed


def _heading(line: Line, current: OutlineBlock) -> OutlineBlock | None:
    text = line.text
    # Below the title, `#word` is likelier a tag or a directive than a heading missing its space.
    if (match := _ATX.match(text)) and not (match[2] == "#" and current.level):
        title = text[match.end() :].strip()
        if title.rstrip("#")[-1:] in ("", " "):
            title = title.rstrip("#")
        return _block(line.number, len(match[1] or match[2]), title, text)
    if _UNDERLINE.fullmatch(text) and _ends_in_lone_line(current, text):
        above = current.body.pop()
        return _block(above.number, 1 if "=" in text else 2, above.text, f"{above.text}\n{text}")
    if (match := _LABEL.match(text)) and (section := section_named(match[1])):
        # Inside a section that has a real heading, "Goal: ..." is only a sentence.
        inline = text[match.end() :]
        if current.section and current.level < LABEL_LEVEL and (inline or text[1] == " "):
            return None
        body = [Line(line.number, inline)]
        return OutlineBlock(line.number, LABEL_LEVEL, match[1], match[0], section, body)
    return None


def _ends_in_lone_line(block: OutlineBlock, underline: str) -> bool:
    """Whether dashes underline a heading, as opposed to ruling off a paragraph or a list."""
    if not block.body or block.body[-1].literal:
        return False
    title = block.body[-1].text
    if not re.match(r" {0,3}(?![-*+>|]\s|\d+[.)]\s)\S", title):
        return False
    alone = not block.body[-2].text.strip() if len(block.body) > 1 else block.section is None
    return alone and ("=" in underline or not title.rstrip().endswith("."))


def _block(line: int, level: int, title: str, source: str) -> OutlineBlock:
    title = title.strip().rstrip(":").rstrip()
    if title.startswith("**") and title.endswith("**") and title.count("**") == 2:
        title = title[2:-2].rstrip(": ")
    return OutlineBlock(line, level, title, source, section_named(title))


def _lines(text: str, first_line: int) -> Iterator[Line]:
    front_matter = _FRONT_MATTER.match(text)
    skipped = front_matter[0].count("\n") if front_matter else 0
    fence, in_comment, opened_at = "", False, 0
    for number, written in enumerate(text.split("\n")[skipped:], skipped + first_line):
        line = printable(written) if _UNSEEN.search(written) else written
        bare = line.strip()
        if fence:
            if bare.startswith(fence) and not bare.strip(fence[0]):
                fence = ""
            yield Line(number, written, literal=True)
        elif in_comment or bare.startswith("<!--"):
            opened_at = opened_at if in_comment else number
            _, closed, rest = line.partition("-->")
            in_comment = not closed
            if rest.strip():
                yield Line(number, rest.lstrip())
        elif match := _FENCE.match(line):
            fence, opened_at = match[1], number
            yield Line(number, line, literal=True)
        else:
            yield Line(number, line)
    if fence or in_comment:
        what, close = ("code fence", fence) if fence else ("comment", "-->")
        raise BadInput(
            f"line {opened_at}: this {what} is never closed, so it would hide the rest of the "
            f"text. Close it with {close}"
        )
