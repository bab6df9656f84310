import json
import shlex
import threading
from datetime import timedelta
from itertools import count
from types import SimpleNamespace

import pytest

from tests.flows.db.stored import Stored
from tests.support.features import cast
from tests.support.fleet import DO_THE_WORK, Fleet
from tests.support.origin import git
from tests.support.servers.github import LocalGitHub
from tests.support.servers.webapp import PYTHON, SERVER
from tests.support.tools import write_program
from tests.support.waiting import until
from tests.support.workshop import Workshop


class Upgraded(Workshop):
    """A fleet on a stored database. Nothing moves in it until `go_on`."""

    def __init__(self, scratch, url, monkeypatch):
        Fleet(scratch / "operator", OPSEE_DATABASE_URL=url).opsee("foreman db upgrade")
        super().__init__(scratch, url, monkeypatch)
        self.env["OPSEE_REPAIR_CAP"] = "1"  # as the release had it
        self._going = threading.Event()

    def __exit__(self, *failure):
        self._closing = True
        self._going.set()
        super().__exit__(*failure)

    def go_on(self):
        """On a new host, which has only what the database and the origin hold."""
        roles = cast.Cast(self.scratch / "cast")
        roles.rewrite({})
        write_program(
            self.scratch / "agent",
            f"""case $FOREMAN_TURN in
            implement|gate|repair) cat > {self.scratch}/$FOREMAN_TASK.prompt; rm -f ugly
                {DO_THE_WORK};;
            verify) echo '{{"passed": true, "summary": "It works."}}' > "$FOREMAN_REPORT";;
            *) exec {PYTHON} {cast.__file__} {roles.directory};;
            esac""",
        )
        # After an outage the control plane waits one lease for the old hosts. The new host keeps
        # the usual lease, which a busy machine does not miss.
        self.env["OPSEE_LEASE_SECONDS"] = "2"
        self.opsee("foreman status")
        del self.env["OPSEE_LEASE_SECONDS"]
        self.host("east")
        self._going.set()

    def task(self, name):
        return self.json("task show", name)

    def reaches(self, state, *names):
        def there():
            return {it["state"] for it in self.json("task list") if it["id"] in names} == {state}

        until(there, f"{', '.join(names)} to be {state}")

    def prompt(self, name):
        """Of its last turn since the upgrade, or None if it has had none."""
        kept = self.scratch / f"{name}.prompt"
        return kept.read_text() if kept.exists() else None

    def _keep_time(self):
        self._going.wait()
        super()._keep_time()


@pytest.fixture
def code_host(origin):
    with LocalGitHub(origin) as server:
        yield server


@pytest.fixture
def morning(postgres, origin, code_host, tmp_path, monkeypatch):
    """The fleet of schema 0010 with its origin and its code host, going on an hour later."""
    stored = Stored("0010", tmp_path, code_host)
    git(origin.bare, "fetch", stored.directory / "origin.bundle", "+refs/heads/*:refs/heads/*")
    held = json.loads(stored.read("github.json"))
    code_host.pulls = {pull["number"]: SimpleNamespace(**pull) for pull in held["pulls"]}
    code_host.check_runs = [run | {"check_suite": {"id": 1}} for run in held["runs"]]
    code_host.logs = {run["id"]: "1 failed" for run in held["runs"]}
    code_host._ids = count(10_000)  # its ids and its clock go on from past the stored ones

    url = stored.load(postgres.create(), timedelta(hours=1))
    with Upgraded(tmp_path, url, monkeypatch) as fleet:
        fleet.env |= {
            "FORGE_TOKEN": code_host.token,
            "OPSEE_WATCH_SECONDS": "0.2",
            "OPSEE_BROWSER": "true",
        }
        (tmp_path / "user" / ".gitconfig").write_text(
            f'[url "{origin.url}"]\n\tinsteadOf = {code_host.url}/{code_host.path}.git\n'
        )
        write_program(tmp_path / "bin" / "serve-app", f"exec {PYTHON} -c {shlex.quote(SERVER)}")
        fleet.go_on()
        yield fleet
