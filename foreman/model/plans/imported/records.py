"""Tools that keep a record for each item: Task Master, Ralph, Beads and Backlog.md."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from foreman.errors import BadInput
from foreman.model.document import Node, field_name, parse_json, parse_yaml
from foreman.model.plans.finished import nearest
from foreman.model.plans.imported.checklist import blocks_of, text_of
from foreman.model.plans.imported.items import (
    Imported,
    Item,
    Status,
    chain,
    link,
    status_named,
)
from foreman.model.plans.imported.source import File, Source
from foreman.model.plans.outline import Line
from foreman.model.plans.plan import as_key
from foreman.text import clip, decode

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)---[ \t]*(?:\n|\Z)", re.DOTALL)
# To read a list with one of these as Task Master's would drop it.
_NOT_TASK_MASTERS = {"goal", "after", "dependson", "blockedby"}
_BACKLOG_SECTIONS = {
    "description": "goal",
    "acceptance_criteria": "acceptance",
    "definition_of_done": "acceptance",
    "implementation_plan": "notes",
    "implementation_notes": "notes",
    "comments": "notes",
    "final_summary": "notes",
}


@dataclass(frozen=True)
class _Record:
    """A mapping whose names match however they are spelt, as `testStrategy` or `test_strategy`."""

    place: str
    fields: Mapping[str, Node]

    @classmethod
    def of(cls, node: Node, place: str = "") -> "_Record":
        pairs = node.value.items() if isinstance(node.value, dict) else ()
        return cls(place or node.place, {field_name(k).replace("_", ""): it for k, it in pairs})

    def nodes(self, name: str) -> list[Node]:
        node = self.fields.get(name)
        if node is None or node.value is None:
            return []
        return node.value if isinstance(node.value, list) else [node]

    def records(self, name: str) -> list["_Record"]:
        return [_Record.of(node) for node in self.nodes(name)]

    def values(self, name: str) -> list[str]:
        for node in self.nodes(name):
            if isinstance(node.value, list | dict):
                raise BadInput(f'{self.place}: "{name}" must be text, or a list of it.')
        return [text for node in self.nodes(name) if (text := str(node.value or "").strip())]

    def text(self, *names: str) -> str:
        parts = []
        for name in (name for name in names if name in self.fields):
            bullet = "- " if isinstance(self.fields[name].value, list) else ""
            parts.append("\n".join(bullet + value for value in self.values(name)))
        return "\n\n".join(filter(None, parts))

    def item(self, goal: Sequence[str], acceptance: str, notes: Sequence[str]) -> Item:
        for name in ("id", "title"):
            if not self.text(name):
                raise BadInput(f'{self.place}: this item needs its "{name}".')
        return Item(
            self.place,
            as_key(self.text("id")),
            self.text("title"),
            status_named(self.text("status")),
            self.text(*goal),
            self.text(acceptance),
            self.text(*notes),
            self.text("priority"),
            self.values("labels"),
        )


def read_document(root: Node, source: Source) -> Imported | None:
    """None if it is in the Foreman's own format, or in none."""
    top = _Record.of(root)
    listed = [_Record.of(it) for it in root.value] if isinstance(root.value, list) else [top]
    if listed and all("issuetype" in it.fields for it in listed):
        return _beads(listed, source)
    stories = top.records("userstories") or top.records("stories") or top.records("tasks")
    if "userstories" in top.fields or any("passes" in it.fields for it in stories):
        return _ralph(top, stories, source)
    if "title" in top.fields or any(it.fields.keys() & _NOT_TASK_MASTERS for it in stories):
        return None
    named = root.value.items() if isinstance(root.value, dict) else ()
    tags = {"master": top} if "tasks" in top.fields else {k: _Record.of(it) for k, it in named}
    if "tasks" not in top.fields and tags and all(map(_is_empty_tag, tags.values())):
        raise BadInput("this Task Master file has no tasks under any tag.")
    tags = {
        as_key(name): tag
        for name, tag in tags.items()
        if any("id" in task.fields for task in tag.records("tasks"))
    }
    return _task_master(tags, source) if tags else None


def read_json_lines(text: str, source: Source) -> Imported | None:
    first, _, rest = text.strip().partition("\n")
    if not (first.rstrip().endswith("}") and '"id"' in first.lower() and rest.lstrip()[:1] == "{"):
        return None
    records = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            records += [_Record.of(parse_json(line), f"line {number}")] if line.strip() else []
        except BadInput as error:
            raise BadInput(f"line {number}: {str(error).removeprefix('line 1: ')}") from None
    return _beads([it for it in records if it.text("type") != "memory"], source)


