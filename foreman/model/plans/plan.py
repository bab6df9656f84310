"""A plan, and the rules that hold whichever format it was written in."""

import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter

from foreman.errors import BadInput
from foreman.model.documents import LONGEST_LIST
from foreman.model.tasks import Contract, Priority
from foreman.model.text import clip, suggest

MAX_BYTES = 20 * 1000 * 1000
MAX_TASKS = LONGEST_LIST
MAX_NAME_CHARS = 255
MAX_LABELS = 50
FIELDS = ("key", "priority", "labels", "after")

_NOTHING = {"none", "n/a", "-"}
_STRAY_FIELD = re.compile(
    r"^[ #*_-]{0,12}(after|depends on|dependencies|blocked by|priority)[\s*_:-]{1,12}(.{1,255})$",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass(frozen=True)
class PlannedTask:
    key: str
    title: str
    contract: Contract
    priority: Priority = Priority.MEDIUM
    labels: tuple[str, ...] = ()
    after: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Plan:
    title: str
    idea: str
    tasks: tuple[PlannedTask, ...]
    # What was read one way, and may have been meant another.
    doubts: tuple[str, ...] = field(default=(), compare=False)


@dataclass
class Draft:
    """A Task as it was written: each field's line and its values."""

    line: int
    title: str
    fields: dict[str, tuple[int, list[str]]] = field(default_factory=dict)
    sections: dict[str, str] = field(default_factory=dict)

    def refusal(self, problem: str, line: int | None = None) -> BadInput:
        return BadInput(f'line {line or self.line}: Task "{clip(self.title, 80)}" {problem}')

    def line_of(self, name: str) -> int:
        return self.fields[name][0] if name in self.fields else self.line

    def values(self, name: str) -> list[str]:
        written = self.fields[name][1] if name in self.fields else []
        return [value.strip() for value in written if value.strip()]


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise BadInput(f"the plan is over the limit of {MAX_BYTES // 1000**2} MB. Split it.")


def one_too_many(draft: Draft) -> BadInput:
    return draft.refusal(f"is past the limit of {MAX_TASKS:,} Tasks. Split the plan.")


def assemble(title: str, idea: str, drafts: Sequence[Draft], doubts: Sequence[str] = ()) -> Plan:
    title = " ".join(title.split())
    if not 0 < len(title) <= MAX_NAME_CHARS:
        raise BadInput(f"the plan needs a title of 1 to {MAX_NAME_CHARS} characters.")
    by_key: dict[str, Draft] = {}
    tasks = []
    for draft in drafts:
        task = _task(draft)
        if (first := by_key.setdefault(task.key, draft)) is not draft:
            raise draft.refusal(
                f'has the duplicate key "{task.key}", first used on line '
                f"{first.line_of('key')}. Give it a key of its own.",
                draft.line_of("key"),
            )
        tasks.append(task)
    unmeant = _NOTHING - by_key.keys()
    tasks = [replace(t, after=t.after - unmeant) if t.after & unmeant else t for t in tasks]
    _check_order(tasks, by_key)
    strays = (doubt for task in tasks if (doubt := _stray_field(task, by_key)))
    return Plan(title, idea.strip(), tuple(tasks), (*doubts, *strays))


def _stray_field(task: PlannedTask, keys: Container[str]) -> str | None:
    for match in _STRAY_FIELD.finditer("\n".join(vars(task.contract).values())):
        name, named = match[1].lower(), _key(match[2].split(",")[0]).strip("`.")
        if name == "priority":
            stray = named.upper() in Priority.__members__ and named != task.priority.name.lower()
        else:
            stray = named in keys and named not in task.after
        if stray:
            return (
                f'Task "{task.key}" has "{match[1]}: {named}" in its text, where it has no effect. '
                f'Write it as the field "{"priority" if name == "priority" else "after"}".'
            )
    return None


def _task(draft: Draft) -> PlannedTask:
    title = " ".join(draft.title.split())
    if not 0 < len(title) <= MAX_NAME_CHARS:
        raise draft.refusal(f"needs a title of 1 to {MAX_NAME_CHARS} characters.")
    key = _key(" ".join(draft.values("key"))) or "-".join(re.findall(r"[^\W_]+", title.lower()))
    if not 0 < len(key) <= MAX_NAME_CHARS or "," in key:
        raise draft.refusal(
            f"needs a key of 1 to {MAX_NAME_CHARS} characters, with no comma.", draft.line_of("key")
        )
    priority = " ".join(draft.values("priority")).lower() or "medium"
    priorities = {level.name.lower(): level for level in Priority}
    if priority not in priorities:
        raise draft.refusal(
            f'has the unknown priority "{clip(priority, 80)}". Use {", ".join(priorities)}.',
            draft.line_of("priority"),
        )
    labels = tuple(dict.fromkeys(_listed(draft.values("labels"))))
    if len(labels) > MAX_LABELS or any(len(label) > MAX_NAME_CHARS for label in labels):
        raise draft.refusal(
            f"may have {MAX_LABELS} labels of {MAX_NAME_CHARS} characters at most.",
            draft.line_of("labels"),
        )
    contract = Contract(**{name: _trim(text) for name, text in draft.sections.items()})
    after = frozenset(_key(name) for name in _listed(draft.values("after")))
    return PlannedTask(key, title, contract, priorities[priority], labels, after)


def _key(written: str) -> str:
    return " ".join(written.lower().split())


def _listed(values: Iterable[str]) -> list[str]:
    return [part.strip() for value in values for part in value.split(",") if part.strip()]


def _trim(text: str) -> str:
    """Drops the blank lines around a section, but not the indentation of its first line."""
    return "\n".join(line.rstrip() for line in text.split("\n")).strip("\n")


def _check_order(tasks: Sequence[PlannedTask], by_key: dict[str, Draft]) -> None:
    for task in tasks:
        if unknown := sorted(key for key in task.after if key not in by_key):
            draft, key = by_key[task.key], clip(unknown[0], 80)
            remedy = suggest(key, by_key) if len(by_key) <= 30 else "Check its spelling."
            raise draft.refusal(
                f'comes after the unknown key "{key}". {remedy}', draft.line_of("after")
            )
    try:
        TopologicalSorter({task.key: sorted(task.after) for task in tasks}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        draft = by_key[cycle[0]]
        raise draft.refusal(
            f"is in a cycle: {clip(' after '.join(cycle), 500)}. Remove one of these.",
            draft.line_of("after"),
        ) from None
