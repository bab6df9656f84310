"""Plans in Markdown: which headings are the title, the Tasks and their sections."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, pairwise

from foreman.errors import BadInput
from foreman.model.documents import field_name
from foreman.model.plans.outline import Block, Line, outline
from foreman.model.plans.plan import FIELDS, MAX_TASKS, Draft, Plan, assemble, one_too_many
from foreman.model.tasks import SECTION_TITLES
from foreman.model.text import suggest

_OPENING_HEADINGS = 1000
_FIELD = re.compile(
    r"\s*(?P<bullet>[-*+]\s+)?[*_`]{0,2}(?P<name>[A-Za-z][\w-]{0,30}(?: [\w-]{1,30}){0,2}?)"
    r"[*_`]{0,2} ?:(?!//)(?:\*\*|__)?(?P<value>.*)"
)
_SUB_BULLET = re.compile(r"\s+[-*+]\s+(.*)")
_RULE = re.compile(r"\s*(?:[-*_]\s*){3,}")
# Headings that explain a plan. With no contract under them, they are part of its core idea.
_PROSE = {
    "appendix",
    "background",
    "context",
    "core_idea",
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


def read_markdown(text: str) -> Plan:
    # The layout is learnt from the opening, so that reading can stop at one Task too many.
    rest = outline(text)
    opening = list(islice(rest, _OPENING_HEADINGS))
    title, *opening = opening[_find_title(opening) :]
    task_level = _task_level(opening)
    idea = [_text(title.body)]
    drafts: list[Draft] = []
    draft: Draft | None = None
    section = "notes"
    for block, following in pairwise(chain(opening, rest, [None])):
        assert block
        if block.section is None and _starts_task(block, following, draft, task_level):
            draft, section = _draft(block), "notes"
            drafts.append(draft)
            if len(drafts) > MAX_TASKS:
                raise one_too_many(draft)
        elif draft is None or (block.section is None and block.level <= task_level):
            if block.section == "acceptance":
                raise BadInput(
                    f"line {block.line}: these Acceptance Criteria belong to no Task. A plan has "
                    "its title first, and then a heading for each Task."
                )
            draft = None
            idea.append(f"{block.source}\n{_text(block.body)}")
        elif block.section is None:
            draft.sections[section] += f"\n\n{block.source}\n{_text(block.body)}"
        elif block.section in draft.sections:
            raise draft.refusal(
                f"has a second {SECTION_TITLES[block.section]} section. Merge the two, or start "
                "another Task with a heading.",
                block.line,
            )
        else:
            section = block.section
            draft.sections[section] = _text(block.body)
    if not drafts:
        raise BadInput(
            f"line {title.line}: the plan has a title but no Tasks. Give each Task a heading, "
            "with Goal and Acceptance Criteria headings below it."
        )
    return assemble(title.title, "\n\n".join(idea), drafts)


def _find_title(blocks: Sequence[Block]) -> int:
    """The first of the highest headings above the first section."""
    headings = [index for index, block in enumerate(blocks) if block.level <= 6]
    first_section = next((i for i in headings if blocks[i].section), len(blocks))
    candidates = [index for index in headings if index < first_section]
    if not candidates:
        raise BadInput("line 1: the plan has no title. Start it with a heading, as in: # My plan")
    # The last of them opens the first Task, however high its level.
    return min(candidates[:-1] or candidates, key=lambda index: blocks[index].level)


def _task_level(blocks: Sequence[Block]) -> int:
    """The level of the heading that owns the first section."""
    above: list[Block] = []
    for block in blocks:
        if block.section is None:
            above.append(block)
        elif above:
            named = [b for b in above if field_name(b.title) not in _PROSE] or above
            return next((b for b in named[::-1] if b.level < block.level), named[-1]).level
    return min((block.level for block in above), default=0)


def _starts_task(block: Block, following: Block | None, draft: Draft | None, level: int) -> bool:
    next_section = following.section if following else None
    if next_section and (draft is None or next_section in draft.sections):
        return True
    if any(name in FIELDS for _, name, _ in _fields(block.body[:3])):
        return True
    return block.level == level and field_name(block.title) not in _PROSE


def _fields(lines: Sequence[Line]) -> Iterator[tuple[Line, str, str]]:
    """A `name: value` bullet is a field. Without the bullet, only a known name makes one."""
    for line in lines:
        if not line.literal and (match := _FIELD.fullmatch(line.text)):
            name = field_name(match["name"])
            if name in FIELDS or (match["bullet"] and not match["value"][:1].strip()):
                yield line, name, match["value"]


def _draft(block: Block) -> Draft:
    draft = Draft(block.line, block.title)
    fields = {line.number: (name, value) for line, name, value in _fields(block.body)}
    notes = []
    listing: list[str] | None = None
    for line in block.body:
        if listing is not None and (item := _SUB_BULLET.fullmatch(line.text)):
            listing.append(_plain(item[1]))
        elif line.number in fields:
            name, value = fields[line.number]
            if name not in FIELDS:
                remedy = f"{suggest(name, FIELDS)} Other text can go under Goal."
                raise draft.refusal(f'has the unknown field "{name}". {remedy}', line.number)
            if name in draft.fields:
                raise draft.refusal(f'gives "{name}" twice. Keep one.', line.number)
            values = [_plain(value)]
            draft.fields[name] = line.number, values
            listing = None if value.strip() else values
        else:
            notes.append(line)
    draft.sections["notes"] = _text(notes)
    return draft


def _plain(value: str) -> str:
    return value.replace("`", "").strip().removeprefix("[").removesuffix("]")


def _text(lines: Sequence[Line]) -> str:
    """The lines, less the blank ones and the rules that only set them off from the next heading."""
    end = len(lines)
    while end and (not lines[end - 1].text.strip() or _RULE.fullmatch(lines[end - 1].text)):
        end -= 1
    return "\n".join(line.text for line in lines[:end]).strip("\n")
