"""A scratch home with a control plane of its own and a local remote, for one measure."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg

from foreman.db.database import Database

OPSEE = str(Path(sys.executable).with_name("opsee"))
ROOT = Path(__file__).resolve().parents[1]
READY = "is taking work"

_PATIENCE_SECONDS = 600


def plan(title: str, tasks: int) -> str:
    sections = "### Goal\nDo it.\n### Acceptance Criteria\nIt is done.\n### Verification\nLook.\n"
    return f"# {title}\n" + "".join(f"\n## Task {n}\n{sections}" for n in range(tasks))


def until(condition: Callable[[], object], every: float = 0.1) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("The fleet made no progress.")
        time.sleep(every)


class Lab:
    def __init__(self, path: Path, cleanup: ExitStack) -> None:
        self.path, self.cleanup = path, cleanup
        self.remote = str(path / "remote.git")
        # Nothing of the developer's: no Account, token, git configuration or server.
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(path),
            "OPSEE_HOME": str(path / "home"),
            "GIT_CONFIG_NOSYSTEM": "1",
            "OPSEE_SANDBOX_WRITE": str(path / "out"),
        }
        (path / "out").mkdir()
        (path / ".gitconfig").write_text("[user]\nname = Bench\nemail = bench@example.com\n")
        self.shell("""
            git init -q -b main checkout && cd checkout && echo A repository. > README.md &&
            git add . && git commit -qm Begin && git clone -q --bare . ../remote.git
        """)
        cleanup.callback(self.opsee, "foreman down")
        self.opsee("foreman up --detach --no-worker")
        servers = dict(line.split("=", 1) for line in self.opsee("foreman env").splitlines())
        self.database_url = servers["OPSEE_DATABASE_URL"]

    def run(self, *argv: str, stdin: str = "") -> str:
        done = subprocess.run(
            argv, cwd=self.path, env=self.env, input=stdin, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"{argv} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        return done.stdout

    def shell(self, script: str) -> None:
        self.run("sh", "-c", script)

    def opsee(self, words: str, *args: str, stdin: str = "") -> str:
        return self.run(OPSEE, *words.split(), *args, stdin=stdin)

    def script(self, name: str, text: str) -> str:
        file = self.path / name
        file.write_text(f"#!/bin/sh\nset -e\n{text}\n")
        file.chmod(0o755)
        return str(file)

    def add_account(self, command: str, cap: int) -> None:
        options = ("--command", command, "--cap", str(cap))
        self.opsee("foreman account add --name agent --vendor command", *options)

    def submit(self, text: str, *options: str) -> None:
        self.opsee("foreman submit - --repo", self.remote, *options, stdin=text)

    def start(self, name: str, argv: Sequence[str]) -> "subprocess.Popen[bytes]":
        """A process that runs until the measure is over. Returns once it has said `READY`."""
        log = self.path / f"{name}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(argv, cwd=ROOT, env=self.env, stdout=output, stderr=output)
        self.cleanup.callback(process.wait)
        self.cleanup.callback(process.terminate)
        until(lambda: READY in log.read_text() or process.poll() is not None)
        if process.returncode is not None:
            raise RuntimeError(f"{name} did not start:\n{log.read_text()}")
        return process

    def host(self, name: str, *command: str, slots: int = 8) -> "subprocess.Popen[bytes]":
        options = ("--name", name, "--slots", str(slots), "--account", "agent")
        return self.start(name, [*(command or [OPSEE]), "foreman", "worker", *options])

    def invited_host(self, name: str) -> "subprocess.Popen[bytes]":
        """Restarts the control plane with a port, through which this host reaches the servers."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.opsee("foreman down")
        self.opsee(f"foreman up --detach --no-worker --api {port}")
        invite = json.loads(self.opsee("foreman host invite --json", name))["invite"]
        options = ("--join", invite, "--slots", "8", "--account", "agent")
        return self.start(name, [OPSEE, "foreman", "worker", *options])

    def number(self, query: str, url: str | None = None) -> float:
        with psycopg.connect(url or self.database_url) as connection:
            [(value,)] = connection.execute(query)
        return float(value)

    def new_database(self, name: str) -> str:
        """The URL of an empty one on the same server, which no tick looks at."""
        with psycopg.connect(self.database_url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.database_url.replace("/postgres?", f"/{name}?")

    def connect(self, url: str, connections: int = 8, *, autocommit: bool = False) -> Database:
        database = Database(url, connections=connections, autocommit=autocommit)
        self.cleanup.callback(database.close)
        return database


@contextmanager
def open_lab() -> Iterator[Lab]:
    # Not under TMPDIR: the paths of its sockets must be short.
    with tempfile.TemporaryDirectory(prefix="bench-", dir="/tmp") as path, ExitStack() as cleanup:
        yield Lab(Path(path), cleanup)
