"""Machines on a network of their own: a namespace each, with a router and names between them."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from foreman.guard.process import Guard
from foreman.local import unprivileged
from tests.support.fleet import OPSEE, Fleet
from tests.support.tools import require, write_program
from tests.support.waiting import until

_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_IS_ROOT = os.geteuid() == 0
_NOBODY = 65534
_ROUTER = "10.0.0.254"


class Network:
    def __init__(self, scratch, *names):
        """The first label of each name is that machine's own."""
        require(shutil.which("ip", path=_PATH), "iproute2")
        self.scratch, self._guards, self._names = scratch, [], names
        hosts = scratch / "hosts"
        lines = [f"10.0.0.{number} {name}\n" for number, name in enumerate(names, 1)]
        hosts.write_text("".join(["127.0.0.1 localhost\n", *lines]))
        script = f"set -e; mount -t tmpfs run /run; mount --bind {hosts} /etc/hosts\n"
        script += "echo 1 > /proc/sys/net/ipv4/ip_forward\n"
        for number, name in enumerate((name.split(".")[0] for name in names), 1):
            script += f"""
                ip netns add {name}
                ip link add port{number} type veth peer name eth0 netns {name}
                ip address add {_ROUTER} peer 10.0.0.{number} dev port{number}
                ip link set port{number} up
                ip -n {name} address add 10.0.0.{number} peer {_ROUTER} dev eth0
                ip -n {name} link set eth0 up; ip -n {name} link set lo up
                ip -n {name} route add 10.0.0.0/24 via {_ROUTER}
            """
        as_me = [] if _IS_ROOT else ["--map-current-user", "--keep-caps"]
        argv = ["unshare", *as_me, "--net", "--mount", "sh", "-c", f"{script} echo up; read end"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._holder = subprocess.Popen(argv, env={"PATH": _PATH}, **pipes)
        if not self._holder.stdout.readline():
            self.__exit__()
            require(False, "Support for network namespaces")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for guard in reversed(self._guards):
            guard.stop()
            guard.wait()
        self._holder.communicate()

    def machine(self, name, **env):
        return Machine(self, name, env)

    def open_only(self, name, port):
        """From now on, the router passes nothing but connections to that port of that machine."""
        at = f"10.0.0.{self._names.index(name) + 1}"
        rules = f"""
            rule add priority 1 to {at} ipproto tcp dport {port} table main
            rule add priority 2 from {at} ipproto tcp sport {port} table main
            rule add priority 3 from 10.0.0.0/25 prohibit
        """
        argv = [*self.enter(None), "ip", "-batch", "-"]
        subprocess.run(argv, input=rules, text=True, env={"PATH": _PATH}, check=True)

    def enter(self, name):
        """A machine, or with None the router."""
        pid = self._holder.pid
        as_me = [] if _IS_ROOT else ["--user", "--preserve-credentials"]
        net = f"--net=/proc/{pid}/root/run/netns/{name}" if name else "--net"
        return ["nsenter", f"--target={pid}", *as_me, "--mount", net]

    def keep(self, guard):
        self._guards.append(guard)


class Machine(Fleet):
    """Its `opsee`, and whatever else it is asked to run, is inside its namespace."""

    def __init__(self, network, name, env):
        scratch = network.scratch / name
        super().__init__(scratch, scratch / "user/.opsee", scratch / "bin/opsee-here", **env)
        self._network, self._inside = network, [*network.enter(name), "env", "-C"]
        (scratch / "bin/opsee").symlink_to(OPSEE)
        write_program(self.program, f'exec {shlex.join(self._inside)} "$PWD" {OPSEE} "$@"')

    def run(self, *argv, stdin="", check=True):
        inside = [*self._inside, self.cwd, *argv]
        done = subprocess.run(inside, input=stdin, env=self.env, capture_output=True, text=True)
        assert not (check and done.returncode), f"{done.stdout}{done.stderr}\n{self._logs()}"
        return done

    def serve(self, *argv, env=None, **options):
        """Until the network ends."""
        self.home.joinpath("logs").mkdir(parents=True, exist_ok=True)
        with (self.home / "logs/served.log").open("ab") as log:
            inside = list(map(str, [*self._inside, self.cwd, *argv]))
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._network.keep(Guard(inside, env=env or self.env, grace=30, **streams, **options))

    def serve_postgres(self, *options, conf="", hba="", owned=()):
        """The system's Postgres. Returns a function that runs SQL in it as its superuser."""
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        require(found, "The system's Postgres")
        data, binaries = self.scratch / "postgres", found[-1].parent
        data.mkdir(mode=0o700)
        user = []
        if _IS_ROOT:
            user = [sys.executable, "-I", unprivileged.__file__, str(_NOBODY), str(_NOBODY)]
            for path in (data, *owned):
                os.chown(path, _NOBODY, _NOBODY)
        self.run(*user, binaries / "initdb", "--no-sync", "-Upostgres", "-EUTF8", data)
        with (data / "postgresql.conf").open("a") as file:
            file.write(f"fsync = off\nunix_socket_directories = '{data}'\n{conf}")
        (data / "pg_hba.conf").write_text(f"local all postgres trust\n{hba}")
        self.serve(*user, binaries / "postgres", "-D", data, *options, stop_signal=signal.SIGINT)
        until(lambda: not self.run(binaries / "pg_isready", "-h", data, check=False).returncode)
        return lambda sql: self.run(binaries / "psql", "-h", data, "-Upostgres", stdin=sql)
