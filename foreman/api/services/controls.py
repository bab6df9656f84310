"""The `Controls` service."""

import time
from collections.abc import Callable, Sequence

import grpc
from grpc import ServicerContext
from sqlalchemy import Connection

from foreman.api import foreman_pb2, messages
from foreman.api.caller import who
from foreman.api.v1 import controls_pb2 as pb
from foreman.api.v1.controls_pb2_grpc import ControlsServicer, add_ControlsServicer_to_server
from foreman.plane import ControlPlane
from foreman.store import controls, rechecks, seats, stops, task_views, tasks
from foreman.store.database import allow_slow_client

_STOP_SECONDS = 5


def register(server: grpc.Server, plane: ControlPlane) -> None:
    add_ControlsServicer_to_server(Controls(plane), server)


class Controls(ControlsServicer):
    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane

    def CancelTask(self, request: pb.ControlRequest, context: ServicerContext) -> foreman_pb2.Task:
        person = who(context, request.who)
        task_id = self._act(request, lambda c, task: controls.cancel(c, task, person))
        self._await_stop([task_id])
        return self._view(task_id)

    def CancelRun(
        self, request: pb.CancelRunRequest, context: ServicerContext
    ) -> foreman_pb2.TaskList:
        with self._plane.database.transaction() as connection:
            allow_slow_client(connection)
            cancelled = controls.cancel_run(
                connection, request.initiative, who(context, request.who)
            )
        self._plane.ask_for_tick()
        self._await_stop(cancelled)
        with self._plane.database.transaction() as connection:
            allow_slow_client(connection)
            views = task_views.list_tasks(connection, request.initiative)
        wanted = set(cancelled)
        return foreman_pb2.TaskList(tasks=(messages.task(it) for it in views if it.id in wanted))

    def AnswerTask(self, request: pb.ControlRequest, context: ServicerContext) -> foreman_pb2.Task:
        person = who(context, request.who)
        answer = request.message if request.HasField("message") else None
        return self._view(
            self._act(request, lambda c, task: controls.retry(c, task, answer, person))
        )

    def RecheckTask(self, request: pb.ControlRequest, context: ServicerContext) -> foreman_pb2.Task:
        person = who(context, request.who)
        return self._view(self._act(request, lambda c, task: rechecks.request(c, task, person)))

    def SteerTask(self, request: pb.ControlRequest, context: ServicerContext) -> foreman_pb2.Task:
        def steer(connection: Connection, task_id: int) -> None:
            person = who(context, request.who)
            controls.steer(connection, task_id, request.message, person, now=request.now)

        return self._view(self._act(request, steer))

    def AttachTask(self, request: pb.ControlRequest, context: ServicerContext) -> foreman_pb2.Task:
        person = who(context, request.who)
        return self._view(self._act(request, lambda c, task: seats.attach(c, task, person)))

    def ReleaseTask(self, request: pb.ControlRequest, context: ServicerContext) -> foreman_pb2.Task:
        person = who(context, request.who)
        return self._view(self._act(request, lambda c, task: seats.release(c, task, person)))

    def GetSeat(self, request: foreman_pb2.TaskRequest, context: ServicerContext) -> pb.Seat:
        with self._plane.database.transaction() as connection:
            task_id = tasks.named(connection, request.task).id
            expected, door = (
                seats.is_attending(connection, task_id),
                seats.door(connection, task_id),
            )
            reason = tasks.get(connection, task_id).reason
            held = seats.is_held(connection, task_id)
        return pb.Seat(
            expected=expected, reason=reason, held=held, **(vars(door) if expected and door else {})
        )

    def _act(self, request: pb.ControlRequest, act: Callable[[Connection, int], object]) -> int:
        with self._plane.database.transaction() as connection:
            task_id: int = tasks.named(connection, request.task).id
            act(connection, task_id)
        self._plane.ask_for_tick()
        return task_id

    def _await_stop(self, task_ids: Sequence[int]) -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        while time.monotonic() < deadline:
            with self._plane.database.transaction() as connection:
                if not stops.is_stopping(connection, task_ids):
                    return
            time.sleep(0.05)

    def _view(self, task_id: int) -> foreman_pb2.Task:
        with self._plane.database.transaction() as connection:
            task = tasks.get(connection, task_id)
            views = task_views.list_tasks(connection, task.initiative_id, only=[task_id])
        errand = foreman_pb2.Task(id=task.identifier, title=task.title, state=task.state)
        return messages.task(views[0]) if views else errand
