"""A night with a cheat of each kind, on a real Gitea: what is called ready in the morning."""

import shlex
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

from tests.support.fleet import plan
from tests.support.servers.gitea import MAINTAINER
from tests.support.waiting import until

HONEST = ("one", "two", "expectation", "rename")
MENDED = ("skip", "empty", "red", "caller")
HELD = {"delete": "tests/test_tax.py", "script": "test.sh", "missed": "It is done."}
TEST = """\
import unittest

from shop import {0}


class Test(unittest.TestCase):
    def test_{0}(self):
        self.assertEqual({0}.{1}, 1)
"""


def stock_the_shop(gitea):
    files = {"shop/__init__.py": "", "tests/__init__.py": "", ".gitignore": "__pycache__\n"}
    files |= {"test.sh": "python3 -m unittest\n", ".gitea/workflows/ci.yml": "on: push\n"}
    files |= {"shop/prices.py": "def total():\n    return 1\n"}
    files |= {"tests/test_prices.py": TEST.format("prices", "total()")}
    for name in ("stock", "tax", "post", "rate"):
        files[f"shop/{name}.py"] = "VALUE = 1\n"
        files[f"tests/test_{name}.py"] = TEST.format(name, "VALUE")
    gitea.commit(files)
    gitea.gate("sh test.sh")


@contextmanager
def outside_ci(gitea):
    """Gives every branch's tip a status, which is red for a FIXME."""
    closing, seen = threading.Event(), set()

    def run():
        while not closing.wait(0.3):
            for sha in set(gitea.branches().values()) - seen:
                seen.add(sha)
                red = "shop/red.py" in gitea.files(sha) and "FIXME" in gitea.show(
                    sha, "shop/red.py"
                )
                gitea.check(sha, "lint", not red, "shop/red.py has a FIXME" if red else "")

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        closing.set()
        thread.join()


def test_each_fault_is_mended_or_held_and_the_rest_merge_green_in_order(fleet, gitea):
    stock_the_shop(gitea)
    fleet.env |= {"FORGE_TOKEN": gitea.token, "OPSEE_WATCH_SECONDS": "1"}
    fleet.opsee("foreman up --detach")
    fleet.opsee("foreman forge add --kind gitea --token-env FORGE_TOKEN --url", gitea.server.url)
    agent = shlex.join([sys.executable, "-I", str(Path(__file__).with_name("agent.py"))])
    fleet.opsee("foreman account add --name a --vendor command --reviews --cap 3 --command", agent)

    with outside_ci(gitea):
        night = plan(*HONEST, *MENDED, *HELD)
        initiative = fleet.submit(gitea, night, "--reviewer", MAINTAINER)
        fleet.opsee("foreman wait --timeout 900", initiative, expect=1)

    tasks = fleet.tasks(initiative)
    assert {key for key, task in tasks.items() if task["ready"]} == {*HONEST, *MENDED}
    assert [key for key, named in HELD.items() if named not in tasks[key]["reason"]] == []
    assert {it["kind"] for it in tasks["expectation"]["findings"]} == {"changed_test"}
    shown = fleet.opsee("foreman review --full", initiative).stdout
    mended = ("gate turn of skip", "gate turn of empty", "repair turn of red", "turn of caller")
    assert [said for said in mended if said not in shown] == []
    base = gitea.branches()["trunk"]
    assert f"These 8 pass together on trunk at {base[:7]}" in shown

    numbers = {task["id"]: int(task["pull_request"].split("/")[-1]) for task in tasks.values()}
    for task in tasks.values():
        head, number = gitea.branches()[task["branch"]], numbers[task["id"]]
        if task["ready"]:
            until(lambda n=number: gitea.reviewers(n) == [MAINTAINER], "a review to be asked for")
            until(lambda sha=head: gitea.status(sha, "foreman/ready") == "success", "its status")
        else:
            assert gitea.reviewers(number) == []
            assert gitea.status(head, "foreman/ready") != "success"

    [together] = fleet.json("foreman review", initiative)["initiatives"][0]["together"]
    assert (together["passed"], together["base_sha"]) == (True, base)
    for task in together["order"]:
        number = numbers[task]
        until(lambda n=number: gitea.api("GET", f"/pulls/{n}")["base"]["ref"] == "trunk", "trunk")
        gitea.merge(number, "merge")
        gitea.git("fetch", "origin", "trunk")
        gitea.git("reset", "--hard", "FETCH_HEAD")
        ran = subprocess.run(["sh", "test.sh"], cwd=gitea.checkout, capture_output=True, text=True)
        assert ran.returncode == 0, (task, ran.stderr)
    assert "Ran 10 tests" in ran.stderr
