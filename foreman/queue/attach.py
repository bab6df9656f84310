"""Attaching: a person's terminal in the place of an unattended turn, holding a Slot as one does."""

from dataclasses import dataclass

from sqlalchemy import Connection, delete, select, text, update
from sqlalchemy.dialects.postgresql import insert

from foreman.db.tables import seats
from foreman.errors import BadInput
from foreman.model.dispatch import Stage, Step
from foreman.model.stop import Stop, attached_to, open_terminal
from foreman.model.task import FINISHED, Kind
from foreman.queue import controls, lifecycle, stop_requests, tasks

_SESSION = text("""
    SELECT a.session_id, a.host_id, h.name AS host,
           h.stopped_at IS NULL AND h.alive_until > clock_timestamp() AS live
    FROM attempts a JOIN hosts h ON h.id = a.host_id
    WHERE a.task_id = :task ORDER BY a.number DESC LIMIT 1
""")
_HAS_TERMINAL = text("""
    SELECT EXISTS (SELECT FROM dispatches WHERE task_id = :task AND state <> 'ended'
                   AND (step = 'attend' OR stop = 'attach'))
""")


@dataclass(frozen=True)
class TerminalAddress:
    """Where a host waits for the terminal, and how to reach it from another machine."""

    socket: str
    ssh_address: str
    python: str


def attach(connection: Connection, task_id: int, who: str) -> None:
    task = tasks.lock(connection, task_id)
    session = connection.execute(_SESSION, {"task": task_id}).one_or_none()
    if task.kind != Kind.TASK or task.state in FINISHED:
        raise BadInput(
            f"{task.identifier} is finished, or part of a feature run. It cannot be attached."
        )
    controls.refuse_if_after_dropped(task)
    if session is None or session.session_id is None:
        raise BadInput(
            f"{task.identifier} has no session to open: its agent has not started, or is a "
            "`command`, which has none. To tell it something: opsee foreman steer"
        )
    if not session.live:
        raise BadInput(f'Its session is on host "{session.host}", which is not up.')
    if has_terminal(connection, task_id):
        raise BadInput(f"{task.identifier} is open in another terminal.")
    _reserve(connection, task_id, who)
    controls.record(connection, task, "attach", who)
    if not stop_requests.request(connection, Stop.ATTACH, {task_id: None}):
        needs = open_terminal(str(session.host_id)).needs or ()
        if not lifecycle.enqueue(
            connection, task_id, Step.ATTACH, Stage.TURN, needs=needs, reason=attached_to(who)
        ):
            raise BadInput(f"Another Task is writing the branch of {task.identifier}. Try again.")


def open_for_planning(connection: Connection, task_id: int, who: str, host_id: str) -> None:
    """For a new internal Task of a locked Run."""
    _reserve(connection, task_id, who)
    lifecycle.enqueue(connection, task_id, Step.ATTACH, Stage.TURN, needs=[f"host:{host_id}"])


def release(connection: Connection, task_id: int, who: str) -> None:
    task = tasks.lock(connection, task_id)
    if not is_held(connection, task_id):
        raise BadInput(f"{task.identifier} is not attached.")
    controls.record(connection, task, "release", who)
    stopping = stop_requests.request(connection, Stop.RELEASE, {task_id: None})
    if not (stopping or controls.resume(connection, task_id, "release")):
        raise BadInput(f"Another Task is writing the branch of {task.identifier}. Try again.")


def is_held(connection: Connection, task_id: int) -> bool:
    return connection.scalar(select(seats.c.holder).where(seats.c.task_id == task_id)) is not None


def has_terminal(connection: Connection, task_id: int) -> bool:
    """Whether a terminal is open on the Task, or a host is getting ready for one."""
    return bool(connection.scalar(_HAS_TERMINAL, {"task": task_id}))


def address(connection: Connection, task_id: int) -> TerminalAddress | None:
    wanted = select(seats.c.socket, seats.c.ssh_address, seats.c.python)
    found = wanted.where(seats.c.task_id == task_id, seats.c.socket.is_not(None))
    row = connection.execute(found).one_or_none()
    return TerminalAddress(*row) if row else None


def set_address(connection: Connection, task_id: int, it: TerminalAddress) -> None:
    connection.execute(update(seats).where(seats.c.task_id == task_id).values(vars(it)))


def _reserve(connection: Connection, task_id: int, who: str) -> None:
    connection.execute(delete(seats).where(seats.c.task_id == task_id))
    connection.execute(insert(seats).values(task_id=task_id, holder=who))
