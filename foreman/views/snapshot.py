"""The transaction that a view of several queries is read in."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from foreman.db.database import Database, allow_slow_client


@contextmanager
def snapshot(database: Database) -> Iterator[Connection]:
    """A transaction whose queries all see one moment, and in which Postgres refuses a write."""
    with database.transaction() as connection:
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        allow_slow_client(connection)
        yield connection
