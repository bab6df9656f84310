"""The whole of `review`: what needs a person, what can be merged, and then the rest.

An agent's words are always indented, so they can pass for no heading of ours.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import TypeVar

from cli.output import styled
from cli.review_text import hand_off
from foreman.api.generated import views_pb2 as pb
from foreman.api.generated.fleet_pb2 import ListedTask
from foreman.text import clip, one_line, plural, printable
from foreman.views.checks_text import BASE_MOVED, passing_together
from foreman.views.morning.review_text import LISTS, MOST_IN_FULL, NOTHING_WAITS, alike, tally

Item = TypeVar("Item")
Stopped = pb.ReviewedTask | ListedTask

_INDENT = " " * 6
_MAX_CHARS = 2000
_MOST_LISTED = 20


def lines(morning: pb.MorningReview, *, full: bool) -> Iterator[str]:
    runs = [*morning.initiatives, *morning.moving]
    tasks = {name: [task for run in runs for task in getattr(run, name)] for name in LISTS}
    if not morning.wants_a_person:
        yield NOTHING_WAITS
    yield from _first(runs, _heading, "Initiatives")
    stopped = [*tasks["held"], *tasks["blocked"]]
    held, blocked = ([it for it in tasks[name] if not it.questions] for name in ("held", "blocked"))
    full = full or len(tasks["ready"]) + len(held) <= MOST_IN_FULL
    features = [run.feature for run in runs if run.feature.run_id]
    yield from _section("Questions", "red", [it for it in stopped if it.questions], _question)
    yield from _section("Feature runs", "cyan", features, _feature)
    yield from _section(
        "Held by a failed check", "yellow", held, lambda it: hand_off.lines(it, full=full)
    )
    yield from _grouped("Blocked", "red", blocked)
    yield from _section("Faults of the fleet", "red", morning.faults, _fault)
    yield from _section("Halted Runs", "red", [run for run in runs if run.halt], _halt)
    yield from _grouped("Waiting for you to mend or resume something", "red", tasks["stalled"])
    if tasks["ready"]:
        yield from _title("Ready to merge", "green", len(tasks["ready"]))
        for run in (run for run in runs if run.ready):
            yield from _to_merge(run, named=len(runs) > 1, full=full)
    yield from _grouped("Not ready yet", "cyan", tasks["not_ready"])
    yield from _grouped("Running", "cyan", tasks["running"], remedies=False)
    yield from _grouped("Waiting", "cyan", tasks["waiting"], remedies=False)
    yield from _grouped("Not started", "cyan", tasks["unstarted"])
    yield from _section("Defects", "yellow", [it for run in runs for it in run.defects], _defect)
    for heading, name in (("Breakers", "breakers"), ("Accounts that changed state", "accounts")):
        events = {(it.at, it.text): None for run in runs for it in getattr(run, name)}
        yield from _section(heading, "yellow", sorted(events), lambda it: _item("  ".join(it)))
    learning = [run for run in runs if run.learnings or run.learnings_branch]
    if learning:
        yield from _title("Proposed Learnings", "cyan", sum(len(it.learnings) for it in learning))
        yield from (line for run in learning for line in _learnings(run))


def _heading(run: pb.InitiativeReview) -> Iterator[str]:
    counts = {**run.counts, **{name: len(getattr(run, name)) for name in LISTS}}
    title = styled(f"Initiative {run.initiative}: {clip(one_line(run.title), 200)}", "bold")
    yield f"{title} ({tally(counts)})"


def _title(heading: str, colour: str, count: int) -> Iterator[str]:
    yield ""
    yield styled(f"{heading} ({count:,})", colour)


def _section(
    heading: str, colour: str, items: Sequence[Item], lines_of: Callable[[Item], Iterable[str]]
) -> Iterator[str]:
    if items:
        yield from _title(heading, colour, len(items))
        yield from (line for item in items for line in lines_of(item))


def _first(
    items: Sequence[Item], lines_of: Callable[[Item], Iterable[str]], what: str
) -> Iterator[str]:
    yield from (line for item in items[:_MOST_LISTED] for line in lines_of(item))
    if (more := len(items) - _MOST_LISTED) > 0:
        yield f"  And {more:,} more {what}."


def _grouped(
    heading: str, colour: str, tasks: Sequence[Stopped], *, remedies: bool = True
) -> Iterator[str]:
    def group(those: Sequence[Stopped]) -> Iterator[str]:
        yield from (f"  {_named(it)}" for it in those[:_MOST_LISTED])
        if rest := those[_MOST_LISTED:]:
            yield f"  and {', '.join(it.task for it in rest)}"
        yield from _under(clip(those[0].reason, _MAX_CHARS), those[0].remedy if remedies else "")

    if not tasks:
        return
    yield from _title(heading, colour, len(tasks))
    groups = alike(tasks)
    shown = len(groups) if remedies else _MOST_LISTED
    yield from (line for those in groups[:shown] for line in group(those))
    if rest := [it.task for those in groups[shown:] for it in those]:
        yield f"  And {', '.join(rest)}"


def _item(first: str, *rest: str) -> Iterator[str]:
    yield f"  {clip(one_line(first), _MAX_CHARS)}"
    yield from _under(*rest)


def _under(*texts: str) -> Iterator[str]:
    return (f"{_INDENT}{line}" for it in texts for line in printable(it).split("\n") if line)


def _named(it: Stopped) -> str:
    return f'{it.task} "{clip(one_line(it.title), 200)}"'


def _question(it: pb.ReviewedTask) -> Iterator[str]:
    yield styled(f"  {_named(it)}", "bold")
    for question in it.questions:
        yield from (styled(line, "bold") for line in _under(f"? {question}"))
    yield from _under(it.context, it.pull_request, it.remedy)


def _feature(it: pb.ReviewedFeature) -> Iterator[str]:
    link = "" if it.pull_request in it.attention else it.pull_request
    return _item(f"{it.run_id} is {it.status}.", it.attention, link, it.remedy)


def _fault(it: pb.Fault) -> Iterator[str]:
    return _item(it.text, it.remedy)


def _halt(run: pb.InitiativeReview) -> Iterator[str]:
    resume = f"To go on: opsee foreman resume {run.initiative}"
    return _item(f"Initiative {run.initiative}: {run.halt}.", resume)


def _to_merge(run: pb.InitiativeReview, *, named: bool, full: bool) -> Iterator[str]:
    if named:
        yield ""
        yield styled(f"  Initiative {run.initiative}: {clip(one_line(run.title), 200)}", "bold")
    several = len({it.repository for it in run.together}) > 1
    for it in run.together:
        lead = passing_together(len(it.order), it.base, it.base_sha)
        where = f" ({it.repository})" if several else ""
        # A long order is easier to follow in the Tasks below.
        order = f": {', '.join(it.order)}" if 0 < len(it.order) <= _MOST_LISTED else "."
        yield from _item(
            f"{lead}{where}{order}",
            BASE_MOVED if it.base_moved else "",
            f"Left out, as they did not pass: {', '.join(it.clashing)}" if it.clashing else "",
        )
    for stack, members in groupby(run.ready, key=lambda it: it.stack):
        tasks = list(members)
        yield ""
        if stack:
            yield styled(
                f"  The stack of {stack}: {plural(len(tasks), 'Task')}, lowest first", "dim"
            )
        for task in tasks:
            yield from (
                f"{'  │' if stack else ''}{line}" for line in hand_off.lines(task, full=full)
            )


def _defect(it: pb.ReviewedDefect) -> Iterator[str]:
    found = f'"{it.title}", found on {it.task} "{it.task_title}"'
    if it.fixed:
        return _item(f"Fixed by {it.fix}: {found}")
    filed = f"Filed as {it.fix}, which is {it.fix_state.replace('_', ' ')}." if it.fix else ""
    said = (f"Steps: {it.steps}", f"Expected: {it.expected}", f"Observed: {it.observed}")
    return _item(found, *(clip(line, _MAX_CHARS) for line in said), filed)


def _learnings(run: pb.InitiativeReview) -> Iterator[str]:
    for it in run.learnings:
        yield from _item(f"{it.task or 'The Initiative'}: {it.text}")
    if run.learnings_branch:
        proposal = run.learnings_pull_request or f"branch {run.learnings_branch}"
        yield from _item(f"To accept the Learnings, merge {proposal}")
