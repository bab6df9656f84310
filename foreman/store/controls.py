"""What a person does to a Task by hand. Each returns the Task's Initiative."""

from typing import Any

from sqlalchemy import Connection, Row, select

from foreman.errors import BadInput
from foreman.model import refusals
from foreman.model.dispatches import Stage, Step
from foreman.model.stops import Stop, carry_on
from foreman.model.tasks import Kind, TaskState
from foreman.model.text import one_line
from foreman.store import (
    admission,
    attempts,
    comments,
    events,
    parking,
    pull_requests,
    runs,
    stacks,
    steering,
    stops,
    tasks,
)
from foreman.store.tables import dispatches
from foreman.store.tables import tasks as tasks_table

MAX_MESSAGE_CHARS = 20_000
# After these, the turn's work is whole and only its delivery failed.
_UNDELIVERED = (
    "push_rejected",
    "unreachable",
    "forge_refused",
    "no_access",
    "recipe_invalid",
    refusals.REFUSED,
)


def mark_done(
    connection: Connection, task_id: int, who: str | None = None, *, merged: bool = False
) -> int:
    """The Tasks that waited only for this one become Ready. Once its change is known to be
    `merged`, whatever still runs for it is stopped."""
    task = lock(connection, task_id)
    if task.state == TaskState.RUNNING and not merged:
        raise BadInput(f"{task.identifier} is running. Wait for it to end, then mark it done.")
    if task.state != TaskState.DONE:
        record(connection, task, "done", who)
        if not stops.halt(connection, task_id, Stop.DONE):
            attempts.close(connection, task_id, "completed", None)
            tasks.move(connection, TaskState.DONE, {task_id: None})
            stacks.note_change(connection, task_id)
        runs.wake(connection, task.initiative_id)
    return int(task.initiative_id)


def retry(
    connection: Connection, task_id: int, answer: str | None = None, who: str | None = None
) -> int:
    task = lock(connection, task_id)
    if task.kind in (Kind.SLICE, Kind.FACTORY):
        raise BadInput(
            f"{task.identifier} is part of a feature run, which alone starts it. Use "
            "`opsee factory resume` if the run is halted, or `opsee factory continue` if blocked."
        )
    if task.state != TaskState.BLOCKED:
        raise BadInput(f"{task.identifier} is {task.state}. Only a blocked Task is retried.")
    if refusal := tasks.contract_of(task).refusal():
        raise BadInput(f"{task.identifier} cannot run: {refusal}")
    if runs.get(connection, task.initiative_id).only_task_id:
        runs.confine(connection, task.initiative_id, task_id)
    if answer is not None:
        comments.add(connection, task_id, _checked(answer), author=who or "a person")
    record(connection, task, "retry", who, message=answer)
    its = select(dispatches).where(dispatches.c.task_id == task_id)
    last = connection.execute(its.order_by(dispatches.c.id.desc()).limit(1)).one_or_none()
    if last and _repair_again(connection, last):
        if answer is not None:  # a resumed session is shown no comments
            steering.add(connection, task_id, answer, who or "a person")
    elif answer is not None or not (last and _deliver_again(connection, last)):
        tasks.move(connection, TaskState.TODO, {task_id: None})
        admission.admit(connection, task.initiative_id, [task_id])
    runs.wake(connection, task.initiative_id)
    return int(task.initiative_id)


def _repair_again(connection: Connection, last: Row[Any]) -> bool:
    """Its review counts as heard, so nothing else would bring it up again."""
    if (last.step, last.stage) != (Step.REPAIR, Stage.TURN):
        return False
    return pull_requests.reopen_last_repair(connection, last.task_id) and admission.enqueue(
        connection, last.task_id, Step.REPAIR, Stage.TURN, brief=last.brief
    )


def _deliver_again(connection: Connection, last: Row[Any]) -> bool:
    if last.stage == Stage.TURN or last.outcome not in _UNDELIVERED:
        return False
    brief, step, stage = (
        refusals.forgotten(last.brief) | {"retried": True},
        Step(last.step),
        Stage(last.stage),
    )
    return admission.enqueue(connection, last.task_id, step, stage, brief=brief)


