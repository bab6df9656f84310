"""Projects. Each gives its key to the Tasks of its Initiatives."""

import re
from dataclasses import dataclass

from sqlalchemy import Connection, func, select
from sqlalchemy.dialects.postgresql import insert

from foreman.db.rows import typed
from foreman.db.tables import initiatives, projects, repositories
from foreman.errors import BadInput
from foreman.model.task import PROJECT_KEY
from foreman.text import clip


@dataclass(frozen=True)
class ProjectRow:
    id: int
    key: str
    name: str
    initiatives: int  # not counting its Inbox


def every(connection: Connection) -> list[ProjectRow]:
    owned = select(func.count()).where(
        initiatives.c.project == projects.c.key, ~initiatives.c.inbox
    )
    counted = select(projects, owned.scalar_subquery().label("initiatives"))
    return [typed(ProjectRow, row) for row in connection.execute(counted.order_by(projects.c.id))]


def named(connection: Connection, written: str | None) -> ProjectRow:
    """By its key or its id. With one project, nothing need name it."""
    known = every(connection)
    if not written and len(known) == 1:
        return known[0]
    for project in known:
        if (written or "").strip().upper() in (project.key, str(project.id)):
            return project
    keys = ", ".join(project.key for project in known)
    if written:
        raise BadInput(f'There is no project "{clip(written, 40)}". The projects are: {keys}.')
    raise BadInput(f"There are several projects: {keys}. Name one with --project.")


def of_repository(connection: Connection, identity: str) -> str:
    newest = (
        select(initiatives.c.project)
        .join_from(initiatives, repositories)
        .where(repositories.c.identity == identity)
        .order_by(initiatives.c.id.desc())
    )
    return connection.scalar(newest.limit(1)) or PROJECT_KEY


def create(connection: Connection, written: str, name: str) -> ProjectRow:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]{1,9}", written):
        raise BadInput("A project's key is 2 to 10 letters or digits, and starts with a letter.")
    key = written.upper()
    row = insert(projects).values(key=key, name=name or key).on_conflict_do_nothing()
    if connection.scalar(row.returning(projects.c.id)) is None:
        raise BadInput(f"There is already a project {key}.")
    return named(connection, key)
