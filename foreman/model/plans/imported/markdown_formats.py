"""Which tool wrote a Markdown plan, and so what in it is a Task and what comes after what."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, takewhile

from foreman.errors import BadInput
from foreman.model.plans.imported import spec_kit
from foreman.model.plans.imported.checklist import (
    Entry,
    blocks_of,
    box_in,
    boxes_in,
    is_no_work,
    is_open,
    item_of,
    split,
    text_of,
)
from foreman.model.plans.imported.items import Imported, Item, Status, chain
from foreman.model.plans.imported.source import Source
from foreman.model.plans.markdown import OPENING_HEADINGS, fields_under
from foreman.model.plans.outline import LABEL_LEVEL, Line, OutlineBlock, outline
from foreman.model.plans.plan import MAX_TASKS, as_key, slug
from foreman.text import clip

_NAMED = r"(?:\s*[:)\u2013—-]\s*|\.?\s+|$)(.*)"
_STEP = re.compile(rf"\W*(task\s+[a-z]{{0,4}}-?\d+(?:[.-]\d+)*[a-z]?){_NAMED}", re.IGNORECASE)
_GROUP = re.compile(
    r"\W*((?:phase|step|stage|milestone)\s+(?:\d+(?:\.\d+)*[a-z]?|(?:[ivx]+|[a-z])(?=:))"
    rf"|\d{{1,3}}[a-z]?(?=[.)]\s)){_NAMED}",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[*_]*(\d{1,3}(?:\.\d+)*(?=\.)|\d{1,3}(?:\.\d+)+)\\?\.?\s+(.*)")
_OPEN_ITEM = re.compile(r"^(?:(?:[-*+]|\d+[.)]) +(?:\[ ?\]|☐)|☐)", re.MULTILINE)
_STEP_TEXT = re.compile(r"[\s*_-]*(files[*_]*:|step \d)", re.IGNORECASE)
# A marked one is a dependency whatever it names. Any other is one only if it names an item.
_DEPENDENCY = re.compile(
    r"(?:(?P<marked>(?:^[^\w\n]{0,12}|\()_*(?:depends on|blocked by)"
    r"|\b(?:depends on|blocked by)(?=[*_]*:))"
    r"|\b(?:after|dependencies)(?=[*_]*:)|\(after|\b(?:depends on|blocked by))"
    r"[*_]*:?[*_]* +(?P<names>[^)\n]+)",
    re.IGNORECASE | re.MULTILINE,
)
_REMARKS = re.compile(
    r"\((us\d+, )?(priority: *)?p\d\)|🎯( mvp)?|✅( (done|completed?))?|\((done|completed?)\)",
    re.IGNORECASE,
)
# Titles that many plans of one repository share, so they cannot name an Initiative.
_COMMON_TITLE = re.compile(r"(implementation-)?(plan|tasks|task-list|checklist|to-?dos?(-list)?|)")


def read_checklist(text: str, source: Source) -> Imported | None:
    """None if it is in the Foreman's own format, or in none."""
    opening = list(islice(outline(text, whole=True), OPENING_HEADINGS))
    if any(map(_has_own_fields, opening)):
        return None
    loose = (it for it in opening if not (it.section and it.level < LABEL_LEVEL))
    if any(map(spec_kit.has_items, loose)) and any(_GROUP.match(it.title) for it in opening):
        reader = _spec_kit
    elif _has_own_contracts(opening):
        return None
    elif any(_STEP.match(it.title) for it in opening) and any(map(_has_steps, opening)):
        reader = _steps
    elif any(boxes_in(block.body) for block in opening):
        reader = _checklist
    else:
        return None
    if next(islice(_OPEN_ITEM.finditer(text), MAX_TASKS, None), None):
        raise BadInput(f"the plan is past the limit of {MAX_TASKS:,} open items. Split it.")
    blocks = list(blocks_of(text))
    heading = _title_of(blocks)
    found, rest = reader(blocks, heading)
    if not found.items:
        return None
    _number_repeats(found.items)
    found.doubts += _left_out(rest, found.items)
    title = re.sub(r"(?i)^(tasks|implementation (plan|tasks))\s*[:\u2013—-]\s*", "", heading.title)
    if source.is_feature or _COMMON_TITLE.fullmatch(slug(title)):
        first = next(iter(boxes_in(line for block in blocks for line in block.body)), None)
        title = (
            source.name
            or source.path
            or f"From: {first['text'] if first else found.items[0].title}"
        )
    found.title = title
    found.idea = "\n\n".join(
        text if block.line == heading.line else f"{block.source}\n{text}".strip()
        for block in rest
        if (text := text_of(block.body))
    )
    return found


def _has_own_fields(block: OutlineBlock) -> bool:
    """Under a checkbox, they are that item's."""
    above = replace(block, body=list(takewhile(lambda line: not box_in(line), block.body[:3])))
    return any(name in ("key", "after") for name in fields_under(above))


