"""Plans in Markdown: which headings are the title, the Tasks and their sections."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import chain, islice, pairwise, takewhile

from foreman.errors import BadInput
from foreman.model.document import field_name
from foreman.model.plans.commands import command_in
from foreman.model.plans.markdown_values import values_of
from foreman.model.plans.outline import LABEL_LEVEL, RULE, VERBATIM, Line, OutlineBlock, outline
from foreman.model.plans.plan import (
    FIELDS,
    MAX_TASKS,
    Draft,
    Plan,
    assemble,
    fits_no_format,
    one_too_many,
    trim,
)
from foreman.model.plans.stray_fields import read_strays
from foreman.model.task import SECTION_TITLES, Contract
from foreman.text import clip, suggest

OPENING_HEADINGS = 1000
_NO_TASK = (
    "it has a title but no Tasks: no heading has a Goal, Acceptance Criteria or checkboxes under it"
)
_FIELD = re.compile(
    r"\s*(?P<bullet>[-*+]\s+)?(?P<mark>[*_`]{1,2})?"
    r"(?P<name>[A-Za-z][\w-]{0,30}(?: [\w-]{1,30}){0,2}?)"
    r"[*_`]{0,2} ?:(?!//)(?(mark)(?:\*\*|__)?)(?P<value>.*)"
)
# Also everyday words, so they open no Task, and "Ready: when the tests pass" is a sentence.
_EVERYDAY = {"repo", "base", "ready", "check", "may_change"}
_TELLING = [name for name in FIELDS if name not in _EVERYDAY]
_SUB_BULLET = re.compile(r"\s+[-*+]\s+(.*)")
# Headings that explain a plan. With no contract under them, they are part of its core idea.
_PROSE = {
    "appendix",
    "background",
    "context",
    "core_idea",
    "dependencies",
    "idea",
    "introduction",
    "motivation",
    "non_goals",
    "notes",
    "open_questions",
    "out_of_scope",
    "overview",
    "references",
    "summary",
    "tasks",
}


def read_markdown(text: str, outside: Collection[str] = ()) -> Plan:
    # The layout is learnt from the opening, so that reading can stop at one Task too many.
    rest = outline(text)
    opening = list(islice(rest, OPENING_HEADINGS))
    title, *opening = opening[_find_title(opening) :]
    own_sections = {block.section for block in takewhile(lambda block: block.section, opening)}
    is_one_task = "acceptance" in own_sections
    if is_one_task:
        reader, opening = _Reader(title.level), [title, *opening]
    else:
        reader = _Reader(_task_level(opening), idea=[_text(title.body)], prose=[_prose(title.body)])
        if len(opening) < OPENING_HEADINGS - 1 and not _has_a_task(opening, reader.task_level):
            raise fits_no_format(_NO_TASK)
    try:
        for block, following in pairwise(chain(opening, rest, [None])):
            assert block
            reader.take(block, following)
    except BadInput as error:
        if any(it.section == "acceptance" or "key" in fields_under(it) for it in opening):
            raise
        # Likelier than a slip in one of our plans is that this is some other document.
        raise fits_no_format(f"{error} No heading has Acceptance Criteria either") from None
    if is_one_task and (len(reader.drafts) > 1 or title.level > 1):
        raise BadInput(
            f'line {title.line}: "{clip(title.title, 80)}" has Acceptance Criteria, so it is a '
            "Task, and the plan has no title. Put one above it, as in: # My plan"
        )
    if not any(draft.fields or len(draft.sections) > 1 for draft in reader.drafts):
        raise fits_no_format(_NO_TASK)
    read_strays(reader.drafts, reader.prose, outside)
    return assemble(title.title, "\n\n".join(reader.idea), reader.drafts, reader.doubts, outside)


def read_contract(description: str) -> Contract:
    """A Task's description on its own, as a tracker holds it."""
    top, *blocks = outline(f"# Task\n\n{description}", first_line=-1)
    sections = {"notes": _text(top.body)}
    section, level = "notes", 0
    for block in blocks:
        text = _text(block.body)
        if block.section:
            section, level = block.section, block.level
        else:
            text = f"{block.source}\n{text}"
            if block.level <= level < LABEL_LEVEL:
                section, level = "notes", 0
        # What GitHub's issue forms write for a field that was left empty.
        if text != "_No response_":
            sections[section] = f"{sections.get(section, '')}\n\n{text}"
    return Contract(**{name: trim(text) for name, text in sections.items()})


