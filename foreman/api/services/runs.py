"""Runs: submitting one, following it, and stopping it."""

from collections.abc import Iterator
from contextlib import contextmanager

from grpc import ServicerContext
from sqlalchemy import Connection

from foreman.api import messages
from foreman.api.auth import who
from foreman.api.generated import runs_pb2 as pb
from foreman.api.generated import tasks_pb2
from foreman.api.generated.runs_pb2_grpc import RunsServicer
from foreman.api.services.tasks import await_stop
from foreman.api.submit import submit
from foreman.db.database import allow_slow_client
from foreman.plane import ControlPlane
from foreman.queue import breakers, controls, runs
from foreman.queue.record import events
from foreman.scheduler import snapshots
from foreman.views.task import tasks as task_views


class Runs(RunsServicer):
    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane

    def Submit(self, request: pb.SubmitRequest, context: ServicerContext) -> pb.Submission:
        submission = submit(self._plane.database, request)
        self._plane.ask_for_tick()
        return submission

    def GetRun(self, request: pb.RunRequest, context: ServicerContext) -> pb.Run:
        with self._plane.database.transaction() as connection:
            run = runs.get(connection, request.initiative)
        return pb.Run(
            initiative=run.id,
            title=run.title,
            quiet=run.quiet,
            needs_person=run.quiet and run.needs_person,
            summary=run.summary,
            last_event=run.last_event_id,
        )

    def ListEvents(self, request: pb.ListEventsRequest, context: ServicerContext) -> pb.EventList:
        with self._plane.database.transaction() as connection:
            runs.get(connection, request.initiative)
            page = events.page_after(connection, request.initiative, request.after)
        return pb.EventList(events=map(messages.event, page))

    def PauseRun(self, request: pb.PauseRequest, context: ServicerContext) -> pb.PauseReply:
        run_id = request.initiative
        with self._pausing(run_id) as connection:
            changed = breakers.pause(connection, run_id, messages.caller(context, request.who))
        return pb.PauseReply(initiative=run_id, paused=True, changed=changed)

    def ResumeRun(self, request: pb.PauseRequest, context: ServicerContext) -> pb.PauseReply:
        run_id = request.initiative
        with self._pausing(run_id) as connection:
            lifted = breakers.resume(connection, run_id, messages.caller(context, request.who))
        return pb.PauseReply(
            initiative=run_id, changed=bool(lifted), lifted=(h.kind for h in lifted)
        )

    def CancelRun(
        self, request: pb.CancelRunRequest, context: ServicerContext
    ) -> tasks_pb2.TaskList:
        with self._plane.database.transaction() as connection:
            allow_slow_client(connection)
            cancelled = controls.cancel_run(
                connection, request.initiative, who(context, request.who)
            )
        self._plane.ask_for_tick()
        await_stop(self._plane.database, cancelled)
        with self._plane.database.transaction() as connection:
            allow_slow_client(connection)
            views = task_views.list_tasks(connection, request.initiative)
        wanted = set(cancelled)
        return tasks_pb2.TaskList(tasks=(messages.task(it) for it in views if it.id in wanted))

    @contextmanager
    def _pausing(self, run_id: int) -> Iterator[Connection]:
        """Under the schedule's lock, so that no tick reserves on the old terms afterwards."""
        with self._plane.database.transaction() as connection:
            snapshots.lock(connection)
            runs.lock(connection, runs.get(connection, run_id).id)
            yield connection
        self._plane.ask_for_tick()