def _is_empty_tag(tag: _Record) -> bool:
    return "tasks" in tag.fields and not tag.nodes("tasks")


def _task_master(tags: Mapping[str, _Record], source: Source) -> Imported:
    wanted = as_key(source.tag) or ("master" if len(tags) > 1 else next(iter(tags)))
    if wanted not in tags:
        raise BadInput(
            f'Task Master\'s tag "{clip(wanted, 80)}" has no tasks. Choose one of '
            f"{clip(', '.join(tags), 500)} with: task-master use-tag TAG"
        )
    found = Imported("Task Master", f"{source.name or 'Task Master'} ({wanted})", [])
    found.idea = "".join(it.text("description") for it in tags[wanted].records("metadata"))
    needs: list[tuple[str, str]] = []
    for task in tags[wanted].records("tasks"):
        item = task.item(["description", "details"], "teststrategy", [])
        # "3.2" is a subtask of task 3, and a subtask's plain "2" is its sibling.
        item.after = [name.partition(".")[0] for name in task.values("dependencies")]
        for subtask in task.records("subtasks"):
            part = subtask.item(["description", "details"], "teststrategy", [])
            if part.status == Status.HELD and not item.is_finished:
                found.doubts.append(
                    f"Subtask {clip(f'{item.key}.{part.key}', 80)} is on hold, so its Task leaves "
                    "it out."
                )
            if part.status != Status.OPEN:
                continue
            item.goal += f"\n\n### {item.key}.{part.key} {part.title}\n{part.goal}"
            item.acceptance += f"\n\n{item.key}.{part.key}: {part.acceptance}" * bool(
                part.acceptance
            )
            named = (it.partition(".")[0] for it in subtask.values("dependencies") if "." in it)
            needs += [(item.key, key) for key in named]
        found.items.append(item)
    by_key = {item.key: item for item in found.items}
    # From the end, so that of two tasks that need each other the first still goes first.
    for later, earlier in reversed(needs):
        if earlier in by_key:
            link(later, earlier, by_key)
    if others := tags.keys() - {wanted}:
        found.doubts.append(
            f'Only the tag "{wanted}" was read. For one of {clip(", ".join(sorted(others)), 500)}, '
            "first run: task-master use-tag TAG"
        )
    return found


def _ralph(top: _Record, stories: Sequence[_Record], source: Source) -> Imported:
    def rank(story: _Record) -> float:
        written = story.text("priority")
        return float(written) if re.fullmatch(r"-?\d+(\.\d+)?", written) else float("inf")

    # Its priority is an order: Ralph works on one story at a time, the lowest number first.
    items = []
    for story in sorted(stories, key=rank):
        item = story.item(["description"], "acceptancecriteria", ["notes"])
        item.status = Status.DONE if story.text("passes").lower() == "true" else item.status
        item.priority = item.priority if rank(story) == float("inf") else ""
        item.after = [*story.values("dependson"), *story.values("dependencies")]
        items.append(item)
    if not any(item.after for item in items):
        chain(items)
    branch = re.sub(r"(?i)^ralph/", "", top.text("branchname"))
    title = branch or top.text("project") or top.text("title") or source.name or "Ralph"
    return Imported("Ralph", title, items, top.text("description"))


