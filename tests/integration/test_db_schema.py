import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from alembic.script import ScriptDirectory
from sqlalchemy import text

from foreman.db import migrate, tables
from foreman.db.database import Database
from foreman.errors import ForemanError
from tests.support.tools import ROOT

CATALOGUE = """
    SELECT concat_ws(' ', table_name, column_name, udt_name, is_nullable, column_default,
                     is_identity, generation_expression)
    FROM information_schema.columns WHERE table_schema = 'public'
    UNION ALL SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'
    UNION ALL SELECT conname || pg_get_constraintdef(oid) FROM pg_constraint
              WHERE connamespace = 'public'::regnamespace
    UNION ALL SELECT pg_get_triggerdef(oid) || pg_get_functiondef(tgfoid) FROM pg_trigger
              WHERE NOT tgisinternal
"""


def catalogue(database):
    with database.transaction() as connection:
        return {row for row in connection.scalars(text(CATALOGUE)) if "alembic_version" not in row}


def test_the_migrations_make_the_schema_that_the_code_describes(database, new_database):
    described = new_database()
    with described.transaction() as connection:
        tables.metadata.create_all(connection)
        for routine in tables.columns.routines:
            connection.exec_driver_sql(routine)
    migrate.upgrade(database)  # a second time
    assert catalogue(database) == catalogue(described)
    described.close()


def test_the_expected_revision_is_the_newest_migration():
    scripts = ScriptDirectory(str(Path(migrate.__file__).with_name("migrations")))
    assert scripts.get_current_head() == migrate.REVISION


def test_a_newer_schema_is_refused_by_name(database):
    with database.transaction() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(ForemanError, match="schema 9999"):
        migrate.upgrade(database)


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_that_is_not_utf8_is_refused(postgres, encoding):
    database = Database(postgres.create(f"template0 ENCODING '{encoding}'"))
    with closing(database), pytest.raises(ForemanError, match=f"encoding is {encoding}"):
        migrate.upgrade(database)


def test_the_stubs_are_generated_from_the_proto(tmp_path):
    def stubs(folder):
        return {stub.name: stub.read_text() for stub in folder.glob("*_pb2*")}

    make = ["make", "--old-file=.venv/dev", "proto", f"STUBS={tmp_path}"]
    subprocess.run(make, cwd=ROOT, check=True, capture_output=True)
    assert stubs(tmp_path) == stubs(ROOT / "foreman/api/generated"), "run: make proto"
