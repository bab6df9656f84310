"""examples/monorepo through two hosts, with all that a team asks of it at once."""

import shutil
import struct
import subprocess
import time
import zoneinfo
from datetime import UTC, datetime, timedelta

import pytest

from foreman.git.config import replace_file
from foreman.model import clock
from foreman.text import rfc3339
from tests.flows.checks.test_workspaces import supply
from tests.support.origin import Origin, git
from tests.support.servers.webapp import PYTHON
from tests.support.tools import ROOT, require
from tests.support.waiting import until

EXAMPLE = ROOT / "examples" / "monorepo"
VERIFY = """
import json, os, urllib.request
page, stock = (urllib.request.urlopen(os.environ["FOREMAN_APP_URL"] + path).read().decode()
               for path in ("/", "/api/stock"))
assert "Welcome to the shop" in page and "EUR" in stock
json.dump({"passed": True, "summary": "It does."}, open(os.environ["FOREMAN_REPORT"], "w"))
"""
AGENT = f"""
env >> $SEEN
echo '{{"cost_usd": 0.01}}' > $FOREMAN_USAGE
case $FOREMAN_TURN:$FOREMAN_TASK_KEY in
  verify:*) {PYTHON} -c '{VERIFY}';;
  *:cheapest) echo 'def cheapest(): return in_stock()[-1]' >> api/stock.py
    git add -f api/stock.py .env; git commit -m "Find the cheapest item";;
  *:welcome) sed -i 's/<h1>Shop/<h1>Welcome to the shop/' web/index.html;;
  *:handbook) echo "Ask cheapest()." > stock.md;;
esac"""


class SpringNight:
    """A time zone in which it is 01:30, and whose clocks go forward an hour when a test says so."""

    name = "Spring"

    def __init__(self, directory):
        self._file, self._began = directory / self.name, int(time.time())
        self._winter = (5400 - self._began + 43_200) % 86_400 - 43_200
        self._change_at(self._began + 86_400)

    def go_forward(self):
        self._change_at(int(time.time()))

    def after(self, **length):
        """That long after 01:30, as the API writes a time."""
        return rfc3339(datetime.fromtimestamp(self._began, UTC) + timedelta(**length))

    def _change_at(self, second):
        header = b"TZif" + bytes(16) + struct.pack(">6l", 0, 0, 0, 1, 2, 8)
        kinds = struct.pack(">lbblbb", self._winter, 0, 0, self._winter + 3600, 1, 4)
        replace_file(self._file, header + struct.pack(">lb", second, 1) + kinds + b"WIN\0SUM\0")
        self.forget()

    def forget(self):
        zoneinfo.ZoneInfo.clear_cache(only_keys=[self.name])
        clock.read_zone.cache_clear()


@pytest.fixture
def spring(tmp_path):
    """Ask for it before the fleet, which reads the zone until its last tick."""
    (tmp_path / "zones").mkdir()
    zoneinfo.reset_tzpath([str(tmp_path / "zones"), *zoneinfo.TZPATH])
    night = SpringNight(tmp_path / "zones")
    yield night
    zoneinfo.reset_tzpath()
    night.forget()


def pauses(fleet):
    return {it["name"]: it["paused_until"] for it in fleet.json("foreman account list")}


@pytest.fixture
def allowed_signers(workshop):
    require(shutil.which("ssh-keygen") and shutil.which("node"), "ssh-keygen, with node,")
    key = workshop.scratch / "signing-key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    workshop.env["OPSEE_SIGNING_KEY"] = str(key)
    signers = workshop.scratch / "signers"
    signers.write_text(f"* {key.with_suffix('.pub').read_text()}")
    return signers