def _beads(records: Sequence[_Record], source: Source) -> Imported:
    items: dict[str, Item] = {}
    epics: list[Item] = []
    parents: dict[str, frozenset[str]] = defaultdict(frozenset)
    children: dict[str, frozenset[str]] = defaultdict(frozenset)
    for record in records:
        item = record.item(["description"], "acceptancecriteria", ["design", "notes"])
        if items.setdefault(item.key, item) is not item:
            raise BadInput(f'{item.place}: "{item.key}" is also on {items[item.key].place}.')
        kind = record.text("issuetype").lower()
        epics += [item] if kind == "epic" else []
        # Beads also keeps gates, messages and the like, which are no changes to the code.
        if item.status == Status.OPEN and kind not in ("", "task", "bug", "feature", "chore"):
            item.status = Status.HELD
        for edge in record.records("dependencies"):
            other = as_key(edge.text("dependsonid") or edge.text("id"))
            relation = (edge.text("type") or edge.text("dependencytype")).lower()
            if relation == "parent-child":
                parents[item.key] |= {other}
                children[other] |= {item.key}
            elif relation in ("", "blocks", "waits-for", "conditional-blocks"):
                item.after.append(other)
    groups = {epic.key for epic in epics if epic.key in children}
    family = {key: children[key] for key in items}
    tasks = [item for item in items.values() if item.key not in groups]
    own = {key: list(item.after) for key, item in items.items()}
    for item in tasks:
        above = [items[key] for key in _ancestors(item.key, parents) if key in items]
        # What blocks an issue blocks its children, and to wait for an epic is to wait for its own.
        waits = {*own[item.key], *(key for parent in above for key in own[parent.key])}
        waits -= {item.key, *(parent.key for parent in above if parent.key in groups)}
        waits -= {key for it in above for key in children[it.key] if key not in own[item.key]}
        inside = (
            nearest(key, family, groups) for key in waits & groups if not items[key].is_finished
        )
        item.after = sorted((waits - groups).union(*inside))
        about = (f"Part of: {it.title}\n{it.goal}".strip() for it in above)
        item.notes = "\n\n".join(filter(None, (*about, item.notes)))
    wanted = [epic for epic in epics if epic.key in groups and not epic.is_finished]
    title = wanted[0].title if len(wanted) == 1 else source.name or "Beads issues"
    return Imported("Beads", title, tasks, unique_keys=True)


def _ancestors(key: str, parents: Mapping[str, frozenset[str]]) -> list[str]:
    found = [key]
    for child in found:
        found += sorted(parents.get(child, frozenset()) - set(found))
    return found[1:]


def is_backlog_task(text: str) -> bool:
    match = _FRONT_MATTER.match(text)
    if not match or re.match(r"\s*# ", text[match.end() :]):
        return False
    return all(re.search(rf"(?im)^{name}:", match[1]) for name in ("id", "title", "status"))


def read_backlog(files: Sequence[File], source: Source) -> Imported | None:
    ranked = []
    parts: dict[str, list[Item]] = defaultdict(list)
    for file in files:
        try:
            for record, item in _backlog_task(file):
                ordinal = record.text("ordinal")
                number = [int(it) for it in re.findall(r"\d{1,18}", item.key)]
                ranked.append((int(ordinal) if ordinal.isdecimal() else float("inf"), number, item))
                parts[_number(record.text("parenttaskid"))].append(item)
        except BadInput as error:
            raise BadInput(f"{file.path}: {str(error).removeprefix(f'{file.path}: ')}") from None
    items = [item for *_, item in sorted(ranked, key=lambda it: it[:2])]
    keys = {_number(item.key): item.key for item in items}
    for item in items:
        item.after = [keys.get(_number(name), name) for name in item.after]
    for item in items:
        item.after += [it.key for it in parts[_number(item.key)] if item.key not in it.after]
    return Imported("Backlog.md", source.name or "Backlog", items) if items else None


def _number(backlog_id: str) -> str:
    """A project can change its prefix and its padding, and old references keep theirs."""
    return ".".join(it.lstrip("0") for it in re.findall(r"\d+", backlog_id)) or backlog_id


def _backlog_task(file: File) -> Iterator[tuple[_Record, Item]]:
    """Nothing for a file with no front matter, such as the folder's readme."""
    text = decode(file.content)
    if not (match := _FRONT_MATTER.match(text)):
        return
    # Backlog.md has written `assignee: @name` unquoted, which is not YAML.
    matter = re.sub(r"(?im)^(assignee|reporter):.*(\n\s+- .*)*", "", match[1])
    record = _Record.of(parse_yaml(f"\n{matter}"), file.path)
    item = record.item([], "", [])
    item.after = record.values("dependencies")
    if not item.is_finished:
        sections: dict[str, list[Line]] = defaultdict(list)
        section = "goal"
        for block in blocks_of(text):
            name = field_name(block.title)
            section = _BACKLOG_SECTIONS.get(name, section)
            own = name in ("description", "acceptance_criteria")
            sections[section] += [*([] if own else [Line(block.line, block.source)]), *block.body]
        item.goal, item.acceptance, item.notes = (
            text_of(sections[name]) for name in ("goal", "acceptance", "notes")
        )
        if references := record.text("references", "documentation"):
            item.notes += f"\n\nReferences:\n{references}"
    yield record, item