def cancel(connection: Connection, task_id: int, who: str, why: str | None = None) -> int:
    task = lock(connection, task_id)
    parked = parking.call_off(connection, task.initiative_id, task_id)
    if task.state not in (TaskState.TODO, TaskState.RUNNING) and not parked:
        raise BadInput(f"{task.identifier} is {task.state}, so there is nothing to cancel.")
    record(connection, task, "cancel", who, message=why)
    reason = f"cancelled: {one_line(who)} stopped it{f', as {one_line(why)}' if why else ''}."
    comments.add(connection, task_id, f"{reason} Its work is kept.")
    abandon(connection, task_id, reason)
    runs.wake(connection, task.initiative_id)
    return int(task.initiative_id)


def abandon(connection: Connection, task_id: int, reason: str) -> None:
    """Blocks a Task of a locked Run, of any kind, and stops its Dispatch if it has one."""
    parking.call_off(connection, tasks.get(connection, task_id).initiative_id, task_id)
    if not stops.halt(connection, task_id, Stop.CANCEL, reason):
        attempts.close(connection, task_id, "stopped", reason)
        tasks.move(connection, TaskState.BLOCKED, {task_id: reason})
        stacks.note_change(connection, task_id)


def cancel_run(connection: Connection, run_id: int, who: str) -> list[int]:
    """Returns the Tasks that it cancelled. Those in review stay as they are."""
    runs.lock(connection, runs.get(connection, run_id).id)
    unfinished = tasks_table.c.state.in_([TaskState.TODO, TaskState.RUNNING])
    its = select(tasks_table.c.id).where(tasks_table.c.initiative_id == run_id, unfinished)
    task_ids = sorted([*connection.scalars(its), *parking.call_off(connection, run_id)])
    events.record(connection, run_id, "control", None, action="cancel", who=who)
    reason = f"cancelled: {one_line(who)} stopped its Run."
    stopping = stops.halt_all(connection, task_ids, Stop.CANCEL, reason)
    idle = [task_id for task_id in task_ids if task_id not in stopping]
    for task_id in attempts.open_among(connection, idle):
        attempts.close(connection, task_id, "stopped", reason)
    tasks.move(connection, TaskState.BLOCKED, dict.fromkeys(idle, reason))
    runs.wake(connection, run_id)
    return task_ids


def steer(connection: Connection, task_id: int, message: str, who: str, *, now: bool) -> int:
    task = lock(connection, task_id)
    if task.kind == Kind.FACTORY:
        raise BadInput(f"{task.identifier} is a feature run's errand. Use: opsee factory steer")
    if task.state == TaskState.DONE:
        raise BadInput(f"{task.identifier} is done, so it has no agent to steer.")
    steering.add(connection, task_id, _checked(message), who)
    record(connection, task, "steer", who, message=message, now=now)
    if task.state == TaskState.IN_REVIEW:
        if not resume(connection, task_id, "steer"):
            raise BadInput(f"Another Task is writing the branch of {task.identifier}. Try again.")
    elif now:
        stops.interrupt_for_guidance(connection, task_id)
    return int(task.initiative_id)


def resume(connection: Connection, task_id: int, why: str) -> bool:
    """Gives the Worker another turn within its attempt."""
    brief = carry_on(why).brief
    return admission.enqueue(connection, task_id, Step.IMPLEMENT, Stage.TURN, brief=brief)


def lock(connection: Connection, task_id: int) -> Row[Any]:
    runs.lock(connection, tasks.get(connection, task_id).initiative_id)
    return tasks.get(connection, task_id)


def record(
    connection: Connection, task: Row[Any], action: str, who: str | None, **facts: object
) -> None:
    events.record(
        connection, task.initiative_id, "control", task.id, action=action, who=who, **facts
    )


def _checked(message: str) -> str:
    if not message.strip():
        raise BadInput("The message is empty.")
    if len(message) > MAX_MESSAGE_CHARS or "\0" in message:
        raise BadInput(f"A message is text of at most {MAX_MESSAGE_CHARS:,} characters.")
    return message
