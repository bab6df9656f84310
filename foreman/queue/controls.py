"""What a person does to a Task by hand."""

from dataclasses import replace

from sqlalchemy import Connection, or_, select, text

from foreman.db.tables import tasks as tasks_table
from foreman.errors import BadInput
from foreman.model.dispatch import DispatchBrief, Stage, Step
from foreman.model.outcome import Outcome, meaning
from foreman.model.task import (
    FINISHED,
    RESUMES_BY_ITSELF,
    Block,
    BlockedOn,
    Kind,
    TaskRow,
    TaskState,
)
from foreman.queue import dispatches, lifecycle, runs, steering, stop_requests, tasks
from foreman.queue.record import comments, events
from foreman.text import one_line

MAX_MESSAGE_CHARS = 20_000

_REOPEN_LAST_REPAIR = text("""
    UPDATE repairs SET ended_at = NULL, problem = NULL WHERE id = (
        SELECT max(r.id) FROM repairs r LEFT JOIN pull_requests p USING (task_id)
        WHERE task_id = :task AND coalesce(p.state, 'open') = 'open'
    )
""")


def mark_done(
    connection: Connection, task_id: int, who: str | None = None, *, merged: bool = False
) -> None:
    """The Tasks that waited only for this one become Ready. Once its change is known to be
    `merged`, whatever still runs for it is stopped."""
    task = tasks.lock(connection, task_id)
    if not merged:
        if task.state == TaskState.DROPPED:
            raise BadInput(f"{task.identifier} was dropped, so it cannot be marked done.")
        # Or the Tasks stacked on it would go on, with the dropped change in their branches.
        refuse_if_after_dropped(task)
        if (latest := dispatches.latest(connection, task_id)) and latest.running:
            raise BadInput(f"{task.identifier} is running. Wait for it to end, then mark it done.")
    if task.state not in FINISHED:
        record(connection, task, "done", who)
        lifecycle.finish(connection, task.initiative_id, task_id)
        # Unless a person has since taken the request back from its feature run.
        request = tasks.lock(connection, task.request_id) if task.request_id else None
        if request and request.blocked_on == BlockedOn.FEATURE_RUN:
            mark_done(connection, request.id, who, merged=True)


def drop(connection: Connection, task_id: int, who: str, why: str | None = None) -> None:
    task = tasks.lock(connection, task_id)
    if task.state == TaskState.DROPPED:
        return
    if task.kind in (Kind.SLICE, Kind.FACTORY):
        raise BadInput(f"{task.identifier} is part of a feature run. Use: opsee factory cancel")
    if task.state == TaskState.DONE:
        raise BadInput(f"{task.identifier} is done, so there is nothing to give up.")
    if task.lands_on_id and task.state == TaskState.IN_REVIEW:
        owner = tasks.get(connection, task.lands_on_id).identifier
        raise BadInput(
            f"{task.identifier} has landed on the branch of {owner}. Revert it there, or drop "
            f"{owner}."
        )
    because = "." if why is None else f": {one_line(_checked(why))}"
    reason = f"{one_line(who)} gave it up{because}"
    record(connection, task, "drop", who, message=why)
    lifecycle.drop(connection, task.initiative_id, {task_id: reason})


def retry(
    connection: Connection, task_id: int, answer: str | None = None, who: str | None = None
) -> None:
    task = tasks.lock(connection, task_id)
    if task.kind in (Kind.SLICE, Kind.FACTORY):
        raise BadInput(
            f"{task.identifier} is part of a feature run, which alone starts it. Use "
            "`opsee factory resume` if the run is halted, or `opsee factory continue` if blocked."
        )
    if task.state != TaskState.BLOCKED:
        raise BadInput(f"{task.identifier} is {task.state}. Only a blocked Task is retried.")
    refuse_if_after_dropped(task)
    if refusal := task.contract.refusal():
        raise BadInput(f"{task.identifier} cannot run: {refusal.reason}")
    if runs.get(connection, task.initiative_id).only_task_id:
        runs.confine(connection, task.initiative_id, task_id)
    if answer is not None:
        comments.add(connection, task_id, _checked(answer), author=who or "a person")
    record(connection, task, "retry", who, message=answer)
    latest = dispatches.latest(connection, task_id)
    if latest and _repair_again(connection, task_id, latest):
        if answer is not None:  # a resumed session is shown no comments
            steering.add(connection, task_id, answer, who or "a person")
    elif answer is not None or not (latest and _deliver_again(connection, task_id, latest)):
        lifecycle.reopen(connection, task.initiative_id, {task_id: None})