@dataclass
class _Reader:
    """Sorts each heading, in order, into a Task or into the core idea."""

    task_level: int
    idea: list[str] = field(default_factory=list)
    prose: list[str] = field(default_factory=list)  # the idea, less its code
    drafts: list[Draft] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    _open: tuple[OutlineBlock, Draft] | None = None
    _section: str = "notes"

    def take(self, block: OutlineBlock, following: OutlineBlock | None) -> None:
        if block.section is None and self._starts_task(block, following):
            self._start_task(block)
            return
        prose = f"{block.source}\n{_prose(block.body)}"
        if self._open is None or (block.section is None and block.level <= self.task_level):
            self._add_to_idea(block, following)
            self.prose.append(prose)
            return
        self._open[1].prose.append(prose)
        if block.section is None:
            self._open[1].sections[self._section] += f"\n\n{block.source}\n{_text(block.body)}"
        elif block.section in (draft := self._open[1]).sections:
            raise draft.refusal(
                f"has a second {SECTION_TITLES[block.section]} section. Merge the two, or start "
                "another Task with a heading.",
                f"line {block.line}",
            )
        else:
            self._section = block.section
            draft.sections[block.section] = _text(block.body)

    def _starts_task(self, block: OutlineBlock, following: OutlineBlock | None) -> bool:
        if any(name in _TELLING for name in fields_under(block)):
            return True
        named = field_name(block.title) not in _PROSE
        if following and following.section:
            if self._open is None or following.section in self._open[1].sections:
                return True
            if (
                named
                and self._is_group_above(block)
                and block.level < following.level < LABEL_LEVEL
            ):
                return True
        return named and block.level == self.task_level

    def _is_group_above(self, block: OutlineBlock) -> bool:
        """Whether what looked like a Task has nothing of its own, like "Phase 2"."""
        if self._open is None:
            return False
        heading, draft = self._open
        return heading.level < block.level and not draft.fields and len(draft.sections) == 1

    def _start_task(self, block: OutlineBlock) -> None:
        if self._open and self._is_group_above(block):
            self.prose += self._open[1].prose
            self.idea.append(f"{self._open[0].source}\n{self.drafts.pop().sections['notes']}")
        draft = _draft(block)
        self.drafts.append(draft)
        self._open, self._section = (block, draft), "notes"
        if len(self.drafts) > MAX_TASKS:
            raise one_too_many(draft)

    def _add_to_idea(self, block: OutlineBlock, following: OutlineBlock | None) -> None:
        if block.section == "acceptance":
            raise BadInput(
                f"line {block.line}: these Acceptance Criteria belong to no Task. Give the Task a "
                "heading above them."
            )
        heads_others = following is not None and following.level > block.level
        if self.drafts and not (heads_others or block.section or field_name(block.title) in _PROSE):
            self.doubts.append(
                f'"{clip(block.title, 80)}" on line {block.line} has no Goal and is above the '
                "Tasks' level, so it is read as part of the core idea."
            )
        self._open = None
        self.idea.append(f"{block.source}\n{_text(block.body)}")


def _find_title(blocks: Sequence[OutlineBlock]) -> int:
    """The first of the highest headings above the first section."""
    headings = [index for index, block in enumerate(blocks) if block.level < LABEL_LEVEL]
    first_section = next((i for i in headings if blocks[i].section), len(blocks))
    candidates = [index for index in headings if index < first_section]
    if not candidates:
        raise fits_no_format(
            "line 1: the plan has no title. Start it with a heading, as in: # My plan. "
            "If it is YAML, say so with --format"
        )
    # The last of them opens the first Task, however high its level.
    return min(candidates[:-1] or candidates, key=lambda index: blocks[index].level)


