"""Upgrading, backing up and restoring the database, with no control plane in the way."""

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from psycopg import sql
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy import Connection, inspect, select, text
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from foreman.db import migrate
from foreman.db.database import Database
from foreman.db.tables import api_tokens
from foreman.db.url import parse_url, tls_options
from foreman.errors import BadInput, ForemanError, Unavailable
from foreman.fleet import credentials
from foreman.guard.process import Guard
from foreman.local import servers
from foreman.local.fleet import LocalFleet
from foreman.local.locks import wait_until
from foreman.text import plural, tail

_START_SECONDS = 100
_STOP_FIRST = "Run `opsee foreman down` first, and stop the Worker hosts on other machines."


_SIGNS_OF_USE = ("initiatives", "accounts", "api_tokens")
_FIRST_SCHEMA_WITH_TOKENS = "0009"


class DatabaseAdmin:
    def __init__(self, url: str, database: Database) -> None:
        self._url = url
        self._database = database

    def revision(self) -> str | None:
        with self._database.transaction() as connection:
            return migrate.current_revision(connection)

    def upgrade(self) -> None:
        if self.revision() != migrate.REVISION:
            self._require_solitude()
            migrate.upgrade(self._database)

    def back_up(self, file: Path) -> None:
        """One consistent moment, even of a running fleet. The file appears only when whole."""
        if self.revision() is None:
            raise BadInput("The database is empty, so there is nothing to back up.")
        try:
            with tempfile.TemporaryDirectory(dir=file.parent, prefix=".opsee-") as scratch:
                draft = Path(scratch, "backup")
                self._run(
                    "pg_dump", "--format=custom", "--no-privileges", f"--file={draft}", connect=True
                )
                draft.chmod(0o600)
                draft.replace(file)
        except OSError as error:
            raise BadInput(f"Cannot write {file}: {error.strerror}.") from None

    def restore(self, file: Path, scratch: Path, *, replace: bool) -> list[str]:
        """In one transaction, so that a failure leaves what was there. Returns the names of the
        tokens that it revoked: any may have been revoked since the backup, unless it still works.
        """
        self._require_solitude()
        with self._database.transaction() as connection:
            if holds_anything(connection) and not replace:
                raise BadInput("The database is not empty. To replace all that it holds: --force")
            emptying = "".join(statements_to_empty(connection))
            working, now = unrevoked_digests(connection), datetime.now(UTC)
        with tempfile.NamedTemporaryFile(dir=scratch, suffix=".sql") as script:
            # Not piped: a backup that is cut short would be committed as far as it went.
            if self._unpack(file, script.name) >= _FIRST_SCHEMA_WITH_TOKENS:
                with Path(script.name).open("a") as end:
                    end.write(statements_to_revoke(now, sparing=working))
            options = ("--no-psqlrc", "--quiet", "--single-transaction", "--set=ON_ERROR_STOP=1")
            self._run("psql", *options, "-c", emptying, "-f", script.name, connect=True)
        migrate.upgrade(self._database)
        with self._database.transaction() as connection:
            credentials.withdraw_invites(connection)
            revoked = select(api_tokens.c.name).where(api_tokens.c.revoked_at == now)
            return sorted(connection.scalars(revoked))

    def _unpack(self, file: Path, script: str) -> str:
        """Returns the backup's schema."""
        source = str(file.absolute())
        try:
            versions = self._run("pg_restore", "-a", "-t", "alembic_version", "-f", "-", source)
            self._run("pg_restore", "--no-owner", "--no-privileges", "-f", script, source)
        except ForemanError as error:
            raise BadInput(f"{file} is not a whole backup. {error}") from None
        if not (revision := re.search(r"FROM stdin;\n(\d{4})\n", versions)):
            raise BadInput(f"{file} is a backup of something other than a Foreman's database.")
        migrate.refuse_newer(revision[1], "The backup")
        return revision[1]

    def _require_solitude(self) -> None:
        def others() -> int:
            with self._database.transaction() as connection:
                return other_clients(connection)

        # Postgres takes a moment to notice those that have just left.
        if not wait_until(lambda: not others(), 2):
            raise ForemanError(
                f"The database has {plural(others(), 'other connection')}. {_STOP_FIRST}"
            )

    def _run(self, tool: str, *args: str, connect: bool = False) -> str:
        with self._database.transaction() as connection:
            major = server_major(connection)
        argv, env = [str(servers.client_tools(major) / tool), *args], dict(os.environ)
        if connect:
            terms = conninfo_to_dict(self._url.replace("+psycopg://", "://", 1))
            terms.update(tls_options(parse_url(self._url)))
            if password := terms.pop("password", None):
                env["PGPASSWORD"] = str(password)  # anyone can read a command line
            argv += ["--no-password", f"--dbname={make_conninfo('', **terms)}"]
        done = subprocess.run(argv, env=env, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise ForemanError(f"Nothing was changed, because {tool} failed:\n{tail(done.stderr)}")
        return done.stdout


@contextmanager
def maintaining(fleet: LocalFleet, *, alone: bool) -> Iterator[DatabaseAdmin]:
    """Starts the embedded Postgres by itself if need be, since a control plane would migrate it."""
    home, settings = fleet.home, fleet.home.settings()
    with ExitStack() as held:
        running = fleet.running()
        url = settings.database_url or (running.variables["OPSEE_DATABASE_URL"] if running else "")
        down = (alone or not url) and held.enter_context(fleet.kept_down())
        if down and not settings.database_url:
            with (home.logs / "postgres.log").open("ab") as log:
                argv = servers.postgres_command(home, settings)
                server = Guard(argv, stop_signal=signal.SIGINT, grace=30, stdout=log, stderr=log)
            held.callback(server.wait)
            held.callback(server.stop)
            url = ""
        embedded, url = not url, url or servers.addresses(home, settings).database_url
        maintenance = DatabaseAdmin(url, held.enter_context(closing(Database(url, connections=1))))
        Retrying(
            retry=retry_if_exception_type(Unavailable),
            stop=stop_after_delay(_START_SECONDS if embedded else 0),
            wait=wait_fixed(0.1),
            reraise=True,
        )(maintenance.revision)
        yield maintenance


def server_major(connection: Connection) -> int:
    return int(connection.scalar(text("SHOW server_version_num"))) // 10_000


def holds_anything(connection: Connection) -> bool:
    """A schema that was migrated and never used holds nothing. Tables that are not ours do."""
    tables = set(inspect(connection).get_table_names())
    if not tables >= {"alembic_version", "dispatches"}:
        return bool(tables)
    used = (f"SELECT EXISTS (SELECT FROM {table})" for table in _SIGNS_OF_USE if table in tables)
    return any(connection.scalar(text(query)) for query in used)


def unrevoked_digests(connection: Connection) -> list[str]:
    if not inspect(connection).has_table(api_tokens.name):
        return []
    unrevoked = select(api_tokens.c.digest).where(api_tokens.c.revoked_at.is_(None))
    return list(connection.scalars(unrevoked))


def statements_to_revoke(at: datetime, *, sparing: list[str]) -> str:
    """For the end of pg_restore's script, which has emptied the search path."""
    statements = sql.SQL("""
        RESET search_path;
        UPDATE api_tokens SET revoked_at = {} WHERE revoked_at IS NULL AND digest <> ALL ({});
    """)
    return statements.format(at, sparing).as_string()


def other_clients(connection: Connection) -> int:
    others = text("""
        SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
           AND backend_type = 'client backend' AND pid <> pg_backend_pid()
    """)
    return int(connection.scalar(others))


def statements_to_empty(connection: Connection) -> list[str]:
    """Not DROP SCHEMA, which needs a right that the fleet's user may lack."""
    drops = text("""
        SELECT 'DROP ' || CASE relkind WHEN 'r' THEN 'TABLE' ELSE 'SEQUENCE' END
               || ' IF EXISTS ' || oid::regclass || ' CASCADE;'
        FROM pg_class c WHERE relnamespace = current_schema()::regnamespace
          AND relkind IN ('r', 'S')
          AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = c.oid AND deptype IN ('i', 'e'))
        UNION ALL
        SELECT 'DROP FUNCTION IF EXISTS ' || oid::regprocedure || ' CASCADE;'
        FROM pg_proc p WHERE pronamespace = current_schema()::regnamespace
          AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = p.oid AND deptype = 'e')
    """)
    return list(connection.scalars(drops))