def refuse_if_after_dropped(task: TaskRow) -> None:
    if task.blocked_on == BlockedOn.DROPPED_TASK:
        raise BadInput(f"{task.identifier} cannot go on: {task.reason}")


def _repair_again(connection: Connection, task_id: int, latest: dispatches.LatestDispatch) -> bool:
    """Its review counts as heard, so nothing else would bring it up again."""
    if (latest.step, latest.stage) != (Step.REPAIR, Stage.TURN):
        return False
    if not connection.execute(_REOPEN_LAST_REPAIR, {"task": task_id}).rowcount:
        return False
    return lifecycle.enqueue(connection, task_id, Step.REPAIR, Stage.TURN, brief=latest.brief)


def _deliver_again(connection: Connection, task_id: int, latest: dispatches.LatestDispatch) -> bool:
    in_review_turn = (latest.step, latest.stage) == (Step.REVIEW, Stage.TURN)
    never_verified = (latest.step, latest.outcome) == (Step.VERIFY, Outcome.RECIPE_INVALID)
    if latest.outcome == Outcome.NO_REVIEW or in_review_turn or never_verified:
        # By way of its Gates, since the branch or the recipe may have changed meanwhile.
        return lifecycle.enqueue(connection, task_id, Step.GATE, Stage.GATES)
    if latest.stage == Stage.TURN or not meaning(latest.outcome).undelivered:
        return False
    brief = replace(latest.brief, refusal=None, retried=True)
    return lifecycle.enqueue(connection, task_id, latest.step, latest.stage, brief=brief)


def cancel(connection: Connection, task_id: int, who: str, why: str | None = None) -> None:
    task = tasks.lock(connection, task_id)
    if not can_be_cancelled(task):
        raise BadInput(f"{task.identifier} is {task.state}, so there is nothing to cancel.")
    record(connection, task, "cancel", who, message=why)
    block = cancelled(f"{one_line(who)} stopped it{f', as {one_line(why)}' if why else ''}.")
    comments.add(connection, task_id, f"{block.reason} Its work is kept.")
    lifecycle.block(connection, task.initiative_id, {task_id: block})


def cancel_run(connection: Connection, run_id: int, who: str) -> list[int]:
    """Returns the Tasks that it cancelled. Those in review stay so, and are still tried."""
    runs.lock(connection, runs.get(connection, run_id).id)
    going_on = or_(
        tasks_table.c.state.in_([TaskState.TODO, TaskState.RUNNING]),
        tasks_table.c.blocked_on.in_(RESUMES_BY_ITSELF),
    )
    its = select(tasks_table.c.id).where(tasks_table.c.initiative_id == run_id, going_on)
    its = its.where(tasks_table.c.kind != Kind.TRIAL)
    task_ids = sorted(connection.scalars(its))
    events.record(connection, run_id, "control", None, action="cancel", who=who)
    block = cancelled(f"{one_line(who)} stopped its Run.")
    lifecycle.block(connection, run_id, dict.fromkeys(task_ids, block))
    return task_ids


def can_be_cancelled(task: TaskRow) -> bool:
    """Whether it would go on if it were left alone."""
    return task.state in (TaskState.TODO, TaskState.RUNNING) or task.blocked_on in RESUMES_BY_ITSELF


def cancelled(why: str) -> Block:
    return Block(BlockedOn.CANCELLED, f"cancelled: {why}")


def steer(connection: Connection, task_id: int, message: str, who: str, *, now: bool) -> None:
    task = tasks.lock(connection, task_id)
    if task.state in FINISHED:
        raise BadInput(f"{task.identifier} is {task.state}, so it has no agent to steer.")
    steering.add(connection, task_id, _checked(message), who)
    record(connection, task, "steer", who, message=message, now=now)
    if task.state == TaskState.IN_REVIEW:
        if not resume(connection, task_id, "steer"):
            raise BadInput(f"Another Task is writing the branch of {task.identifier}. Try again.")
    elif now:
        stop_requests.interrupt_for_guidance(connection, task_id)


def resume(connection: Connection, task_id: int, why: str) -> bool:
    """Gives the Worker another turn within its attempt."""
    brief = DispatchBrief(continued=why)
    return lifecycle.enqueue(connection, task_id, Step.IMPLEMENT, Stage.TURN, brief=brief)


def record(
    connection: Connection, task: TaskRow, action: str, who: str | None, **facts: object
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
