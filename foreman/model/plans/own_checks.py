"""What a Task says of its own checks, and which of that counts.

A command that is run, or leave to loosen a test, counts only if a person wrote it. The Task stores
the names of the fields for which that is so.
"""

from collections.abc import Collection

from foreman.model.plans.commands import command_in
from foreman.model.plans.diff import Change, StoredTask
from foreman.model.plans.plan import PlannedTask
from foreman.model.recipe.recipe import Gate

NEED_A_PERSON = frozenset({"check", "may_change", "verification"})


def own_gates(check: str, verification: str, trusted: Collection[str]) -> tuple[Gate, ...]:
    commands = {"check": check, "verification": command_in(verification)}
    return tuple(Gate(name, it) for name, it in commands.items() if it and name in trusted)


def newly_trusted(
    task: PlannedTask, stored: StoredTask | None, change: Change, written: Collection[str]
) -> frozenset[str]:
    """The fields that count from now on, when a person has `written` these ones of `task`."""
    new = _said(task)
    old = _said(stored.planned) if stored else {}
    same = {name for name in new if new[name] == old.get(name)}
    names = {name for name in written if new[name]}
    if change == Change.KEPT:
        names &= same
    if stored and stored.mirrored and "verification" in same:
        names.discard("verification")  # still its issue's text, though it came back in an export
    return frozenset(names)


def ignored(
    check: str, may_change: Collection[str], verification: str, trusted: Collection[str]
) -> list[str]:
    """The fields that would count, had a person written them."""
    said = {"check": check, "may_change": may_change, "verification": command_in(verification)}
    return [name for name, value in said.items() if value and name not in trusted]


def _said(task: PlannedTask) -> dict[str, object]:
    section = task.contract.verification
    runnable = section if command_in(section) else None
    return {"check": task.check, "may_change": task.may_change, "verification": runnable}