def _has_a_task(blocks: Sequence[OutlineBlock], task_level: int) -> bool:
    """Asked first, so that some other document is not refused for its bullets, as bad fields."""
    return any(
        block.section == "acceptance"
        or (block.section and block.level > task_level)
        or any(name in FIELDS for name in fields_under(block))
        for block in blocks
    )


def _task_level(blocks: Sequence[OutlineBlock]) -> int:
    """The level of the heading that owns the first section."""
    above: list[OutlineBlock] = []
    for block in blocks:
        if block.section is None:
            above.append(block)
        elif above:
            named = [b for b in above if field_name(b.title) not in _PROSE] or above
            return next((b for b in named[::-1] if b.level < block.level), named[-1]).level
    return min((block.level for block in above), default=0)


def fields_under(block: OutlineBlock) -> list[str]:
    """The names of those that stand right below the heading."""
    return [name for _, name, _ in _fields(block.body[:3])]


def _fields(lines: Sequence[Line]) -> Iterator[tuple[Line, str, str]]:
    """A `name: value` bullet is a field. Without the bullet, only a field's name, near enough."""
    for line in lines:
        if not line.literal and (match := _FIELD.fullmatch(line.text)):
            name = field_name(match["name"])
            bulleted = match["bullet"] and not match["value"][:1].strip()
            meant = name in _EVERYDAY and _is_no_sentence(match["name"], match["value"])
            if bulleted or meant or get_close_matches(name, _TELLING, cutoff=0.85):
                yield line, name, match["value"]


def _is_no_sentence(name: str, value: str) -> bool:
    if field_name(name) == "check":
        return name == "check" or command_in(value) is not None
    parts = value.split(",") if field_name(name) == "may_change" else [value]
    return name == "may_change" or all(len(part.split()) == 1 for part in parts)


def _draft(block: OutlineBlock) -> Draft:
    draft = Draft(f"line {block.line}", block.title)
    fields = {line.number: (name, value) for line, name, value in _fields(block.body)}
    notes = []
    listing: str | None = None  # the field whose values are on the lines below it
    script = []
    for line in block.body:
        if listing == "check" and line.literal:
            script.append(line.text)
        elif listing and (item := _SUB_BULLET.fullmatch(line.text)):
            draft.fields[listing][1].extend(values_of(listing, item[1]))
        elif line.number in fields:
            name, value = fields[line.number]
            place = f"line {line.number}"
            if name not in FIELDS:
                remedy = f"{suggest(name, FIELDS)} Other text can go under Goal."
                raise draft.refusal(f'has the unknown field "{name}". {remedy}', place)
            if name in draft.fields:
                raise draft.refusal(f'gives "{name}" twice. Keep one.', place)
            draft.fields[name] = place, values_of(name, value)
            listing = None if value.strip() else name
        else:
            if listing in ("check", "may_change") and line.text.strip():
                if not (script or draft.values(listing)):
                    problem = f'has nothing after "{listing}:". Write its value on the same line.'
                    raise draft.refusal(problem, draft.place_of(listing))
                listing = None
            notes.append(line)
    if script:
        draft.fields["check"][1].extend(values_of("check", "\n".join(script)))
    draft.sections["notes"] = _text(notes)
    remarks = re.findall(r"[(\[]([^()\[\]]+)[)\]]", block.title)
    remarks += re.split(r" [-\u2013—] ", block.title)[1:]
    remarks = [re.sub(r"(?i)^(\w+) priority$", r"priority: \1", it) for it in remarks]
    draft.prose = [*remarks, _prose(notes)]
    return draft


def _prose(lines: Sequence[Line]) -> str:
    return "\n".join("" if line.literal else line.text for line in lines)


def _text(lines: Sequence[Line]) -> str:
    """The lines, less the blank ones and the rules that only set them off from the next heading."""
    end = len(lines)
    while end and (not lines[end - 1].text.strip() or RULE.fullmatch(lines[end - 1].text)):
        end -= 1
    text = "\n".join(line.text for line in lines[:end]).strip("\n")
    fenced = VERBATIM.fullmatch(text)
    return fenced[2] if fenced else text
