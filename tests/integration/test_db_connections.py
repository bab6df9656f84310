"""Postgres behind PgBouncer, and a URL that has options of its own."""

import shutil
import subprocess
from contextlib import closing

from psycopg.conninfo import conninfo_to_dict

from foreman.db.database import Database
from foreman.local.servers import _as_postgres_user
from tests.support.servers.postgres import answers
from tests.support.servers.receiver import free_port
from tests.support.tools import require
from tests.support.waiting import until


def shown(url, *names):
    with closing(Database(url, lock_seconds=7)) as database, database.transaction() as connection:
        return [connection.exec_driver_sql(f"SHOW {name}").scalar() for name in names]


def test_a_urls_options_apply_beside_ours(postgres):
    url = f"{postgres.create()}&options=-c%20work_mem%3D5MB"
    assert shown(url, "work_mem", "lock_timeout") == ["5MB", "7s"]


def test_pgbouncer_in_session_mode_keeps_our_settings(postgres, tmp_path):
    require(program := shutil.which("pgbouncer", path="/usr/sbin:/usr/bin"), "PgBouncer")
    server = " ".join(map("=".join, conninfo_to_dict(postgres.create()).items()))
    port = free_port()
    (settings := tmp_path / "pgbouncer.ini").write_text(
        f"[databases]\nfleet = {server}\n[pgbouncer]\npool_mode = session\nauth_type = any\n"
        f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
    )
    url = f"postgresql://opsee@127.0.0.1:{port}/fleet"
    with subprocess.Popen([*_as_postgres_user(), program, "--quiet", settings]) as bouncer:
        try:
            until(lambda: answers(url), "PgBouncer")
            assert shown(url, "lock_timeout", "idle_in_transaction_session_timeout") == ["7s", "5s"]
        finally:
            bouncer.kill()
