"""Items that a plan marks as finished, and the Tasks that they were when it was last submitted."""

from collections.abc import Container, Mapping
from dataclasses import replace

from foreman.model.plans.diff import Change, StoredTask
from foreman.model.plans.plan import Plan, PlannedTask
from foreman.model.task import FINISHED
from foreman.text import caseless


def nearest(key: str, graph: Mapping[str, frozenset[str]], skipped: Container[str]) -> set[str]:
    """What `key` comes after, with each `skipped` item replaced by what that came after."""
    seen, waiting = {key}, list(graph[key])
    while waiting:
        if (earlier := waiting.pop()) in graph and earlier not in seen:
            seen.add(earlier)
            waiting += graph[earlier] if earlier in skipped else ()
    return {it for it in seen - {key} if it not in skipped}


def settled(
    plan: Plan, stored: Mapping[str, StoredTask]
) -> tuple[list[PlannedTask], dict[str, Change]]:
    """The plan's Tasks as they are to be stored, and what becomes of those it has finished.

    A tick may be a Worker's own, on a branch that is not merged. So a Task that has started is
    kept, and the others still wait for it.
    """
    changes = {}
    for key, item in plan.finished.items():
        if (old := stored.get(key)) and old.state not in FINISHED:
            # The items may have been numbered anew.
            same = caseless(old.planned.title) == caseless(item.title)
            if old.started or old.mirrored or not same:
                changes[key] = Change.TICKED
            else:
                changes[key] = Change.ABANDONED if item.abandoned else Change.DONE
    if not plan.finished:
        return list(plan.tasks), changes
    skipped = {key for key in plan.finished if changes.get(key) != Change.TICKED}
    done = {key for key in skipped if not plan.finished[key].abandoned}
    tasks = []
    for task in plan.tasks:
        had = stored[task.key].planned.after if task.key in stored else frozenset()
        tasks.append(replace(task, after=(had & done) | nearest(task.key, plan.graph, skipped)))
    return tasks, changes
