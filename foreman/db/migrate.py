"""Bringing a database to the schema that this release expects."""

from importlib.metadata import version
from pathlib import Path

from sqlalchemy import Connection, text

from foreman.db.database import Database, allow_slow_client
from foreman.errors import ForemanError

# The newest migration, named here so that a host need not load Alembic to check it.
REVISION = "0026"
_MIGRATION_LOCK = 0x6F70_7365_6501


def current_revision(connection: Connection) -> str | None:
    if not connection.scalar(text("SELECT to_regclass('alembic_version')")):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    refuse_newer(revision, "The database")
    return revision


def refuse_newer(revision: str | None, whose: str) -> None:
    if revision and revision > REVISION:
        raise ForemanError(
            f"{whose} has schema {revision}, and this release knows only up to {REVISION}. "
            f"opsee {version('opsee-foreman')} is too old for it. Upgrade opsee on this machine."
        )


def _require_fit(connection: Connection) -> None:
    """In another encoding, all would go well until an agent printed the wrong character."""
    remedy = "CREATE DATABASE name OWNER role ENCODING 'UTF8' TEMPLATE template0"
    if (encoding := connection.scalar(text("SHOW server_encoding"))) != "UTF8":
        raise ForemanError(f"The database's encoding is {encoding}. Make one with: {remedy}")
    if not connection.scalar(text("SELECT has_schema_privilege(current_schema(), 'CREATE')")):
        raise ForemanError(f"This role may not make tables there. Give it its own: {remedy}")


def upgrade(database: Database) -> None:
    with database.transaction() as connection:
        allow_slow_client(connection)
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
        if (revision := current_revision(connection)) == REVISION:
            return
        if revision is None:
            _require_fit(connection)
        from alembic import command, config

        settings = config.Config(attributes={"connection": connection})
        location = str(Path(__file__).with_name("migrations"))
        settings.set_main_option("script_location", location.replace("%", "%%"))
        command.upgrade(settings, "head")