def test_a_teams_first_night(spring, workshop, origin, tmp_path, allowed_signers):
    fleet, shop, handbook = workshop, origin, Origin(tmp_path / "handbook")
    shutil.copytree(EXAMPLE / "repository", shop.checkout, dirs_exist_ok=True)
    shop.commit({})
    shutil.copy(EXAMPLE / "pre-receive", shop.bare / "hooks")
    with pytest.raises(AssertionError, match="Name the branch"):
        git(shop.checkout, "push", "origin", "HEAD:refs/heads/ops-1")
    handbook.commit({"next.md": "Soon."}, branch="next")

    supply(fleet, shop, ".env", (EXAMPLE / "host" / "env").read_text())
    shutil.copy(EXAMPLE / "host" / "config.toml", fleet.home)
    fleet.env |= {"OPSEE_WATCH_SECONDS": "0.2", "SEEN": str(tmp_path / "seen")}
    fleet.env |= {"OPSEE_PASS_ENV": "SEEN", "OPSEE_BROWSER": "none"}
    fleet.host("north")
    fleet.env["OPSEE_BROWSER"] = "true"
    fleet.host("south")
    assert "works on 2 hosts" in fleet.opsee("foreman check --repo", shop.url).stdout

    zone = "--timezone", spring.name
    fleet.agent(AGENT, "--hours", "22:00-02:15", *zone, name="early")
    ceiling = "--reports=cost", "--daily-cost=20"
    fleet.agent(AGENT, "--hours", "02:15-07:00", *zone, *ceiling, name="late")
    fleet.agent(AGENT, "--overflow", name="spare")
    plan = (EXAMPLE / "plan.md").read_text()
    plan = plan.replace("git@git.example.com:acme/handbook.git", handbook.url)
    initiative, tasks = fleet.work_through(shop, plan)
    first = tasks["cheapest"]
    assert first["branch"] == f"agent/{first['id']}-find-the-cheapest-item"
    assert shop.log(first["branch"]) == [f"[{first['id']}] Find the cheapest item"]
    signed = shop.log(first["branch"], "%H")

    # Mid-Run, and inside the first Account's hours, the clocks go from 01:30 to 02:30.
    assert pauses(fleet) == {"early": None, "late": spring.after(minutes=45), "spare": None}
    spring.go_forward()
    assert pauses(fleet) == {"early": spring.after(hours=19.5), "late": None, "spare": None}

    # Someone breaks the front end, and then merges the first Task.
    price = shop.show("trunk", "web/price.mjs")
    shop.commit({"web/price.mjs": price.replace("toFixed(2)", "toFixed(1)")})
    git(shop.checkout, "pull", "--no-rebase", "--no-edit", "origin", first["branch"])
    git(shop.checkout, "push", "origin", "trunk")
    until(lambda: "green base" in (fleet.tasks(initiative)["welcome"]["reason"] or ""), "the wait")
    shop.commit({"web/price.mjs": price})
    fleet.wait(initiative)

    tasks = fleet.tasks(initiative)
    assert [task["state"] for task in tasks.values()] == ["done", "in_review", "in_review"]
    assert {"next.md", "stock.md"} <= handbook.files(tasks["handbook"]["branch"])
    signed += shop.log(tasks["welcome"]["branch"], "%H")
    assert len(signed) == 3  # the agent's, the Foreman's, and the merge of the green base
    for sha in signed:
        git(shop.bare, "-c", f"gpg.ssh.allowedSignersFile={allowed_signers}", "verify-commit", sha)
        assert ".env" not in shop.files(sha)
    assert "signing-key" not in (tmp_path / "seen").read_text()

    gates = [(event["gate"], event["passed"]) for event in fleet.events(initiative, "gate")]
    own = ("verification", True)
    on_each_host = [("web", False)] * 2
    assert gates == [("api", True), own, own, *on_each_host, ("web", True)]
    turns = fleet.events(initiative, "spend")
    assert sorted(turn["step"] for turn in turns) == ["implement"] * 3 + ["verify"]
    assert [turn["account"] for turn in turns] == ["early", "late", "late", "late"]
    assert fleet.events(initiative, "dispatch")[-1]["host"] == "south"
    assert len(fleet.events(initiative, "teardown")) == len(fleet.events(initiative, "setup"))
