"""Filing Tasks by hand or by agent: a few edits at a time, and moves between Initiatives."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, delete, exists, or_, select

from foreman.db.tables import blockers
from foreman.errors import BadInput
from foreman.model.plans.diff import Change
from foreman.model.plans.edits import FiledTask, InitiativeTasks, free_key
from foreman.model.plans.own_checks import newly_trusted
from foreman.model.repository import parse_repository
from foreman.model.task import TaskRow
from foreman.queue import controls, dispatches, lifecycle, runs, tasks
from foreman.tracker import initiatives, submit
from foreman.tracker.submit import PlanChange

_IN_THE_INBOX = "is in no Initiative. To move it to one: opsee task link TASK --initiative N"


def lock_tasks(
    connection: Connection, initiative_id: int, checkout: str | None = None
) -> InitiativeTasks:
    """An Initiative that has no repository takes `checkout` as its own."""
    runs.lock(connection, initiative_id)
    initiative = initiatives.get(connection, initiative_id)
    if initiative.repository_url is None and checkout:
        initiatives.set_repository(connection, initiative_id, parse_repository(checkout))
        initiative = initiatives.get(connection, initiative_id)
    stored = tasks.by_key(connection, initiative_id)
    return InitiativeTasks(stored, initiative.project, initiative.repository_url)


def store(
    connection: Connection,
    initiative_id: int,
    existing: InitiativeTasks,
    filed: Sequence[FiledTask],
    writer: str,
    *,
    by_agent: bool,
) -> list[FiledTask]:
    """Carries out what `file_edits` decided, and queues whatever is now Ready."""
    inbox = initiatives.get(connection, initiative_id).inbox
    if inbox and any(it.task.after for it in filed):
        raise BadInput("A Task in no Initiative cannot come after another. Move it to one first.")
    known = {key: stored.id for key, stored in existing.tasks.items()}
    outcomes = [_outcome(it, existing, by_agent=by_agent) for it in filed]
    written = submit.write(connection, initiative_id, _home(existing), outcomes, known)
    ids = {outcome.task.key: outcome.id or 0 for outcome in written}
    reworded = [ids[it.task.key] for it in filed if _is_reworded(it, existing)]
    if by_agent:
        tasks.set_columns(connection, reworded, by_agent=True, trusted_fields=[])
    if inbox:
        lifecycle.reopen(connection, initiative_id, dict.fromkeys(reworded, _IN_THE_INBOX))
    for it in filed:
        task_id = ids[it.task.key]
        if it.change == Change.RELABELLED:
            _relabel(connection, task_id, it)
        if it.change == Change.LEFT_OUT:
            _unlink(connection, task_id)
            _to_inbox(connection, task_id, existing.project)
        if it.retried:
            controls.retry(connection, task_id, who=writer)
    admit(connection, initiative_id)
    return [replace(it, id=ids[it.task.key]) for it in filed]


def admit(connection: Connection, initiative_id: int) -> None:
    if initiatives.get(connection, initiative_id).inbox:
        tasks.hold_all(connection, initiative_id)
        return
    lifecycle.admit(connection, initiative_id)
    runs.wake(connection, initiative_id)


def move(connection: Connection, task_id: int, initiative_id: int, checkout: str | None) -> None:
    """To another Initiative. It keeps its number, and takes that Initiative's project."""
    source = tasks.get(connection, task_id).initiative_id
    if source == initiative_id:
        return
    for run_id in sorted((source, initiative_id)):
        runs.lock(connection, run_id)
    task = tasks.get(connection, task_id)
    stored = tasks.by_key(connection, source).get(task.key)
    if stored is None or stored.id != task_id or not stored.is_movable:
        raise BadInput(f"{task.identifier} has started or mirrors an issue, so it stays put.")
    if connection.scalar(select(exists().where(_edges_of(task_id)))):
        raise BadInput(
            f"{task.identifier} comes before or after other Tasks of its Initiative. "
            "Undo that first with: opsee task link TASK --remove --after OTHER"
        )
    existing = lock_tasks(connection, initiative_id, checkout)
    key = _rehome(connection, task, initiative_id, existing)
    tasks.rewrite(connection, initiative_id, _home(existing), [replace(stored.planned, key=key)])
    inbox = initiatives.get(connection, initiative_id).inbox
    lifecycle.reopen(connection, initiative_id, {task_id: _IN_THE_INBOX if inbox else None})
    runs.wake(connection, source)
    admit(connection, initiative_id)


def set_parent(connection: Connection, task_id: int, written: str) -> None:
    parent = tasks.named(connection, written) if written else None
    ancestor = parent.id if parent else None
    while ancestor is not None:
        if ancestor == task_id:
            raise BadInput("A Task cannot be its own parent, or its parent's.")
        ancestor = tasks.get(connection, ancestor).parent_id
    tasks.set_columns(connection, [task_id], parent_id=parent.id if parent else None)


def _home(existing: InitiativeTasks) -> str:
    if existing.home is None:
        raise BadInput(
            "This Initiative has no repository yet. Run this in a checkout that has an origin, "
            "or name one with --repo URL."
        )
    return existing.home


def _outcome(it: FiledTask, existing: InitiativeTasks, *, by_agent: bool) -> PlanChange:
    by_person = frozenset() if by_agent else it.written
    trusted = newly_trusted(it.task, existing.tasks.get(it.task.key), it.change, by_person)
    return PlanChange(it.task, it.change, it.id, trusted=trusted)


def _is_reworded(it: FiledTask, existing: InitiativeTasks) -> bool:
    if it.change != Change.REWRITTEN:
        return it.change == Change.ADDED
    return it.task.wording != existing.tasks[it.task.key].planned.wording


def _relabel(connection: Connection, task_id: int, it: FiledTask) -> None:
    labels, held = list(it.task.labels), not it.task.ready
    tasks.set_columns(connection, [task_id], labels=labels, priority=it.task.priority, held=held)
    if held:
        dispatches.withdraw(connection, [task_id])


def _edges_of(task_id: int) -> Any:
    return or_(blockers.c.task_id == task_id, blockers.c.blocker_id == task_id)


def _unlink(connection: Connection, task_id: int) -> None:
    connection.execute(delete(blockers).where(_edges_of(task_id)))


def _to_inbox(connection: Connection, task_id: int, project: str) -> None:
    inbox = initiatives.inbox(connection, project)
    _rehome(connection, tasks.get(connection, task_id), inbox, lock_tasks(connection, inbox))
    lifecycle.reopen(connection, inbox, {task_id: _IN_THE_INBOX})
    tasks.hold_all(connection, inbox)


def _rehome(
    connection: Connection, task: TaskRow, initiative_id: int, existing: InitiativeTasks
) -> str:
    """Returns its key there."""
    key: str = free_key(task.key, existing.tasks) if task.key in existing.tasks else task.key
    dispatches.withdraw(connection, [task.id])
    place = {"initiative_id": initiative_id, "project": existing.project, "key": key}
    tasks.set_columns(connection, [task.id], **place)
    return key
