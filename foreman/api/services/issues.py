"""Issue syncs, which mirror an outside tracker's issues as Tasks."""

import re
import time
from collections.abc import Iterable
from dataclasses import replace

from grpc import ServicerContext
from sqlalchemy import Connection

from foreman.api.generated import fleet_pb2
from foreman.api.generated import issues_pb2 as pb
from foreman.api.generated.issues_pb2_grpc import IssuesServicer
from foreman.api.written import tidied
from foreman.errors import BadInput, ForemanError
from foreman.fleet import accounts, code_hosts
from foreman.forges.errors import NoToken, Refused, ServerDown
from foreman.issues import records as issues
from foreman.issues.clients.connect import connect
from foreman.issues.clients.protocol import understanding_replies
from foreman.issues.config import KINDS, POLL_SECONDS, IssueSync, check_sync
from foreman.model.forge import Server as CodeHost
from foreman.model.plans.plan import DISPATCH_LABEL
from foreman.model.repository import RepositoryUrl, parse_repository
from foreman.model.task import TaskState
from foreman.plane import ControlPlane
from foreman.queue import lifecycle, runs
from foreman.text import rfc3339
from foreman.tracker import initiatives, projects

_SYNC_SECONDS = 90


class Issues(IssuesServicer):
    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane
        self._database = plane.database

    def ListIssueSyncs(
        self, request: fleet_pb2.Nothing, context: ServicerContext
    ) -> pb.IssueSyncList:
        with self._database.transaction() as connection:
            return pb.IssueSyncList(mirrors=map(_message, issues.statuses(connection)))

    def AddIssueSync(self, request: pb.IssueSync, context: ServicerContext) -> pb.IssueSync:
        # Checked now too, so that a request that will be refused makes no label in the tracker.
        with self._database.transaction() as connection:
            mirror = _mirror(tidied(request), code_hosts.declared(connection))
            check_sync(mirror)
            issues.refuse_duplicate(connection, mirror)
            _place(connection, request, mirror)
        try:
            with understanding_replies():
                connect(mirror, self._plane.environ, self._database).prepare()
        except (NoToken, Refused) as error:
            missing = isinstance(error, Refused) and error.status == 404
            hint = (
                f"\nCheck that {mirror.url} is the top of a {mirror.kind} server, and that "
                f"the token in {mirror.token_env} can see {mirror.source} there."
            )
            raise BadInput(f"The mirror was not added. {error}{hint if missing else ''}") from None
        except ServerDown as error:
            raise ForemanError(f"The mirror was not added. {error}") from None
        with self._database.transaction() as connection:
            issues.refuse_duplicate(connection, mirror)
            project, repository = _place(connection, request, mirror)
            initiative_id = request.initiative or initiatives.create(
                connection, project, f"Issues of {mirror.name}"[:255], "", repository
            )
            initiatives.set_repository(connection, initiative_id, repository)
            accounts.keep_secret(connection, mirror.token_env)
            issues.add(connection, replace(mirror, initiative_id=initiative_id))
            return _message(issues.named(connection, mirror.name))

    def SyncIssues(
        self, request: pb.IssueSyncRequest, context: ServicerContext
    ) -> pb.IssueSyncList:
        with self._database.transaction() as connection:
            rows = issues.statuses(connection)
            if request.name:
                rows = [issues.named(connection, request.name)]
        asked = {}
        for row in rows:
            with self._database.transaction() as connection:
                runs.lock(connection, row.sync.initiative_id)
                issues.doubt_open_issues(connection, row.sync.id)
                issues.hasten_write_backs(connection, row.sync.id)
                asked[row.sync.id] = issues.ask_for_sync(connection, row.sync.id)
        deadline = time.monotonic() + _SYNC_SECONDS
        while time.monotonic() < deadline:
            with self._database.transaction() as connection:
                rows = [row for row in issues.statuses(connection) if row.sync.id in asked]
            if all(row.tried_at and row.tried_at >= asked[row.sync.id] for row in rows):
                return pb.IssueSyncList(mirrors=map(_message, rows))
            time.sleep(0.05)
        raise ForemanError("The sync is still going on. See how it ends with: opsee tracker list")

    def RemoveIssueSync(
        self, request: pb.IssueSyncRequest, context: ServicerContext
    ) -> pb.IssueSync:
        with self._database.transaction() as connection:
            row = issues.named(connection, request.name)
            runs.lock(connection, row.sync.initiative_id)
            # Nobody could stop them from the tracker any more.
            links = issues.links(connection, row.sync.id).values()
            waiting = [it.task_id for it in links if it.state == TaskState.TODO and not it.taken]
            for task_id in waiting:
                lifecycle.hold(connection, task_id, None)
            issues.remove(connection, row.sync.id)
            return _message(row)


def _mirror(request: pb.IssueSync, declared: Iterable[CodeHost]) -> IssueSync:
    usual_url, usual_variable = KINDS.get(request.kind, ("", ""))
    url = re.sub(r"(/api/v\d|/graphql)?/*$", "", request.url or usual_url, count=1)
    variables = (server.token_variables[0] for server in declared if server.url == url)
    source = request.source.strip("/").removesuffix(".git")
    return IssueSync(
        name=request.name or source,
        kind=request.kind,
        url=url,
        source=source,
        token_env=request.token_env or next(variables, usual_variable),
        label=request.label.strip() or DISPATCH_LABEL,
        dispatchers=tuple(name.strip().removeprefix("@").lower() for name in request.dispatchers),
        states={state.lower(): name.strip() for state, name in request.states.items()},
        every_seconds=request.every_seconds if request.HasField("every_seconds") else POLL_SECONDS,
    )


def _place(
    connection: Connection, request: pb.IssueSync, mirror: IssueSync
) -> tuple[str, RepositoryUrl]:
    """The project and the repository of the mirror's Tasks."""
    existing = None
    if request.HasField("initiative"):
        existing = initiatives.get(connection, request.initiative)
        if existing.inbox:
            raise BadInput(f"Initiative {existing.id} is an Inbox, which never runs.")
    known = existing.repository_url if existing else None
    own = f"{mirror.url}/{mirror.source}.git" if mirror.kind != "linear" else None
    if not (written := request.repository or known or own):
        raise BadInput("Linear has no repository, so name one with --repo URL.")
    repository = parse_repository(written)
    if known and parse_repository(known).identity != repository.identity:
        raise BadInput(f"Initiative {request.initiative} has another repository: {known}")
    if existing:
        return existing.project, repository
    if request.project:
        return projects.named(connection, request.project).key, repository
    return projects.of_repository(connection, repository.identity), repository


def _message(row: issues.SyncStatus) -> pb.IssueSync:
    return pb.IssueSync(
        name=row.sync.name,
        kind=row.sync.kind,
        url=row.sync.url,
        source=row.sync.source,
        token_env=row.sync.token_env,
        repository=row.repository_url,
        label=row.sync.label,
        dispatchers=row.sync.dispatchers,
        states=row.sync.states,
        every_seconds=row.sync.every_seconds,
        initiative=row.sync.initiative_id,
        project=row.project,
        issues=row.issues,
        write_backs_waiting=row.waiting,
        synced_at=rfc3339(row.synced_at) if row.synced_at else None,
        problem=row.problem or row.write_problem,
    )
