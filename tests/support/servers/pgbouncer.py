"""A real PgBouncer, set up as the guide says."""

import shutil
import subprocess
from contextlib import contextmanager

from psycopg.conninfo import conninfo_to_dict

from foreman.local.servers import _as_postgres_user
from tests.support.servers.postgres import answers
from tests.support.servers.receiver import free_port
from tests.support.tools import require
from tests.support.waiting import until


@contextmanager
def pgbouncer(url, directory):
    """Yields the URL of the same database, through it."""
    require(program := shutil.which("pgbouncer", path="/usr/sbin:/usr/bin"), "PgBouncer")
    server, port = conninfo_to_dict(url), free_port()
    user, password = server.pop("user"), server.pop("password")
    (users := directory / "userlist.txt").write_text(f'"{user}" "{password}"\n')
    (settings := directory / "pgbouncer.ini").write_text(f"""
[databases]
fleet = {" ".join(map("=".join, server.items()))}
[pgbouncer]
pool_mode = session
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {users}
auth_user = {user}
auth_query = SELECT usename, passwd FROM pg_shadow WHERE usename = $1
""")
    through = f"postgresql://{user}:{password}@127.0.0.1:{port}/fleet"
    with subprocess.Popen([*_as_postgres_user(), program, "--quiet", settings]) as bouncer:
        try:
            until(lambda: answers(through), "PgBouncer")
            yield through
        finally:
            bouncer.kill()
