"""What every other tool's plan comes down to, and how that becomes ours."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from itertools import pairwise

from foreman.model.plans.finished import nearest
from foreman.model.plans.imported.source import Source, with_spec
from foreman.model.plans.plan import (
    MAX_NAME_CHARS,
    MAX_TASKS,
    Draft,
    FinishedItem,
    Plan,
    as_key,
    assemble,
    one_too_many,
    slug,
)
from foreman.model.task import NO_CRITERIA
from foreman.text import clip, one_line, plural

_TITLE_CHARS = 120


class Status(Enum):
    OPEN = auto()
    HELD = auto()
    DONE = auto()
    ABANDONED = auto()


_STATUSES = {
    Status.OPEN: "open pending todo new ready backlog inprogress doing",
    Status.DONE: "done closed complete completed finished resolved",
    Status.ABANDONED: "cancelled canceled tombstone deleted archived wontdo wontfix",
}
_PRIORITIES = {
    "critical": "critical urgent highest p0 0",
    "high": "high p1 1",
    "medium": "medium med normal p2 2",
    "low": "low lowest p3 3 p4 4 p5 p6 p7 p8 p9",
}


@dataclass
class Item:
    place: str
    key: str
    title: str
    status: Status = Status.OPEN
    goal: str = ""
    acceptance: str = ""
    notes: str = ""
    priority: str = ""  # in the tool's own words
    labels: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)

    @property
    def is_finished(self) -> bool:
        return self.status in (Status.DONE, Status.ABANDONED)


@dataclass
class Imported:
    format: str
    title: str
    items: list[Item]
    idea: str = ""
    doubts: list[str] = field(default_factory=list)
    unique_keys: bool = False


def status_named(written: str) -> Status:
    """Any other status, such as `deferred` or a team's own, is no leave to start."""
    word = slug(written).replace("-", "") or "open"
    return next((it for it, words in _STATUSES.items() if word in words.split()), Status.HELD)


def priority_named(written: str) -> str:
    word = written.strip().lower().removesuffix(".0")
    return next((it for it, words in _PRIORITIES.items() if word in words.split()), "")


def chain(items: Sequence[Item]) -> None:
    """One after another as they are listed, except that none goes before what it depends on."""
    first = {item.key: place for place, item in reversed(list(enumerate(items)))}
    graph = {n: {first.get(key, n) for key in it.after} - {n} for n, it in enumerate(items)}
    sorter = TopologicalSorter(graph)
    with suppress(CycleError):  # which is refused later, by name
        sorter.prepare()
    ready, order = sorted(sorter.get_ready()), []
    while ready:
        order.append(heappop(ready))
        sorter.done(order[-1])
        for place in sorter.get_ready():
            heappush(ready, place)
    for earlier, later in pairwise([*order, *sorted(graph.keys() - set(order))]):
        items[later].after.append(items[earlier].key)


def link(later: str, earlier: str, items: Mapping[str, Item]) -> None:
    """Unless their order is settled: the parts of two items may each need some of the other's."""
    if not (_follows(later, earlier, items) or _follows(earlier, later, items)):
        items[later].after.append(earlier)


def _follows(later: str, earlier: str, items: Mapping[str, Item]) -> bool:
    reached, waiting = {later}, [later]
    while waiting and earlier not in reached:
        found = {key for key in items[waiting.pop()].after if key in items} - reached
        reached |= found
        waiting += found
    return earlier in reached


def as_plan(found: Imported, source: Source) -> Plan:
    graph = {as_key(it.key): frozenset(map(as_key, it.after)) for it in found.items}
    finished = {
        as_key(it.key): FinishedItem(_title(it), it.status == Status.ABANDONED)
        for it in found.items
        if it.is_finished
    }
    drafts, held, doubts = [], [], list(found.doubts)
    for item in (it for it in found.items if not it.is_finished):
        key = as_key(item.key)
        if unknown := sorted(it for it in graph[key] if it not in graph):
            doubts.append(
                f'Task "{key}" comes after "{clip(unknown[0], 80)}", which is not in the plan, so '
                "it waits until you label it ready-for-agent."
            )
        elif item.status == Status.HELD:
            held.append(key)
        if item.priority and not priority_named(item.priority):
            doubts.append(
                f'Task "{key}" has the unknown priority "{clip(item.priority, 80)}", so it gets '
                "medium."
            )
        ready = item.status == Status.OPEN and not unknown
        drafts.append(_draft(item, sorted(nearest(key, graph, finished)), ready=ready))
        if len(drafts) > MAX_TASKS:
            raise one_too_many(drafts[-1])
    if held:
        doubts.append(
            f"The plan has {plural(len(held), 'Task')} on hold, which will not start until "
            f"labelled ready-for-agent: {clip(', '.join(held), 500)}."
        )
    idea, warnings = with_spec(found.idea.strip(), source)
    plan = assemble(clip(one_line(found.title), MAX_NAME_CHARS), idea, drafts)
    return Plan(
        plan.title,
        plan.idea,
        plan.tasks,
        (*warnings, *doubts),
        found.format,
        finished,
        graph,
        found.unique_keys,
    )


def _title(item: Item) -> str:
    return clip(one_line(re.sub(r"\*\*", "", item.title)), _TITLE_CHARS)


def _draft(item: Item, after: list[str], *, ready: bool) -> Draft:
    """It gets no Verification: Triage drafts that, and so nothing from the file is ever run."""
    fields = {
        "key": [item.key],
        "priority": [priority_named(item.priority)],
        "labels": item.labels,
        "after": after,
        "ready": ["yes" if ready else "no"],
    }
    sections = {
        "notes": item.notes,
        "goal": item.goal if item.goal.strip() else item.title,
        "acceptance": item.acceptance if item.acceptance.strip() else NO_CRITERIA,
    }
    placed = {name: (item.place, values) for name, values in fields.items()}
    return Draft(item.place, _title(item), placed, sections)
