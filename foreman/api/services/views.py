"""The methods that an operator's views read through. None writes or takes a lock."""

from dataclasses import asdict
from datetime import timedelta
from typing import Any

from grpc import ServicerContext

from foreman.api import messages
from foreman.api.generated import fleet_pb2, runs_pb2, tasks_pb2
from foreman.api.generated import views_pb2 as pb
from foreman.api.generated.views_pb2_grpc import ViewsServicer
from foreman.db.database import allow_slow_client
from foreman.model.roles import read_role
from foreman.plane import ControlPlane
from foreman.queue import runs, tasks
from foreman.views import initiatives, status
from foreman.views.morning import review
from foreman.views.morning.digest import write_digest
from foreman.views.snapshot import snapshot
from foreman.views.task import history, transcripts, why
from foreman.views.task import tasks as task_views
from foreman.views.usage import cost

_LONGEST_LOOK_BACK = timedelta(days=36_500)


class Views(ViewsServicer):
    def __init__(self, plane: ControlPlane) -> None:
        self._database = plane.database

    def ListTurns(self, request: pb.ListTurnsRequest, context: ServicerContext) -> pb.TurnList:
        with snapshot(self._database) as connection:
            task = tasks.named(connection, request.task, internal=True)
            turns = transcripts.turns_of(connection, task.id)
            starting = transcripts.is_starting(connection, task.id)
        records = (
            messages.timed(asdict(turn) | {"id": str(turn.id)}, "started_at", "ended_at")
            for turn in turns
        )
        return pb.TurnList(
            task=task.identifier, turns=(pb.TurnRecord(**it) for it in records), starting=starting
        )

    def GetTranscript(
        self, request: pb.TranscriptRequest, context: ServicerContext
    ) -> pb.TranscriptPage:
        start = request.start if request.HasField("start") else None
        last = request.last if request.HasField("last") else None
        with self._database.transaction() as connection:
            found = transcripts.read(connection, request.turn, start, last, raw=request.raw)
        return pb.TranscriptPage(**asdict(found))

    def GetCost(self, request: pb.CostRequest, context: ServicerContext) -> pb.CostReport:
        within = None
        if request.HasField("within_seconds"):
            seconds = min(request.within_seconds, _LONGEST_LOOK_BACK.total_seconds())
            within = timedelta(seconds=seconds)
        with snapshot(self._database) as connection:
            named = request.HasField("initiative")
            run_id = runs.get(connection, request.initiative).id if named else None
            report = cost.report(connection, run_id, within)
        reply = pb.CostReport(totals=pb.CostRollup(**report.totals.as_data()))
        for grouping, rollups in report.groups.items():
            for rollup in rollups:
                getattr(reply, f"by_{grouping}").add(**rollup.as_data())
        return reply

    def GetReview(
        self, request: pb.MorningReviewRequest, context: ServicerContext
    ) -> pb.MorningReview:
        with snapshot(self._database) as connection:
            named = request.initiative if request.HasField("initiative") else None
            morning = review.morning(connection, named)
        return pb.MorningReview(**_plain(morning), wants_a_person=morning.wants_a_person)

    def GetDigest(self, request: fleet_pb2.Nothing, context: ServicerContext) -> pb.Digest:
        with self._database.transaction() as connection:
            allow_slow_client(connection)
            return pb.Digest(text=write_digest(connection))

    def GetExplanation(
        self, request: pb.ExplanationRequest, context: ServicerContext
    ) -> pb.Explanation:
        with snapshot(self._database) as connection:
            task = tasks.named(connection, request.task)
            [view] = task_views.list_tasks(connection, task.initiative_id, only=[task.id])
            said = why.explain(connection, view)
        return pb.Explanation(
            task=task.identifier,
            title=task.title,
            state=task.state,
            blocked_on=task.blocked_on,
            sentence=said.sentence(task.identifier),
            remedy=said.remedy,
        )

    def GetProgress(
        self, request: pb.RunProgressRequest, context: ServicerContext
    ) -> pb.RunProgress:
        with self._database.transaction() as connection:
            run_id = runs.get(connection, request.initiative).id
            return pb.RunProgress(
                sections=initiatives.sections_of(connection, [run_id])[run_id],
                spend=pb.CostRollup(**cost.total(connection, run_id).as_data()),
                workers=(
                    messages.worker(it)
                    for it in status.workers(connection)
                    if it.initiative == run_id
                ),
            )

    def PreviewPrompt(self, request: pb.PromptRequest, context: ServicerContext) -> pb.PromptFacts:
        from foreman.prompts import preview  # not at start-up, since it is seldom asked for

        role = read_role(request.role) if request.role else None
        with snapshot(self._database) as connection:
            found = preview.gather(connection, tasks.named(connection, request.task), role)
        return pb.PromptFacts(json=preview.PREVIEW.dump_json(found).decode())

    def ListReadyTasks(
        self, request: runs_pb2.RunRequest, context: ServicerContext
    ) -> tasks_pb2.TaskList:
        with snapshot(self._database) as connection:
            run_id = runs.get(connection, request.initiative).id
            ready = history.ready(connection, run_id)
            views = {it.id: it for it in task_views.list_tasks(connection, run_id, only=ready)}
        return tasks_pb2.TaskList(tasks=(messages.task(views[it]) for it in ready if it in views))


def _plain(value: Any) -> Any:
    """As `asdict`, which copies every string and is too slow for a long review."""
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if not hasattr(value, "__dataclass_fields__"):
        return value
    return {
        name: it if isinstance(it, str) else _plain(it)
        for name, it in vars(value).items()
        if it or isinstance(it, str)
    }