def _has_own_contracts(blocks: Sequence[OutlineBlock]) -> bool:
    """A lone `**Goal:**` or a closing list of criteria does not make a plan ours."""
    tasks = [it for it in blocks if it.section is None]
    second = next((it.line for it in tasks if it.level > 1 or _STEP.match(it.title)), 0)
    at_top = {it.section for it in blocks if it.line < second}
    below = Counter(it.section for it in blocks if it.line > second)
    if {"goal", "acceptance"} <= at_top or (below["goal"] and below["acceptance"]):
        return True
    if any(_STEP.match(it.title) for it in tasks) and any(map(_has_steps, tasks)):
        return False
    listing = [it for it in blocks if boxes_in(it.body)]
    in_sections = all(
        it.section == "acceptance" or (it.section and it.level < LABEL_LEVEL) for it in listing
    )
    return in_sections or (
        below["acceptance"] > 1 and not any(_GROUP.match(it.title) for it in listing)
    )


def _has_steps(block: OutlineBlock) -> bool:
    worded = any(_STEP_TEXT.match(line.text) for line in block.body)
    return worded or bool(_STEP.match(block.title) and boxes_in(block.body))


def _title_of(blocks: Sequence[OutlineBlock]) -> OutlineBlock:
    """A first `#` heading, unless it is only the first of the plan's parts."""
    highest = [it for it in blocks if it.level == 1]
    if highest and not (_GROUP.match(highest[0].title) or _STEP.match(highest[0].title)):
        return highest[0]
    return OutlineBlock(0, 0, "", "")


def _spec_kit(
    blocks: Sequence[OutlineBlock], heading: OutlineBlock
) -> tuple[Imported, list[OutlineBlock]]:
    def opens(block: OutlineBlock) -> bool:
        return block is not heading and (
            bool(_GROUP.match(block.title)) or spec_kit.has_items(block)
        )

    entries, rest = split(blocks, opens, boxes=False)
    # A summary may name the phases again, with nothing to do under them.
    entries = [it for it in entries if boxes_in(it.body)]
    items = [_headed(it, _GROUP) for it in entries]
    spec_kit.order(items, entries, rest)
    return Imported("spec-kit", "", items), spec_kit.without_instructions(rest)


def _steps(
    blocks: Sequence[OutlineBlock], heading: OutlineBlock
) -> tuple[Imported, list[OutlineBlock]]:
    entries, rest = split(blocks, lambda block: bool(_STEP.match(block.title)), boxes=False)
    items = [_headed(it, _STEP) for it in entries]
    _chain_as_stated(items)
    return Imported("step-by-step plan", "", items), rest


def _checklist(
    blocks: Sequence[OutlineBlock], heading: OutlineBlock
) -> tuple[Imported, list[OutlineBlock]]:
    entries, rest = split(blocks, lambda block: False, boxes=True)
    numbers = [match[1] for it in entries if (match := _NUMBER.match(it.title))]
    whole = [number for number in numbers if "." not in number]
    if whole and 2 * len(numbers) > len(entries):
        return _kiro(entries), rest
    if not any(_GROUP.match(title) for it in entries for title in it.above):
        found = _plain(entries)
        if _is_in_order(entries, rest):
            chain(found.items)
        return found, rest

    def opens(block: OutlineBlock) -> bool:
        listed = boxes_in(block.body) and block is not heading and not is_no_work(block.title)
        return bool(_GROUP.match(block.title) or listed)

    entries, rest = split(blocks, opens, boxes=True)
    rest += [
        OutlineBlock(it.line, 2, it.title, f"## {it.title}", body=it.body)
        for it in entries
        if not (it.box or boxes_in(it.body))
    ]
    items = [_headed(it, _GROUP) for it in entries if it.box or boxes_in(it.body)]
    _chain_as_stated(items)
    return Imported("OpenSpec" if numbers and not whole else "checklist", "", items), rest


def _kiro(entries: Sequence[Entry]) -> Imported:
    """Item 2.1 is a part of item 2, whether or not it is indented."""
    parents: list[tuple[str, str, Entry]] = []
    for entry in entries:
        match = _NUMBER.match(entry.title)
        key, title = match.groups() if match else (slug(entry.title)[:200], entry.title)
        if parents and (key, title) == parents[-1][:2]:
            # Kiro sometimes writes a line again when it ticks it, and the first is the newer.
            parents[-1][2].body += entry.body
        elif entry.box and parents and key.startswith(f"{parents[-1][0]}."):
            lines = (Line(entry.line, entry.box[0]), *entry.body)
            parents[-1][2].body += [Line(it.number, f"  {it.text}", it.literal) for it in lines]
        else:
            parents.append((key, title, entry))
    found = Imported("checklist", "", [])
    if any("requirements:" in line.text.lower() for it in entries for line in it.body):
        found.format = "Kiro"
    for key, title, entry in parents:
        item, parts = item_of(entry, key, title), boxes_in(entry.body)
        if parts and not any(map(is_open, parts)):
            item.status = Status.DONE
        elif found.format == "Kiro" and entry.box and entry.box["mark"] == "-":
            item.status = Status.OPEN  # under way
        found.items.append(item)
        found.doubts += _ticked_too_soon(item, entry)
    _chain_as_stated(found.items)
    return found


