"""The built-in tracker's service. Each method is one transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from grpc import ServicerContext
from sqlalchemy import Connection

from foreman.api import checkouts, messages, task_edits
from foreman.api.auth import who
from foreman.api.generated import fleet_pb2, runs_pb2, tasks_pb2
from foreman.api.generated import tracker_pb2 as pb
from foreman.api.generated.tracker_pb2_grpc import TrackerServicer
from foreman.api.written import tidied, within
from foreman.db.database import allow_slow_client
from foreman.errors import BadInput
from foreman.features import records as features
from foreman.fleet import accounts
from foreman.model.plans.edits import MAX_TEXT_CHARS
from foreman.model.plans.export import write_plan
from foreman.model.plans.plan import MAX_NAME_CHARS, Plan
from foreman.model.repository import parse_repository
from foreman.model.task import FEATURE_BRANCH, MEMORY_KINDS, MEMORY_WINDOW, status_of
from foreman.plane import ControlPlane
from foreman.queue import tasks
from foreman.queue.record import comments
from foreman.text import clip, one_line, rfc3339
from foreman.tracker import deletion, initiatives, memory, planning, projects
from foreman.views.task import tasks as task_views

MAX_NOTE_CHARS = 60_000


class Tracker(TrackerServicer):
    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane

    def ListProjects(self, request: fleet_pb2.Nothing, context: ServicerContext) -> pb.ProjectList:
        with self._handling(request) as connection:
            return pb.ProjectList(projects=map(_project, projects.every(connection)))

    def GetProject(self, request: pb.Project, context: ServicerContext) -> pb.Project:
        with self._handling(request) as connection:
            return _project(projects.named(connection, request.key))

    def CreateProject(self, request: pb.Project, context: ServicerContext) -> pb.Project:
        with self._handling(request) as connection:
            name = within("A project's name", one_line(request.name), MAX_NAME_CHARS)
            return _project(projects.create(connection, request.key, name))

    def NoteCheckout(self, request: pb.Checkout, context: ServicerContext) -> pb.NotedCheckout:
        with self._handling(request) as connection:
            return checkouts.note_checkout(connection, request)

    def ListInitiatives(
        self, request: pb.ListInitiativesRequest, context: ServicerContext
    ) -> pb.InitiativeList:
        with self._handling(request) as connection:
            key = projects.named(connection, request.project).key if request.project else None
            found = initiatives.counted(connection, project=key, search=request.search)
        return pb.InitiativeList(initiatives=(_initiative(row, idea="") for row in found))

    def GetInitiative(
        self, request: runs_pb2.RunRequest, context: ServicerContext
    ) -> pb.Initiative:
        with self._handling(request) as connection:
            return _whole_initiative(connection, request.initiative)

    def GetInitiativeContext(
        self, request: pb.MemoryRequest, context: ServicerContext
    ) -> pb.InitiativeContext:
        with self._handling(request) as connection:
            return pb.InitiativeContext(
                initiative=_whole_initiative(connection, request.initiative),
                tasks=map(messages.task, task_views.list_tasks(connection, request.initiative)),
                memory=_memory_log(connection, request),
                agent_written=tasks.agent_written(connection, request.initiative),
            )

    def GetPlan(self, request: pb.ExportRequest, context: ServicerContext) -> pb.ExportedPlan:
        with self._handling(request) as connection:
            initiative = initiatives.get(connection, request.initiative)
            planned = tuple(it.planned for it in tasks.by_key(connection, initiative.id).values())
            planned = tuple(it for it in planned if it.key != FEATURE_BRANCH)
            if not planned and (feature := features.find(connection, initiative.id)):
                raise BadInput(f"That is a feature run. Use: opsee factory export {feature.name}")
        if not planned:
            raise BadInput(
                f"Initiative {initiative.id} has no Tasks, so there is no plan to write."
            )
        plan = Plan(initiative.title, initiative.idea, planned)
        return pb.ExportedPlan(text=write_plan(plan, request.format))

    def CreateInitiative(
        self, request: pb.InitiativeEdit, context: ServicerContext
    ) -> pb.Initiative:
        with self._handling(request) as connection:
            created = initiatives.create(
                connection,
                projects.named(connection, request.project).key,
                repository=parse_repository(request.repository) if request.repository else None,
                by_agent=request.writer.agent,
                **_wording(request, ("title", "summary", "core_idea")),
            )
            return _whole_initiative(connection, created)

    def UpdateInitiative(
        self, request: pb.InitiativeEdit, context: ServicerContext
    ) -> pb.Initiative:
        with self._handling(request) as connection:
            old = initiatives.get(connection, request.initiative)
            wording = _wording(request, tuple(field.name for field, _ in request.ListFields()))
            if not wording:
                raise BadInput("Nothing to change. Give a title, a summary or a core idea.")
            by_agent = old.by_agent or request.writer.agent
            initiatives.change(connection, old.id, by_agent=by_agent, **wording)
            return _whole_initiative(connection, old.id)

    def DeleteInitiative(
        self, request: pb.DeleteInitiativeRequest, context: ServicerContext
    ) -> pb.Initiative:
        number = request.initiative
        with self._handling(request) as connection:
            deletion.check(connection, number, leave_pull_requests=request.leave_pull_requests)
            was = _whole_initiative(connection, number)
            if not request.dry_run:
                deletion.delete(connection, number)
        return was

    def ListMemory(self, request: pb.MemoryRequest, context: ServicerContext) -> pb.MemoryLog:
        with self._handling(request) as connection:
            initiatives.get(connection, request.initiative)
            return _memory_log(connection, request)

    def AddMemory(self, request: pb.AddMemoryRequest, context: ServicerContext) -> pb.MemoryEntry:
        with self._handling(request) as connection:
            initiatives.get(connection, request.initiative)
            task = tasks.named(connection, request.task) if request.task else None
            if task and task.initiative_id != request.initiative:
                raise BadInput(f"{task.identifier} is not in Initiative {request.initiative}.")
            added = memory.add(
                connection,
                request.initiative,
                _kind(request.kind),
                within("The note", request.body, MAX_NOTE_CHARS, required=True),
                author=_author(context, request.writer),
                by_agent=request.writer.agent,
                task_id=task.id if task else None,
            )
            return _entry(memory.get(connection, added))

    def GetTask(self, request: tasks_pb2.TaskRequest, context: ServicerContext) -> pb.TaskDetail:
        with self._handling(request) as connection:
            return task_edits.detail(connection, tasks.named(connection, request.task).id)

    def CreateTask(self, request: pb.CreateTaskRequest, context: ServicerContext) -> pb.TaskDetail:
        with self._writing(request, context) as connection:
            return task_edits.detail(connection, task_edits.create(connection, request))

    def UpdateTask(self, request: pb.UpdateTaskRequest, context: ServicerContext) -> pb.TaskDetail:
        with self._writing(request, context) as connection:
            return task_edits.detail(connection, task_edits.update(connection, request))

    def AddComment(self, request: pb.AddCommentRequest, context: ServicerContext) -> pb.TaskComment:
        with self._handling(request) as connection:
            task_id = tasks.named(connection, request.task).id
            body = within("The comment", request.body, MAX_NOTE_CHARS, required=True)
            author = _author(context, request.writer)
            comments.add(connection, task_id, body, author=author, by_agent=request.writer.agent)
            said = task_edits.detail(connection, task_id).comments
            return next(it for it in reversed(said) if (it.author, it.body) == (author, body))

    def FileTasks(
        self, request: pb.FileTasksRequest, context: ServicerContext
    ) -> runs_pb2.Submission:
        with self._writing(request, context) as connection:
            return task_edits.file_tasks(connection, request)

    def OpenPlanning(self, request: pb.PlanningRequest, context: ServicerContext) -> tasks_pb2.Task:
        with self._writing(request, context) as connection:
            internal = planning.open_session(
                connection,
                request.initiative,
                request.checkout,
                account=accounts.by_name(connection, request.account).name,
                host_id=request.host,
                who=request.writer.name,
            )
        return tasks_pb2.Task(id=internal.identifier, title=internal.title, state=internal.state)

    @contextmanager
    def _handling(self, request: Any) -> Iterator[Connection]:
        tidied(request)
        with self._plane.database.transaction() as connection:
            allow_slow_client(connection)
            yield connection

    @contextmanager
    def _writing(self, request: Any, context: ServicerContext) -> Iterator[Connection]:
        """For a change that may make a Task Ready."""
        with self._handling(request) as connection:
            request.writer.name = _author(context, request.writer)
            yield connection
        self._plane.ask_for_tick()


def _author(context: ServicerContext, writer: pb.Writer) -> str:
    return clip(one_line(who(context, writer.name)), MAX_NAME_CHARS) or "unknown"


def _project(row: projects.ProjectRow) -> pb.Project:
    return pb.Project(id=row.id, key=row.key, name=row.name, initiatives=row.initiatives)


def _wording(request: pb.InitiativeEdit, given: tuple[str, ...]) -> dict[str, str]:
    wording = {}
    if "title" in given:
        title = " ".join(request.title.split())
        wording["title"] = within("The title", title, MAX_NAME_CHARS, required=True)
    if "summary" in given:
        wording["summary"] = within("The summary", request.summary, MAX_NOTE_CHARS)
    if "core_idea" in given:
        wording["idea"] = within("The core idea", request.core_idea, MAX_TEXT_CHARS)
    return wording


def _whole_initiative(connection: Connection, initiative_id: int) -> pb.Initiative:
    idea = initiatives.get(connection, initiative_id).idea
    return _initiative(initiatives.counted(connection, initiative_id=initiative_id)[0], idea)


def _initiative(row: initiatives.CountedInitiative, idea: str) -> pb.Initiative:
    return pb.Initiative(
        id=row.id,
        project=row.project,
        title=row.title,
        status="draft" if row.inbox else row.feature_status or status_of(row.counts),
        summary=row.summary,
        core_idea=idea,
        repository=None if row.inbox else row.repository_url,
        task_counts=row.counts,
        by_agent=row.by_agent,
        created_at=rfc3339(row.created_at),
    )


def _kind(written: str) -> str:
    if written.lower() not in MEMORY_KINDS:
        kinds = ", ".join(MEMORY_KINDS)
        raise BadInput(f'"{clip(written, 40)}" is not a kind of memory. Use one of: {kinds}.')
    return written.lower()


def _memory_log(connection: Connection, request: pb.MemoryRequest) -> pb.MemoryLog:
    kind = _kind(request.kind) if request.HasField("kind") else None
    limit = max(request.limit, 0) if request.HasField("limit") else MEMORY_WINDOW
    rows, total = memory.newest(connection, request.initiative, kind, limit)
    return pb.MemoryLog(entries=map(_entry, rows), left_out=total - len(rows))


def _entry(row: memory.MemoryRow) -> pb.MemoryEntry:
    return pb.MemoryEntry(
        id=row.id,
        kind=row.kind,
        body=row.body,
        task=row.identifier,
        author=row.author,
        by_agent=row.by_agent,
        at=rfc3339(row.at),
    )
