"""What every table is built from."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    ForeignKey,
    Identity,
    Index,
    Integer,
    MetaData,
    Text,
    func,
    text,
)

metadata = MetaData()

# The database's clock is the only one that times a lease, a backoff or a pause.
NOW = func.clock_timestamp()

# The SQL of the functions and triggers, which SQLAlchemy cannot describe.
routines: list[str] = []


def serial() -> Column[int]:
    return Column("id", BigInteger, Identity(), primary_key=True)


def ref(name: str, table: str, *, optional: bool = False) -> Column[Any]:
    return Column(name, ForeignKey(f"{table}.id"), nullable=optional)


def required(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, nullable=False)


def counter(name: str, start: int = 0) -> Column[int]:
    return Column(name, Integer, nullable=False, server_default=str(start))


def moment(name: str) -> Column[Any]:
    return Column(name, DateTime(timezone=True))


def stamp(name: str) -> Column[Any]:
    return Column(name, DateTime(timezone=True), nullable=False, server_default=NOW)


def limit_columns() -> list[Column[int]]:
    return [Column(name, Integer) for name in ("max_turns", "stall_timeout_ms", "turn_timeout_ms")]


def partial_index(name: str, *columns: Any, condition: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, postgresql_where=text(condition))


def flag(name: str) -> Column[bool]:
    return Column(name, Boolean, nullable=False, server_default="false")
