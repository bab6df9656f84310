"""The rules of a slice plan. A plan that breaks one goes back with no reviewer spent on it."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, product

from foreman.features import paths
from foreman.features.answers import PlannedSlice
from foreman.features.state import Action

MAX_WAVES = 3
# Each is compared with every other.
MAX_PATHS = 200
REMEDY = "remedy-"

_ID = re.compile(r"[a-z0-9][a-z0-9-]{0,47}")


def waves(slices: Sequence[PlannedSlice]) -> dict[str, int]:
    """Each slice's wave: one more than that of the latest slice that it depends on."""
    needs = {each.id: each.depends_on for each in slices}
    found: dict[str, int] = {}
    for name in TopologicalSorter(needs).static_order():
        found[name] = 1 + max((found[need] for need in needs[name]), default=0)
    return found


def faults(slices: Sequence[PlannedSlice], criteria: Collection[str]) -> list[str]:
    ids = Counter(each.id for each in slices)
    found = [f'Two slices have the id "{name}".' for name, count in ids.items() if count > 1]
    for each in slices:
        found += (f'Slice "{each.id}" {fault}' for fault in _own_faults(each, ids, criteria))
    covered = {criterion for each in slices for criterion in each.acceptance}
    found += (f"No slice answers for {name}." for name in criteria if name not in covered)
    if sum(len(each.paths) for each in slices) > MAX_PATHS:
        found.append(f"The slices name more than {MAX_PATHS} paths. Name directories instead.")
    return found or list(_wave_faults(slices))


def _own_faults(
    planned: PlannedSlice, ids: Collection[str], criteria: Collection[str]
) -> Iterator[str]:
    if not _ID.fullmatch(planned.id):
        yield "needs an id of up to 48 lower-case letters, digits and dashes."
    if planned.id in tuple(Action) or planned.id.startswith(REMEDY):
        yield "has an id that the Foreman uses itself."
    for field in ("paths", "acceptance", "test_plan"):
        if not getattr(planned, field):
            yield f"has nothing in {field}."
    for pattern in (*planned.paths, *planned.may_change):
        if not paths.is_pattern(pattern):
            yield f'has "{pattern}", which is not a path inside the repository.'
    for name in planned.depends_on:
        if name not in ids:
            yield f'depends on "{name}", which is not a slice.'
    for name in planned.acceptance:
        if name not in criteria:
            yield f'answers for "{name}", which is not one of {", ".join(criteria)}.'


def _wave_faults(slices: Sequence[PlannedSlice]) -> Iterator[str]:
    try:
        wave = waves(slices)
    except CycleError as cycle:
        yield f"These slices depend on each other: {', '.join(cycle.args[1][1:])}."
        return
    if (deepest := max(wave.values())) > MAX_WAVES:
        yield f"The plan is {deepest} waves deep, and {MAX_WAVES} is the most."
    for one, other in combinations(slices, 2):
        if wave[one.id] != wave[other.id]:
            continue
        shared = (pair for pair in product(one.paths, other.paths) if paths.overlap(*pair))
        if pair := next(shared, None):
            yield (
                f'"{one.id}" and "{other.id}" are both in wave {wave[one.id]}, and "{pair[0]}" '
                f'overlaps "{pair[1]}". Narrow the paths, or make one depend on the other.'
            )
