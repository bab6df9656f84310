"""The fleet of a chaos run: real servers on TCP, a control plane, and hosts that it invites."""

import os
import shlex
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from foreman.home import Home
from foreman.local.servers import postgres_command, redis_command
from foreman.settings import Settings
from tests.chaos import agent
from tests.chaos.machines import NETWORK, SERVERS, UP, Machine, make_network
from tests.support.fleet import Fleet
from tests.support.origin import Origin, git
from tests.support.waiting import until

# It passes if there is work, and leaves behind a process that only a guard can end.
_GATE = """(setsid sh -c 'trap "" TERM; exec sleep 86400' &); grep -q 0 *.txt"""


class Server:
    def __init__(self, name, argv, port, scratch):
        self._argv, self._port, self._log = argv, port, scratch / f"{name}.log"

    def start(self):
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                self._argv, stdout=log, stderr=log, start_new_session=True
            )
        until(self._listens, f"the server of {self._log}")

    def stop(self, number=signal.SIGKILL):
        os.killpg(self._process.pid, number)
        self._process.wait()

    def _listens(self):
        with suppress(OSError), socket.create_connection((SERVERS, self._port), 1):
            return True
        return False


class Rig:
    def __init__(self, scratch, hosts, caps, env):
        make_network()
        self.origin = Origin(scratch / "origin")
        self.origin.gate(_GATE)
        git(self.origin.bare, "config", "receive.autogc", "false")
        self.origin.url = f"git://{SERVERS}/remote.git"
        servers = Home.open(scratch / "servers")
        self._start_servers(scratch, servers)
        database = f"opsee:{servers.secret('postgres')}@{SERVERS}/postgres?sslmode=disable"
        self.fleet = Fleet(
            scratch,
            OPSEE_DATABASE_URL=f"postgresql://{database}",
            OPSEE_BROKER_URL=f"redis://{SERVERS}",
            OPSEE_SANDBOX="false",  # the observer must see each agent's process
            **env,
        )
        self.fleet.opsee(UP)
        command = shlex.join([sys.executable, "-I", "-S", agent.__file__, f"{scratch}/observer"])
        for name, cap in caps.items():
            options = ("--name", name, "--cap", cap, "--command", command)
            self.fleet.opsee("foreman account add --vendor command", *options)
        listed = [f"--account={name}" for name in caps]
        self.machines = [Machine(number + 1, self.fleet, listed) for number in range(hosts)]
        with ThreadPoolExecutor(hosts) as pool:
            list(pool.map(Machine.start, self.machines))

    def _start_servers(self, scratch, home):
        postgres = postgres_command(home, Settings())
        with (home.path / "postgres" / "pg_hba.conf").open("a") as rules:
            rules.write(f"host all all {NETWORK} trust\n")
        postgres += [f"--listen_addresses={SERVERS}"]
        redis = redis_command(home, Settings())
        redis += ["--port", "6379", "--bind", SERVERS, "--protected-mode", "no"]
        redis += ["--requirepass", ""]  # the faults connect to it too
        daemon = ["git", "daemon", f"--listen={SERVERS}", f"--base-path={self.origin.bare.parent}"]
        daemon += ["--export-all", "--enable=receive-pack", "--reuseaddr", "--max-connections=0"]
        self.postgres = Server("postgres", postgres, 5432, scratch)
        self.redis = Server("redis", redis, 6379, scratch)
        self.git = Server("git", daemon, 9418, scratch)
        for server in (self.postgres, self.redis, self.git):
            server.start()
