"""A planning session is an internal Task, so that it queues for a Slot and holds it."""

from uuid import UUID, uuid4

from sqlalchemy import Connection

from foreman.errors import BadInput
from foreman.model.plans.plan import PlannedTask
from foreman.model.repository import parse_repository
from foreman.model.task import Contract, Kind, Priority, TaskRow
from foreman.queue import attach, runs, tasks
from foreman.tracker import initiatives


def open_session(
    connection: Connection,
    initiative_id: int,
    checkout: str,
    *,
    account: str,
    host_id: str,
    who: str,
) -> TaskRow:
    try:
        host_id = str(UUID(host_id))
    except ValueError:
        raise BadInput("A planning session needs the id of a host.") from None
    if initiatives.get(connection, initiative_id).inbox:
        raise BadInput(f"Initiative {initiative_id} is an Inbox. Plan in a real Initiative.")
    runs.lock(connection, initiative_id)
    internal = PlannedTask(
        f"planning-{uuid4().hex}",
        f"Planning session of {who}",
        Contract(),
        Priority.CRITICAL,  # someone is waiting
        (f"foreman:account:{account}",),
    )
    url = parse_repository(checkout).url
    # Not a Worker, so it keeps the model of its Account.
    task_id = tasks.create(
        connection, initiative_id, url, internal, kind=Kind.PLANNING, role="planner"
    )
    attach.open_for_planning(connection, task_id, who, host_id)
    return tasks.get(connection, task_id)
