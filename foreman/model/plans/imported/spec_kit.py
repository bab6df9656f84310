"""The order of spec-kit's phases."""

import re
from collections.abc import Iterator, Sequence

from foreman.model.plans.imported.checklist import Entry, boxes_in
from foreman.model.plans.imported.items import Item, link
from foreman.model.plans.outline import OutlineBlock

ID = re.compile(r"[*_\[`]*(T\d{3,}[a-z]?)\b", re.IGNORECASE)
_NAME = re.compile(r"\b(phase|user story|story|us|t(?=\d{3}))\s*(\d+[a-z]?)\b", re.IGNORECASE)
# Only at the start: "Foundational (US1)" is ground for the stories, and is not one of them.
_STORY = re.compile(r"\W*(user stor(y|ies)|us)\s*\d", re.IGNORECASE)
_NEEDS = re.compile(
    r"(?<!not )(?<!n't )\b(?:depends?(?: only)? on|requires|blocked by|after)\b"
    r"(.*?)(?=\s[-\u2013—]\s|[;.] |\b(?:but|blocks|parallel)\b|$)",
    re.IGNORECASE,
)
_INSTRUCTIONS = re.compile(r"format\b|parallel|.*(dependenc|strateg|summary)", re.IGNORECASE)


def has_items(block: OutlineBlock) -> bool:
    return any(ID.match(box["text"]) for box in boxes_in(block.body))


def order(phases: Sequence[Item], entries: Sequence[Entry], rest: Sequence[OutlineBlock]) -> None:
    """Stories run side by side, and any other phase waits for all before it. What the text says
    of phases, stories and items adds to that."""
    common: list[str] = []
    stories: list[str] = []
    keys: dict[str, str] = {}
    for phase, entry in zip(phases, entries, strict=True):
        if _STORY.match(phase.title):
            phase.after += common
            stories.append(phase.key)
        else:
            phase.after += stories or common
            common, stories = [phase.key], []
        ids = (match[1] for box in boxes_in(entry.body) if (match := ID.match(box["text"])))
        for name in _names(" ".join((entry.title, *ids))):
            keys.setdefault(name, phase.key)
    by_key = {phase.key: phase for phase in phases}
    said = [
        ([phase.key], needed)
        for phase, entry in zip(phases, entries, strict=True)
        for line in entry.body
        if re.search(r"(?i)depend|blocked by", line.text) and not line.literal
        for needed in _NEEDS.findall(re.sub(r"(?i)dependencies\W*:", "depends on", line.text))
    ]
    said += [([keys[it] for it in _names(who) if it in keys], what) for who, what in _stated(rest)]
    for subjects, needed in said:
        for later in subjects:
            for earlier in (keys[name] for name in _names(needed) if name in keys):
                link(later, earlier, by_key)


def without_instructions(blocks: Sequence[OutlineBlock]) -> list[OutlineBlock]:
    """Less what tells one agent how to work through the whole file."""
    kept, skipped = [], 0
    for block in blocks:
        if not (skipped and block.level > skipped):
            skipped = block.level if block.level > 1 and _INSTRUCTIONS.match(block.title) else 0
        if not skipped:
            kept.append(block)
    return kept


def _names(text: str) -> list[str]:
    kinds = {"phase": "phase", "t": "item"}
    return [f"{kinds.get(kind, 'story')} {n}" for kind, n in _NAME.findall(text.lower())]


def _stated(blocks: Sequence[OutlineBlock]) -> Iterator[tuple[str, str]]:
    """Who needs what, from sentences and from a table's "Depends on" column."""
    column = 0
    for line in (line for block in blocks for line in block.body if not line.literal):
        cells = line.text.strip().strip("|").split("|")
        if len(cells) == 1:
            column = 0
            if first := _NEEDS.search(line.text):
                who = line.text[: first.start()].partition(":")[0]
                yield from ((who, needed) for needed in _NEEDS.findall(line.text))
        elif column:
            yield cells[0], "".join(cells[column : column + 1])
        else:
            column = next((n for n, it in enumerate(cells) if "depend" in it.lower()), 0)
