"""Postgres behind PgBouncer, and a URL that has options of its own."""

from contextlib import closing

from foreman.db.database import Database
from tests.support.servers.pgbouncer import pgbouncer


def shown(url, *names):
    with closing(Database(url, lock_seconds=7)) as database, database.transaction() as connection:
        return [connection.exec_driver_sql(f"SHOW {name}").scalar() for name in names]


def test_a_urls_options_apply_beside_ours(postgres):
    url = f"{postgres.create()}&options=-c%20work_mem%3D5MB"
    assert shown(url, "work_mem", "lock_timeout") == ["5MB", "7s"]


def test_pgbouncer_in_session_mode_keeps_our_settings(postgres, tmp_path):
    with pgbouncer(postgres.create(), tmp_path) as url:
        assert shown(url, "lock_timeout", "idle_in_transaction_session_timeout") == ["7s", "5s"]
