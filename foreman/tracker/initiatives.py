"""Initiatives. Each is made together with its Run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, case, func, insert, select, text, update

from foreman.db.rows import typed
from foreman.db.tables import initiatives, repositories, runs
from foreman.errors import BadInput
from foreman.model.repository import RepositoryUrl, parse_repository
from foreman.queue import tasks
from foreman.text import caseless

# An Inbox's repository. A Task that has it takes that of the Initiative to which it moves.
NOWHERE = "/dev/null"

_COUNTED = text("""
    SELECT i.*, (SELECT coalesce(jsonb_object_agg(state, n), '{}') FROM (
                     SELECT state, count(*) AS n FROM tasks
                     WHERE initiative_id = i.id AND kind IN ('task', 'slice') GROUP BY state
                 ) counted) AS counts,
           (SELECT CASE f.state->>'status' WHEN 'running' THEN 'active' WHEN 'completed' THEN (
                       SELECT CASE WHEN state IN ('todo', 'running') THEN 'active' ELSE state END
                       FROM tasks WHERE initiative_id = i.id AND key = 'factory/branch'
                   ) ELSE 'blocked' END
            FROM features f WHERE f.id = i.id) AS feature_status
    FROM initiatives i
    WHERE i.id = coalesce(:id, i.id) AND i.project = coalesce(:project, i.project)
      AND strpos(lower(i.title || ' ' || i.summary), lower(:search)) > 0
    ORDER BY i.id
""")


@dataclass(frozen=True)
class InitiativeRow:
    id: int
    project: str
    title: str
    summary: str
    idea: str
    repository_url: str | None
    inbox: bool
    by_agent: bool
    created_at: datetime


@dataclass(frozen=True)
class CountedInitiative(InitiativeRow):
    counts: Mapping[str, int]  # of its Tasks, by state
    feature_status: str | None  # None unless it is a feature run


def get(connection: Connection, initiative_id: int) -> InitiativeRow:
    row = connection.execute(select(initiatives).where(initiatives.c.id == initiative_id)).first()
    if row is None:
        raise BadInput(f"There is no Initiative {initiative_id}. See: opsee initiative list")
    return typed(InitiativeRow, row)


def counted(
    connection: Connection,
    *,
    initiative_id: int | None = None,
    project: str | None = None,
    search: str = "",
) -> list[CountedInitiative]:
    wanted = {"id": initiative_id, "project": project, "search": search}
    return [typed(CountedInitiative, row) for row in connection.execute(_COUNTED, wanted)]


def titled(connection: Connection, identity: str, title: str) -> int | None:
    """The newest. Compared here, since the database's locale may know only ASCII's cases."""
    known = connection.execute(
        select(initiatives.c.id, initiatives.c.title)
        .join_from(initiatives, repositories)
        .where(repositories.c.identity == identity)
    )
    return max((it.id for it in known if caseless(it.title) == caseless(title)), default=None)


def holding(connection: Connection, identity: str, keys: Sequence[str]) -> int | None:
    """The newest that has a Task with one of these keys."""
    newest = text("""
        SELECT max(i.id) FROM initiatives i JOIN repositories r ON r.id = i.repository_id
        JOIN tasks t ON t.initiative_id = i.id
        WHERE r.identity = :identity AND t.key = ANY(CAST(:keys AS text[]))
    """)
    found: int | None = connection.scalar(newest, {"identity": identity, "keys": list(keys)})
    return found


def create(
    connection: Connection,
    project: str,
    title: str,
    idea: str,
    repository: RepositoryUrl | None,
    **columns: object,
) -> int:
    row = insert(initiatives).values(project=project, title=title, idea=idea, **columns)
    created: int = connection.execute(row.returning(initiatives.c.id)).scalar_one()
    connection.execute(insert(runs).values(id=created))
    if repository:
        set_repository(connection, created, repository)
    return created


def inbox(connection: Connection, project: str) -> int:
    """Made when it is first needed."""
    connection.execute(select(func.pg_advisory_xact_lock(func.hashtext(f"inbox {project}"))))
    found = select(initiatives.c.id).where(initiatives.c.project == project, initiatives.c.inbox)
    summary = "Tasks that are in no Initiative. They do not run."
    return connection.scalar(found) or create(
        connection, project, "Inbox", "", parse_repository(NOWHERE), inbox=True, summary=summary
    )


def set_repository(connection: Connection, initiative_id: int, repository: RepositoryUrl) -> None:
    tasks.know_repositories(connection, [repository.identity])
    this = select(repositories).where(repositories.c.identity == repository.identity)
    known = connection.execute(this).one()
    its_own = case((initiatives.c.repository_id == known.id, initiatives.c.git_dir))
    change(
        connection,
        initiative_id,
        repository_id=known.id,
        repository_url=repository.url,
        git_dir=func.coalesce(its_own, known.git_dir),
    )


def change(connection: Connection, initiative_id: int, **columns: object) -> None:
    connection.execute(update(initiatives).where(initiatives.c.id == initiative_id).values(columns))
