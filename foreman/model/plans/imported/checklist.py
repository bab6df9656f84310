"""The one reader of Markdown checklists. A format only says what in them is a Task."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from textwrap import dedent

from foreman.model.plans.imported.items import Item, Status, priority_named
from foreman.model.plans.outline import LABEL_LEVEL, RULE, Line, OutlineBlock, outline
from foreman.model.plans.plan import trim

BOX = re.compile(
    r"\s*(?:(?:[-*+•]|\d+[.)])\s*)?\[(?P<mark>\s*|\s?[-xX✓✔✅~/!?>]\s?)\](?![(\[:])"
    r"(?P<optional>\\?\*(?=\s))?\s*(?P<text>\S.*)"
)
# As word processors and some agents draw them.
_DRAWN_BOX = re.compile(r"\A([-\s*+•\d.)]*)(?:(☐)|[☑☒])\ufe0f?")
_STRUCK = re.compile(r"~~.+~~\W*(\(.*\))?")
_CRITERIA = re.compile(
    r"[\s#*_-]{0,16}(?:independent test|acceptance)(?: criteria)?[*_]*(?::[*_]*\s*(.*)|\s*)",
    re.IGNORECASE,
)
_BOLD_LABEL = re.compile(r"\s*(?:[-*+] )?\*\*[^*]{1,40}(?::\*\*|\*\*:)")
_LONE_LABEL = re.compile(r"\*\*([^*]{1,40})\*\*:?|(\w[\w ]{0,40}):")
_PRIORITY = re.compile(
    r"priority[*_]*:[\W_]{0,6}(\w+)|(\w+)[ -]priority\W*(?:$|[(\[:]|tasks|items)"
    r"|[(\[](critical|urgent|high|medium|low|p\d)[)\]]|^\W*(p\d)\b",
    re.IGNORECASE,
)
# Headings that say what became of the items under them, or that those are no work.
_HEADINGS = {
    Status.DONE: r"(recently )?(done|completed?|finished|shipped)",
    Status.ABANDONED: r"cancell?ed|dropped|won.?t (do|fix)|not doing|archived?",
    Status.HELD: r"blocked|on hold|deferred|waiting|someday|icebox",
}
_NO_WORK = re.compile(
    r"[\W\d]*(notes?|(status |priority )?legend|(task )?template|(success|acceptance) criteria"
    r"|definition of done|out of scope|non.goals|open questions)\W*",
    re.IGNORECASE,
)


@dataclass
class Entry:
    """A heading or a checkbox that is a Task, with all the lines that belong to it."""

    line: int
    title: str
    above: tuple[str, ...]  # the headings over it, from the highest
    box: re.Match[str] | None = None
    body: list[Line] = field(default_factory=list)


def blocks_of(text: str) -> Iterator[OutlineBlock]:
    """With the text above the first heading, and with labels such as `**Goal:**` left as text."""
    blocks = outline(text, whole=True)
    last = next(blocks)
    for block in blocks:
        block.title = " ".join(block.title.split())
        if block.level == LABEL_LEVEL:
            last.body += [Line(block.line, block.source + block.body[0].text), *block.body[1:]]
        else:
            yield last
            last = block
    yield last


def box_in(line: Line) -> re.Match[str] | None:
    typed = _DRAWN_BOX.sub(lambda box: box[1] + ("[ ]" if box[2] else "[x]"), line.text.rstrip())
    return None if line.literal else BOX.fullmatch(typed)


def boxes_in(lines: Iterable[Line]) -> list[re.Match[str]]:
    return [box for line in lines if (box := box_in(line))]


def is_no_work(heading: str) -> bool:
    return bool(_NO_WORK.fullmatch(heading))


def split(
    blocks: Sequence[OutlineBlock], opens: Callable[[OutlineBlock], bool], *, boxes: bool
) -> tuple[list[Entry], list[OutlineBlock]]:
    """The entries, and what stands outside them. With `boxes`, a checkbox that is under no
    heading which `opens` an entry is one itself."""
    entries: list[Entry] = []
    rest: list[OutlineBlock] = []
    above: list[OutlineBlock] = []
    opened: OutlineBlock | None = None
    for block in blocks:
        above = [it for it in above if 0 < it.level < block.level]
        titles = tuple(it.title for it in above)
        above.append(block)
        if opened and block.level > opened.level:
            entries[-1].body += [Line(block.line, block.source), *block.body]
        elif opened := block if block.level and opens(block) else None:
            entries.append(Entry(block.line, block.title, titles, body=list(block.body)))
        elif boxes and not any(is_no_work(it.title) for it in above if it.level > 1):
            found, prose = _box_entries(block.body, (*titles, block.title))
            entries += found
            rest.append(
                OutlineBlock(block.line, block.level, block.title, block.source, body=prose)
            )
        else:
            rest.append(block)
    return entries, rest


def _box_entries(lines: Sequence[Line], above: tuple[str, ...]) -> tuple[list[Entry], list[Line]]:
    entries: list[Entry] = []
    prose: list[Line] = []
    indent: int | None = None
    over = above
    for line in lines:
        if indent is not None and _continues(line, indent, entries[-1].body):
            entries[-1].body.append(line)
        elif box := box_in(line):
            entries.append(Entry(line.number, box["text"], over, box))
            indent = _indent(line)
        else:
            prose.append(line)
            indent = None
            # `**High priority**` and `Done:` say as much as headings would.
            if not line.literal and (label := _LONE_LABEL.fullmatch(line.text.strip())):
                said = label[1] or label[2]
                over = (*above, said) if priority_in(said) or _status_under(said) else above
    return entries, prose


def _indent(line: Line) -> int:
    text = line.text.expandtabs(4)
    return len(text) - len(text.lstrip())


def _continues(line: Line, indent: int, body: Sequence[Line]) -> bool:
    """Whether it belongs to the checkbox above it, whose lines so far are `body`."""
    if line.literal or not line.text.strip() or _indent(line) > indent:
        return True
    wrapped = not body or bool(body[-1].text.strip())
    return wrapped and not (box_in(line) or re.match(r"\s*([-*+>|_]|\d+[.)])", line.text))


def status_of(box: re.Match[str]) -> Status:
    mark = box["mark"].strip().lower()
    if mark and mark in "x✓✔✅":
        return Status.DONE
    if _STRUCK.fullmatch(box["text"][:500]):
        return Status.ABANDONED
    # Some tools write `[-]` for an item under way, and others for one given up.
    return Status.HELD if mark else Status.OPEN


def is_open(box: re.Match[str]) -> bool:
    return status_of(box) in (Status.OPEN, Status.HELD)


def priority_in(text: str) -> str:
    named = (priority_named("".join(words)) for words in _PRIORITY.findall(text[:1000]))
    return next(filter(None, named), "")


def item_of(entry: Entry, key: str, title: str, *, steps: bool = False) -> Item:
    """With `steps`, all that follows a checkbox belongs to it, whether indented or not."""
    inner = boxes_in(entry.body)
    if entry.box:
        status = status_of(entry.box)
    elif inner:
        status = Status.OPEN if any(map(is_open, inner)) else Status.DONE
    else:
        status = Status.DONE if "✅" in entry.title else Status.OPEN
    if status in (Status.OPEN, Status.HELD):
        own = [] if entry.box else re.findall(r"[(\[]([^()\[\]]+)[)\]]", entry.title)
        status = next(filter(None, map(_status_under, (*own, *entry.above[::-1]))), status)
        status = Status.ABANDONED if _STRUCK.fullmatch(entry.title[:500]) else status
    text, criteria = _without_criteria(_unticked(entry.body, steps=steps))
    goal = f"{title}\n{text}" if entry.box else text
    labelled = (it.text for it in entry.body if re.match(r"[\W_]*priority", it.text, re.IGNORECASE))
    headings = (priority_in(it) or priority_named(it.strip("0123456789")) for it in entry.above)
    stated = [priority_in(entry.title), *map(priority_in, labelled), *list(headings)[::-1]]
    priority = next(filter(None, stated), "")
    return Item(f"line {entry.line}", key, title, status, goal, criteria, priority=priority)


def _status_under(heading: str) -> Status | None:
    for status, words in _HEADINGS.items():
        if re.fullmatch(rf"(?i)\W*({words})( tasks| items| work)?[\W\d]*(\(.*)?", heading):
            return status
    return None


def _unticked(lines: Sequence[Line], *, steps: bool) -> list[Line]:
    kept: list[Line] = []
    dropped: list[Line] = []
    indent: int | None = None  # of the ticked box whose lines are being left out
    for line in lines:
        box = box_in(line)
        runs_on = steps and not (box or line.text.startswith("#") or _BOLD_LABEL.match(line.text))
        if indent is not None and (runs_on or _continues(line, indent, dropped)):
            dropped.append(line)
            continue
        if indent is not None and dropped and not dropped[-1].text.strip():
            kept += dropped[-1:] if kept and kept[-1].text.strip() else []
        indent, dropped = (_indent(line) if box and not is_open(box) else None), []
        if indent is None:
            optional = box and box["optional"]
            kept.append(Line(line.number, f"{line.text.rstrip()} (optional)") if optional else line)
    return kept


def _without_criteria(lines: Sequence[Line]) -> tuple[str, str]:
    """The text, and apart from it what stands under a label such as `**Independent Test**:`."""
    text: list[Line] = []
    criteria: list[Line] = []
    label: Line | None = None
    for line in lines:
        if not line.literal and (match := _CRITERIA.fullmatch(line.text.rstrip())):
            label = line
            criteria.append(Line(line.number, match[1] or ""))
            continue
        if label and not line.literal:
            is_heading = label.text.startswith("#")
            gap = not (is_heading or line.text.strip()) and bool(criteria[-1].text.strip())
            sibling = re.match(r"\s*[-*+] ", label.text) and _indent(line) <= _indent(label)
            follows = _BOLD_LABEL.match(line.text) and _indent(line) <= _indent(label)
            work = box_in(line) and criteria[0].text  # a sentence of criteria has no list
            if gap or sibling or follows or work or line.text.startswith("#"):
                label = None
        (criteria if label else text).append(line)
    return text_of(text), text_of(criteria)


def text_of(lines: Iterable[Line]) -> str:
    kept = (line.text for line in lines if line.literal or not RULE.fullmatch(line.text))
    return trim(dedent("\n".join(kept)))
