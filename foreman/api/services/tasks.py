"""What a person does to a Task."""

import time
from collections.abc import Callable, Sequence

from grpc import ServicerContext
from sqlalchemy import Connection

from foreman.api import messages
from foreman.api.auth import who
from foreman.api.generated import tasks_pb2 as pb
from foreman.api.generated.tasks_pb2_grpc import TasksServicer
from foreman.checks import rechecks
from foreman.db.database import Database, allow_slow_client
from foreman.errors import BadInput
from foreman.model.task import TaskRow
from foreman.plane import ControlPlane
from foreman.pull_requests import records as pull_requests
from foreman.pull_requests import repairs
from foreman.queue import attach, controls, runs, stop_requests, tasks
from foreman.text import rfc3339
from foreman.views.task import tasks as task_views

_STOP_SECONDS = 5


class Tasks(TasksServicer):
    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane

    def ListTasks(self, request: pb.ListTasksRequest, context: ServicerContext) -> pb.TaskList:
        with self._plane.database.transaction() as connection:
            allow_slow_client(connection)
            named = request.HasField("initiative")
            initiative_id = runs.get(connection, request.initiative).id if named else None
            views = task_views.list_tasks(connection, initiative_id)
        return pb.TaskList(tasks=map(messages.task, views))

    def MarkTaskDone(self, request: pb.ControlRequest, context: ServicerContext) -> pb.Task:
        person = who(context, request.who)
        return self._view(
            self._act(request, lambda c, task: controls.mark_done(c, task, person), internal=True)
        )

    def DropTask(self, request: pb.ControlRequest, context: ServicerContext) -> pb.Task:
        person = who(context, request.who)
        why = request.message if request.HasField("message") else None
        task_id = self._act(
            request, lambda c, task: controls.drop(c, task, person, why), internal=True
        )
        await_stop(self._plane.database, [task_id])
        _await(self._plane.database, lambda c: pull_requests.is_closing(c, task_id))
        return self._view(task_id)

    def CancelTask(self, request: pb.ControlRequest, context: ServicerContext) -> pb.Task:
        person = who(context, request.who)
        task_id = self._act(
            request, lambda c, task: controls.cancel(c, task, person), internal=True
        )
        await_stop(self._plane.database, [task_id])
        return self._view(task_id)

    def RetryTask(self, request: pb.ControlRequest, context: ServicerContext) -> pb.Task:
        person = who(context, request.who)
        answer = request.message if request.HasField("message") else None
        return self._view(
            self._act(
                request, lambda c, task: controls.retry(c, task, answer, person), internal=True
            )
        )

    def RecheckTask(self, request: pb.ControlRequest, context: ServicerContext) -> pb.Task:
        person = who(context, request.who)
        return self._view(self._act(request, lambda c, task: rechecks.request(c, task, person)))

    def SteerTask(self, request: pb.ControlRequest, context: ServicerContext) -> pb.Task:
        def steer(connection: Connection, task_id: int) -> None:
            person = who(context, request.who)
            controls.steer(connection, task_id, request.message, person, now=request.now)

        return self._view(self._act(request, steer))

    def AttachTask(self, request: pb.ControlRequest, context: ServicerContext) -> pb.Task:
        person = who(context, request.who)
        return self._view(self._act(request, lambda c, task: attach.attach(c, task, person)))

    def ReleaseTask(self, request: pb.ControlRequest, context: ServicerContext) -> pb.Task:
        person = who(context, request.who)
        return self._view(
            self._act(request, lambda c, task: attach.release(c, task, person), internal=True)
        )

    def GetTerminal(self, request: pb.TaskRequest, context: ServicerContext) -> pb.Terminal:
        with self._plane.database.transaction() as connection:
            task_id = tasks.named(connection, request.task, internal=True).id
            expected, address = (
                attach.has_terminal(connection, task_id),
                attach.address(connection, task_id),
            )
            reason = tasks.get(connection, task_id).reason
            held = attach.is_held(connection, task_id)
        return pb.Terminal(
            expected=expected,
            reason=reason,
            held=held,
            **(vars(address) if expected and address else {}),
        )

    def GetRepairs(self, request: pb.RepairsRequest, context: ServicerContext) -> pb.Repairs:
        with self._plane.database.transaction() as connection:
            return self._repairs(connection, tasks.named(connection, request.task))

    def GrantRepairs(self, request: pb.RepairsRequest, context: ServicerContext) -> pb.Repairs:
        if not 1 <= request.more <= 100:
            raise BadInput("Grant from 1 to 100 repairs.")
        cap, person = self._plane.settings.repair_cap, messages.caller(context, request.who)
        with self._plane.database.transaction() as connection:
            task = tasks.named(connection, request.task)
            repairs.grant(connection, task.id, request.more, cap, person)
            return self._repairs(connection, tasks.get(connection, task.id))

    def TakeOverBranch(self, request: pb.RepairsRequest, context: ServicerContext) -> pb.Repairs:
        with self._plane.database.transaction() as connection:
            task = tasks.named(connection, request.task)
            repairs.take_over(connection, task.id, messages.caller(context, request.who))
            return self._repairs(connection, task)

    def _act(
        self,
        request: pb.ControlRequest,
        act: Callable[[Connection, int], object],
        *,
        internal: bool = False,
    ) -> int:
        with self._plane.database.transaction() as connection:
            task_id = tasks.named(connection, request.task, internal=internal).id
            act(connection, task_id)
        self._plane.ask_for_tick()
        return task_id

    def _view(self, task_id: int) -> pb.Task:
        with self._plane.database.transaction() as connection:
            task = tasks.get(connection, task_id)
            views = task_views.list_tasks(connection, task.initiative_id, only=[task_id])
        internal = pb.Task(id=task.identifier, title=task.title, state=task.state)
        return messages.task(views[0]) if views else internal

    def _repairs(self, connection: Connection, task: TaskRow) -> pb.Repairs:
        row, made = pull_requests.find(connection, task.id), repairs.of_task(connection, task.id)
        # On a plain remote, only a clash is repaired.
        if not (task.pull_request or made or task.repairs_granted):
            raise BadInput(f"{task.identifier} has no pull request.")
        return pb.Repairs(
            task=task.identifier,
            pull_request=task.pull_request or "",
            branch=row.branch if row else "",
            allowed=self._plane.settings.repair_cap + task.repairs_granted,
            spent=repairs.spent(connection, task.id),
            taken_over=bool(row and row.taken_over),
            repairs=map(_repair, made),
        )


def await_stop(database: Database, task_ids: Sequence[int]) -> None:
    _await(database, lambda connection: stop_requests.is_stopping(connection, task_ids))


def _await(database: Database, is_pending: Callable[[Connection], bool]) -> None:
    """For a few seconds at most, since the host or the code host may be silent."""
    deadline = time.monotonic() + _STOP_SECONDS
    while time.monotonic() < deadline:
        with database.transaction(read_only=True) as connection:
            if not is_pending(connection):
                return
        time.sleep(0.05)


def _repair(row: repairs.RepairRow) -> pb.Repair:
    return pb.Repair(
        started_at=rfc3339(row.started_at),
        cause=row.cause,
        title=row.title,
        sha=row.sha,
        new_sha=row.new_sha,
        summary=row.summary,
        problem=row.problem,
    )
