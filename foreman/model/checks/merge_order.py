"""The order in which to merge Tasks."""

from collections.abc import Collection, Mapping, Sequence
from graphlib import TopologicalSorter


def in_merge_order(below: Mapping[int, Sequence[int]], first: Collection[int] = ()) -> list[int]:
    """From each Task's unmerged blockers. A stack stays together, its bottom first, except that
    the Tasks in `first`, and those under them, come before all others."""
    rank: dict[int, tuple[int, int, int]] = {}  # its stack's bottom, its height, and its id
    for task_id in TopologicalSorter(below).static_order():
        under = (rank[it] for it in below.get(task_id, ()))
        bottom, height, _ = max(under, default=(task_id, -1, 0))
        rank[task_id] = bottom, height + 1, task_id
    early = with_blockers(below, first)
    return sorted(below, key=lambda task_id: (task_id not in early, rank[task_id]))


def with_blockers(below: Mapping[int, Sequence[int]], task_ids: Collection[int]) -> set[int]:
    """These Tasks, and all that they are stacked on."""
    found, new = set[int](), set(task_ids)
    while new:
        found |= new
        new = {lower for it in new for lower in below.get(it, ())} - found
    return found


def stacks_of(below: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """The first Task of each one's stack, from Tasks in merge order. One that is alone has none."""
    members: dict[str, set[str]] = {}
    for task, lower in below.items():
        stack = {task}.union(*(members.get(it, ()) for it in lower))
        members |= dict.fromkeys(stack, stack)
    first: dict[int, str] = {}
    return {it: first.setdefault(id(members[it]), it) for it in below if len(members[it]) > 1}
