"""Deleting rows with all that belongs to them. It follows the schema's foreign keys, so that a
new table is never forgotten.
"""

from collections.abc import Container

from sqlalchemy import ColumnElement, Connection, Table, select

from foreman.db.tables import metadata


def delete(connection: Connection, table: Table, which: ColumnElement[bool]) -> None:
    delete_dependants(connection, table, which)
    connection.execute(table.delete().where(which))


def delete_dependants(
    connection: Connection, table: Table, which: ColumnElement[bool], but: Container[Table] = ()
) -> None:
    """A row that needs one of these goes. One that can do without stops naming it."""
    for other in metadata.tables.values():
        for key in () if other in but else other.foreign_keys:
            if not key.references(table):
                continue
            naming = key.parent.in_(select(key.column).where(which).correlate(None))
            if key.parent.nullable:
                connection.execute(other.update().where(naming).values({key.parent: None}))
            else:
                delete(connection, other, naming)
