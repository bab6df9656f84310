"""What the fleet knows of a repository besides its URL."""

from sqlalchemy import Connection, select, text, update

from foreman.db.tables import branches, repositories
from foreman.model.repository import Repository, parse_repository
from foreman.queue import tasks

# Their pull requests' numbers, and their branches' bases, are those of one repository.
_UNDER_WAY = text("""
    SELECT t.identifier FROM tasks t JOIN repositories repo ON repo.id = t.repository_id
    WHERE repo.identity = :identity AND t.state <> 'done'
      AND t.kind IN ('task', 'factory', 'learnings')
      AND (t.state = 'running' OR t.state <> 'dropped' AND t.branch_id IS NOT NULL
           OR EXISTS (SELECT FROM pull_requests WHERE task_id = t.id AND state = 'open'))
    ORDER BY t.id LIMIT 1
""")


def find(connection: Connection, url: str) -> Repository:
    """With nothing in it, for one that the fleet has not been told of."""
    this = select(repositories).where(repositories.c.identity == parse_repository(url).identity)
    if (row := connection.execute(this).one_or_none()) is None:
        return Repository()
    names = select(branches.c.name).where(branches.c.repository_id == row.id)
    in_fork = frozenset(connection.scalars(names) if row.upstream_url else ())
    return Repository(row.upstream_url, row.ssh_hostname, row.git_dir, in_fork)


def change(connection: Connection, url: str, **columns: str | None) -> None:
    identity = parse_repository(url).identity
    tasks.know_repositories(connection, [identity])
    this = update(repositories).where(repositories.c.identity == identity)
    connection.execute(this.values(columns))


def task_under_way(connection: Connection, url: str) -> str | None:
    """One that has begun there, and is not finished."""
    task: str | None = connection.scalar(_UNDER_WAY, {"identity": parse_repository(url).identity})
    return task
