"""One real Postgres for the session, started the way `up` starts it."""

import re
import signal
import subprocess
from itertools import count

import psycopg
from psycopg.conninfo import conninfo_to_dict

from foreman.db import host_roles, migrate
from foreman.db.database import Database
from foreman.guard.process import Guard
from foreman.home import Home
from foreman.local.servers import addresses, postgres_command
from foreman.settings import Settings
from tests.support.waiting import until

_numbers = count(1)


def answers(url):
    try:
        psycopg.connect(url).close()
    except psycopg.OperationalError:
        return False
    return True


class Postgres:
    def __init__(self, directory):
        home = Home.open(directory)
        # Autovacuum would visit every finished test's database once a minute.
        cheaper = ("fsync", "full_page_writes", "synchronous_commit", "autovacuum")
        argv = [*postgres_command(home, Settings()), *(f"--{it}=off" for it in cheaper)]
        self._server = Guard(argv, stop_signal=signal.SIGINT, grace=30, stderr=subprocess.DEVNULL)
        self._url = addresses(home, Settings()).database_url
        self._released = set()

    def __enter__(self):
        until(lambda: answers(self._url), "Postgres")
        migrated = Database(self.create(name="migrated"))
        migrate.upgrade(migrated)
        with migrated.transaction() as connection:
            self._host_role = host_roles.create(connection, "made-up")
            # Every host of every test shares it.
            connection.exec_driver_sql(f"ALTER ROLE {self._host_role} CONNECTION LIMIT -1")
        migrated.close()
        return self

    def __exit__(self, *_):
        self._server.stop()
        self._server.wait()

    def create(self, template="template1", name=None):
        """The URL of a new database."""
        name = name or f"test_{next(_numbers)}"
        with psycopg.connect(self._url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self._url.replace("/postgres?", f"/{name}?")

    def release(self, url):
        """It is dropped once no thread that its test left behind is connected to it."""
        self._released.add(conninfo_to_dict(url)["dbname"])
        with psycopg.connect(self._url, autocommit=True) as connection:
            in_use = {
                name for (name,) in connection.execute("SELECT datname FROM pg_stat_activity")
            }
            for name in self._released - in_use:
                connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
        self._released &= in_use

    def as_a_host(self, url):
        """A database that was made from "migrated", with only the rights of an invited host."""
        return re.sub("//.*?@", f"//{self._host_role}:made-up@", url)
