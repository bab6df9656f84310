"""Databases that releases wrote. README.md says what is in them."""

from pathlib import Path

import psycopg

HERE = Path(__file__).parent
SCHEMAS = sorted(dump.parent.name for dump in HERE.glob("*/database.sql"))

# The second condition leaves out the times that the code host's clock gave.
_TIMES = """
    SELECT table_name, string_agg(format('%1$I = %1$I + %%(by)s', column_name), ', ')
    FROM information_schema.columns
    WHERE table_schema = 'public' AND data_type = 'timestamp with time zone'
      AND NOT (table_name = 'pull_requests' AND column_name IN ('updated_at', 'merged_at'))
    GROUP BY table_name
"""


class Stored:
    """One schema's files, with a test's own directory and code host for the made-up ones."""

    def __init__(self, schema, scratch, code_host=None):
        self.directory = HERE / schema
        self._places = {"/srv/opsee": str(scratch)}
        if code_host:
            self._places["code.example"] = code_host.url.removeprefix("http://")

    def read(self, name):
        text = (self.directory / name).read_text(encoding="utf-8")
        for made_up, real in self._places.items():
            text = text.replace(made_up, real)
        return text

    def load(self, url, age):
        """Moves every time alike, so that the last event was `age` ago on any day."""
        with psycopg.connect(url) as connection:
            connection.execute(self.read("database.sql"))
            connection.execute("RESET search_path; SET TIME ZONE 'UTC'")
            behind = "SELECT make_interval(secs => extract(epoch FROM now() - max(at))) FROM events"
            [by] = connection.execute(behind).fetchone()
            for table, changes in connection.execute(_TIMES).fetchall():
                connection.execute(f"UPDATE {table} SET {changes}", {"by": by - age})
        return url


def rows(url):
    with psycopg.connect(url) as connection:
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        return {
            table: [row for (row,) in connection.execute(f"SELECT to_jsonb(t) FROM {table} t")]
            for (table,) in tables.fetchall()
        }
