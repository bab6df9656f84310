"""The connection to Postgres, and the edge where the driver's failures become ours."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from sqlalchemy import Connection, create_engine, event, text
from sqlalchemy.exc import DBAPIError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from foreman.db.url import parse_url, tls_options
from foreman.errors import Unavailable
from foreman.text import one_line

_CONNECT_ARGS = {
    "connect_timeout": 3,
    "client_encoding": "utf8",
    # A cut link shows as an error within seconds, not after TCP's quarter of an hour.
    "tcp_user_timeout": 5000,
    "keepalives_idle": 3,
    "keepalives_interval": 1,
}
# A process that is frozen inside a transaction must not keep its locks.
_SETTINGS = "SET idle_in_transaction_session_timeout = '5s'; SET jit = off"
_PROGRAM_LIMIT_EXCEEDED = "54"
_TRY_LOCK = text("SELECT pg_try_advisory_lock(hashtextextended(:name, 0))")
_UNLOCK = text("SELECT pg_advisory_unlock(hashtextextended(:name, 0))")
_UNVERIFIED = re.compile(r"certificate|SSL was required")
_TO_VERIFY = (
    " The server must have a trusted certificate for its name. In the database URL, name a private "
    "authority with sslrootcert=FILE, or do without TLS with sslmode=disable."
)


class Database:
    def __init__(
        self, url: str, *, connections: int = 8, autocommit: bool = False, lock_seconds: int = 0
    ) -> None:
        """A wait for a lock raises `Unavailable` after `lock_seconds`, unless that is 0."""
        parsed, settings = parse_url(url), f"{_SETTINGS}; SET lock_timeout = '{lock_seconds}s'"
        self._engine = create_engine(
            parsed,
            connect_args={**_CONNECT_ARGS, **tls_options(parsed)},
            pool_size=connections,
            max_overflow=0,
            pool_pre_ping=True,
            hide_parameters=True,
            isolation_level="AUTOCOMMIT" if autocommit else "READ COMMITTED",
        )

        # Not as the `options` of the connection, which PgBouncer refuses and a URL may have.
        @event.listens_for(self._engine, "connect")
        def configure(driver: psycopg.Connection, _: object) -> None:
            driver.execute(settings)
            driver.commit()

        self._reader = self._engine.execution_options(postgresql_readonly=True)

    @contextmanager
    def transaction(self, *, read_only: bool = False) -> Iterator[Connection]:
        try:
            with (self._reader if read_only else self._engine).begin() as connection:
                yield connection
        except PoolTimeout as error:
            raise Unavailable("Postgres is too busy to answer.") from error
        except DBAPIError as error:
            state = getattr(error.orig, "sqlstate", None) or ""
            passing = isinstance(error, OperationalError) or error.connection_invalidated
            if not passing or state.startswith(_PROGRAM_LIMIT_EXCEEDED):
                raise
            said = one_line(str(error.orig))
            remedy = _TO_VERIFY if _UNVERIFIED.search(said) else ""
            raise Unavailable(f"Postgres is unavailable: {said}{remedy}") from error

    @contextmanager
    def exclusively(self, name: str) -> Iterator[bool]:
        """Whether this process now holds the fleet's lock of that name. Needs `autocommit`."""
        with self.transaction() as connection:
            held = bool(connection.scalar(_TRY_LOCK, {"name": name}))
            try:
                yield held
            finally:
                if held:
                    connection.execute(_UNLOCK, {"name": name})

    def close(self) -> None:
        self._engine.dispose()


def driver_of(connection: Connection) -> psycopg.Connection:
    driver = connection.connection.driver_connection
    assert isinstance(driver, psycopg.Connection)
    return driver


def allow_slow_client(connection: Connection) -> None:
    """For a transaction that works through a whole plan between two statements."""
    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")


def limit_lock_waits(connection: Connection, milliseconds: int) -> None:
    """For the rest of this transaction. 0 is no limit."""
    connection.exec_driver_sql(f"SET LOCAL lock_timeout = {milliseconds}")
