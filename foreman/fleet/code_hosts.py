"""The code hosts that the fleet has been told of."""

from sqlalchemy import Connection, delete, select
from sqlalchemy.dialects.postgresql import insert

from foreman.db.tables import forges
from foreman.errors import BadInput
from foreman.fleet import accounts, repositories
from foreman.model.forge import KNOWN_SERVERS, ForgeKind, Location, Server, locate
from foreman.text import clip


def declared(connection: Connection) -> list[Server]:
    rows = connection.execute(select(forges).order_by(forges.c.id))
    return [
        Server(ForgeKind(row.kind), row.url, (row.token_env,), row.app_id, row.allow_http)
        for row in rows
    ]


def location_of(connection: Connection, repository_url: str) -> Location | None:
    """None for a plain remote."""
    return locate(
        declared(connection), repository_url, repositories.find(connection, repository_url)
    )


def add(connection: Connection, server: Server) -> None:
    [variable] = server.token_variables
    row = insert(forges).values(
        name=server.name,
        kind=server.kind,
        url=server.url,
        token_env=variable,
        app_id=server.app_id,
        allow_http=server.allow_http,
    )
    if connection.scalar(row.on_conflict_do_nothing().returning(forges.c.id)) is None:
        raise BadInput(
            f"{server.name} is declared already. To change it, first run: "
            f"opsee foreman forge remove {server.name}"
        )
    accounts.keep_secret(connection, variable)


def remove(connection: Connection, written: str) -> Server:
    """`written` is its URL, or its host name."""
    name = written.strip().lower().rpartition("://")[2].partition("/")[0].rpartition("@")[2]
    servers = declared(connection)
    found = [it for it in servers if it.name == name] or [s for s in servers if s.hostname == name]
    if len(found) > 1:
        raise BadInput(f"Say which: {', '.join(server.name for server in found)}.")
    if not found and any(server.name == name for server in KNOWN_SERVERS):
        raise BadInput(f"{name} is known by name, and cannot be removed.")
    if not found:
        raise BadInput(f'No code host is "{clip(name, 100)}". See: opsee foreman forge list')
    connection.execute(delete(forges).where(forges.c.name == found[0].name))
    return found[0]