def _plain(entries: Sequence[Entry]) -> Imported:
    items = [item_of(it, slug(it.title)[:200] or "task", it.title) for it in entries]
    found = Imported("checklist", "", items)
    # An item is named by its words, or by a number or an id that it starts with.
    keys = {slug(re.split(r"[:(]", it.title)[0]): it.key for it in items}
    keys |= {slug(_number(entry)): it.key for it, entry in zip(items, entries, strict=True)}
    keys.pop("", None)
    keys |= {it.key: it.key for it in items}
    for item, entry in zip(items, entries, strict=True):
        if headings := [it for it in entry.above if it][1:]:
            item.notes = f"Listed under: {' > '.join(headings)}"
        for marked, written in _DEPENDENCY.findall(item.goal):
            names = [written] if slug(written) in keys else re.split(r",| and ", written)
            item.after += [
                keys.get(slug(name), name.strip())
                for name in names
                if slug(name) in keys or (marked and slug(name) not in ("", "none", "n-a"))
            ]
        found.doubts += _ticked_too_soon(item, entry)
    return found


def _number(entry: Entry) -> str:
    listed = entry.box and re.match(r"\s*(\d+)", entry.box[0])
    match = spec_kit.ID.match(entry.title) or listed or _NUMBER.match(entry.title)
    return match[1] if match else ""


def _is_in_order(entries: Sequence[Entry], rest: Sequence[OutlineBlock]) -> bool:
    """Its items are numbered, or stand under phases that are no headings."""
    numbered = sum(bool(_number(it)) for it in entries)
    lines = (line.text for block in rest for line in block.body if not line.literal)
    phases = sum(bool(re.match(r"(?i)[*_]*(phase|stage|step) \d", text)) for text in lines)
    return 2 * numbered > len(entries) or phases > 1


def _chain_as_stated(items: Sequence[Item]) -> None:
    """For parts that have numbers, by which one may say that it waits for a later one."""
    keys = {it.key.rpartition("-")[2]: it.key for it in items} | {it.key: it.key for it in items}
    for item in items:
        for marked, written in _DEPENDENCY.findall(f"{item.title}\n{item.goal}"):
            names = (keys.get(slug(name)) for name in re.split(r",| and ", written) if marked)
            item.after += filter(None, names)
    chain(items)


def _left_out(rest: Sequence[OutlineBlock], items: Sequence[Item]) -> list[str]:
    """Open checkboxes outside every Task, and a phase whose list has no checkboxes."""
    keys = {item.key for item in items}
    kinds = {key.partition("-")[0] for key in keys} & {"phase", "step", "stage", "milestone"}
    places = []
    for block in rest:
        key = slug(group[1]) if (group := _GROUP.match(block.title)) else ""
        skipped = key.partition("-")[0] in kinds and key not in keys
        listed = skipped and any(re.match(r"[-*+] |\d+\. ", line.text) for line in block.body)
        # A legend's or a template's checkboxes are plainly no work, but a note's may be.
        may_be_work = "note" in block.title.lower() or not is_no_work(block.title)
        if listed or (may_be_work and any(map(is_open, boxes_in(block.body)))):
            places.append(f'"{clip(block.title, 80)}" (line {block.line})')
    said = f"No Task holds the items under {clip(', '.join(places), 500)}, so they get no turn."
    return [said] if places else []


def _ticked_too_soon(item: Item, entry: Entry) -> list[str]:
    left = any(is_open(box) and not box["optional"] for box in boxes_in(entry.body))
    said = f'"{clip(item.title, 80)}" on {item.place} is ticked, so its open parts get no turn.'
    return [said] if left and item.status == Status.DONE else []


def _headed(entry: Entry, numbered: re.Pattern[str]) -> Item:
    match = None if entry.box else numbered.fullmatch(entry.title)
    number, title = match.groups() if match else (entry.title, entry.title)
    title = _REMARKS.sub("", title).strip() or number
    return item_of(entry, slug(number if match else title)[:200], title, steps=numbered is _STEP)


def _number_repeats(items: Sequence[Item]) -> None:
    """A name that was used twice means its latest use."""
    seen: Counter[str] = Counter()
    latest: dict[str, str] = {}
    for item in items:
        item.after = [latest.get(name, name) for name in item.after]
        name = item.key
        seen[as_key(name)] += 1
        if seen[as_key(name)] > 1:
            item.key = latest[name] = f"{name}~{seen[as_key(name)]}"
