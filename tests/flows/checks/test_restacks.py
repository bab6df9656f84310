"""What a restack checks again, and how often it happens."""

from foreman.queue import lifecycle
from tests.support.fleet import plan
from tests.support.origin import git
from tests.support.waiting import until

CHAIN = plan("a", ("b", {"after": "a"}), ("c", {"after": "b"}), ("d", {"after": "c"}))


def squash(origin, number):
    git(origin.checkout, "fetch", "origin")
    git(origin.checkout, "merge", "--squash", f"origin/ops-{number}")
    origin.commit({})


def runs(fleet, task):
    """For each of its Gate results, whether the Gate was really run."""
    return [not it["inherited_from"] for it in fleet.events(1, "gate") if it["task"] == task]


def stack(workshop, origin):
    workshop.env["OPSEE_WATCH_SECONDS"] = "0.1"
    origin.gate("true")
    workshop.host()
    workshop.agent()
    workshop.work_through(origin, CHAIN, "--stack")


def merged(fleet, key):
    until(lambda: fleet.tasks(1)[key]["state"] == "done", f"{key} to be done")


def test_only_a_restack_that_changes_no_file_inherits_and_a_recheck_runs(workshop, origin):
    stack(workshop, origin)
    squash(origin, 1)
    merged(workshop, "a")
    workshop.wait(1)
    assert runs(workshop, "OPS-4") == [True, False]
    assert workshop.events(1, "gate")[-1]["sha"] == origin.branches()["ops-4"]

    workshop.opsee("foreman recheck OPS-4")
    workshop.wait(1)
    origin.commit({"other": ""})
    squash(origin, 2)
    merged(workshop, "b")
    workshop.wait(1)
    assert runs(workshop, "OPS-4") == [True, False, True, True]


def test_a_burst_of_merges_restacks_each_branch_once(workshop, origin, monkeypatch):
    stack(workshop, origin)
    monkeypatch.setattr(lifecycle, "NEXT_MERGE_SECONDS", 3600)
    for number, key in enumerate("ab", 1):
        squash(origin, number)
        merged(workshop, key)
    workshop.query("UPDATE dispatches SET expires_at = now() WHERE state = 'scheduled' RETURNING 1")
    workshop.wait(1)
    restacked = "SELECT task_id FROM dispatches WHERE step = 'restack' ORDER BY id"
    assert workshop.query(restacked) == [(3,), (4,)]
