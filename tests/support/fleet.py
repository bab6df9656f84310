"""Drives the installed `opsee` from outside, as a script of a user's would."""

import json
import shlex
import subprocess
import sys
from itertools import count
from pathlib import Path

import psutil
import psycopg

from tests.support.tools import ROOT, bare_environment, write_program
from tests.support.waiting import until

OPSEE = Path(sys.executable).with_name("opsee")
DO_THE_WORK = 'echo "$FOREMAN_TURN" >> "$FOREMAN_TASK_KEY.txt"'

_PYTHON = f"{sys.prefix}:{sys.base_prefix}:{ROOT / 'tests'}"
_numbers = count(1)


def plan(*tasks, title=None, verification="Run the Gates."):
    """Each Task is a key, or a key and its fields."""
    text = f"# {title or f'Plan {next(_numbers)}'}\n"
    for task in tasks:
        key, fields = (task, {}) if isinstance(task, str) else task
        listed = "".join(f"- {name}: {value}\n" for name, value in fields.items())
        text += f"\n## {key}\n{listed}### Goal\nDo {key}.\n"
        text += f"### Verification\n{verification}\n" if verification else ""
        text += "### Acceptance Criteria\nIt is done.\n"
    return text


class Fleet:
    def __init__(self, scratch, home=None, opsee=OPSEE, **env):
        self.scratch, self.program = scratch, opsee
        self.home = home or scratch / "home"
        # Scripted agents run this Python, and leave word for their tests in the scratch directory.
        lent = {"OPSEE_SANDBOX_READ": _PYTHON, "OPSEE_SANDBOX_WRITE": str(scratch)}
        self.env = bare_environment(scratch) | {"OPSEE_HOME": str(self.home), **lent, **env}
        self.cwd = scratch
        self._background = []

    def lend_nothing(self):
        del self.env["OPSEE_SANDBOX_READ"], self.env["OPSEE_SANDBOX_WRITE"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._background:
            process.kill()
            process.wait()
        self.opsee("foreman down")

    def opsee(self, words, *args, stdin="", expect=0, env=None):
        done = subprocess.run(
            [self.program, *words.split(), *map(str, args)],
            input=stdin,
            cwd=self.cwd,
            env=self.env | (env or {}),
            capture_output=True,
            text=True,
        )
        assert done.returncode == expect, f"{done.stdout}\n{done.stderr}\n{self._logs()}"
        assert "Traceback" not in done.stderr
        return done

    def json(self, words, *args, **options):
        return json.loads(self.opsee(words, *args, "--json", **options).stdout)

    def start(self, words, *args, env=None):
        """In the background. Its output is in the file `process.output`."""
        output = self.scratch / f"background-{next(_numbers)}.log"
        with output.open("wb") as file:
            process = subprocess.Popen(
                [self.program, *words.split(), *map(str, args)],
                cwd=self.cwd,
                env=self.env | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
            )
        process.output = output
        self._background.append(process)
        return process

    def host(self, name, *args, env=None):
        process = self.start("foreman worker --name", name, *(args or ["--all-accounts"]), env=env)
        until(lambda: "is taking work" in process.output.read_text(), f"host {name}")
        return process

    def agent(self, script=DO_THE_WORK, *args, name="agent"):
        """An Account whose agent is this shell script."""
        program = write_program(self.scratch / f"agent-{next(_numbers)}", script)
        command = shlex.quote(str(program))
        self.opsee("foreman account add --vendor command --name", name, "--command", command, *args)

    def submit(self, origin, text, *args):
        return self.json("foreman submit - --repo", origin.url, *args, stdin=text)["initiative"]

    def wait(self, initiative, expect=0):
        return self.opsee("foreman wait --timeout 240", initiative, expect=expect).stdout

    def work_through(self, origin, text, *args, expect=0):
        initiative = self.submit(origin, text, *args)
        self.wait(initiative, expect)
        return initiative, self.tasks(initiative)

    def tasks(self, initiative):
        return {task["key"]: task for task in self.json("task list --initiative", initiative)}

    def events(self, initiative, kind=None):
        lines = self.opsee("foreman events", initiative).stdout.splitlines()
        return [event for event in map(json.loads, lines) if kind in (None, event["kind"])]

    def variables(self):
        return dict(line.split("=", 1) for line in self.opsee("foreman env").stdout.splitlines())

    def query(self, sql):
        with psycopg.connect(self.variables()["OPSEE_DATABASE_URL"]) as connection:
            return connection.execute(sql).fetchall()

    def service(self, word):
        """The supervised process, under its guard, whose command line has this word."""
        supervisor = psutil.Process(int((self.home / "run" / "supervisor.lock").read_text()))
        for guard in supervisor.children():
            try:
                if any(Path(part).name.startswith(word) for part in guard.cmdline()[9:]):
                    return next(iter(guard.children()), None)
            except psutil.Error:
                continue
        return None

    def processes(self):
        """Every process that names this fleet's scratch directory, or works in it."""
        found = []
        for process in psutil.process_iter(["cmdline", "cwd", "status"]):
            about = " ".join([*(process.info["cmdline"] or []), process.info["cwd"] or ""])
            if str(self.scratch) in about and process.info["status"] != psutil.STATUS_ZOMBIE:
                found.append(about)
        return found

    def _logs(self):
        logs = [*self.home.glob("logs/*.log"), *(process.output for process in self._background)]
        return "\n".join(f"--- {log.name}\n{log.read_text()[-2000:]}" for log in logs)
