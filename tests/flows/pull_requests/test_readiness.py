"""CI, the ready status, and when people are asked to review."""

from datetime import timedelta

import pytest

from foreman.pull_requests import ci
from tests.support.fleet import plan
from tests.support.servers.gitea import MAINTAINER
from tests.support.waiting import until


def shows(host, sha, state):
    until(lambda: host.status(sha, "foreman/ready") == state, f"foreman/ready to be {state}")


def in_review(workshop, count):
    waiting = "SELECT 1 FROM tasks WHERE state = 'in_review' AND kind = 'task'"
    until(lambda: len(workshop.query(waiting)) == count, "the Tasks to be in review", seconds=90)


@pytest.fixture
def unrepaired(workshop, monkeypatch):
    """With no repairs, and a CI that may take as long as it likes to start."""
    workshop.env["OPSEE_REPAIR_CAP"] = "0"
    monkeypatch.setattr(ci, "TIME_TO_START", timedelta(hours=1))


def test_ready_follows_ci_up_a_stack_and_people_are_asked_only_then(unrepaired, on_gitea, gitea):
    gitea.check(gitea.branches()["trunk"], "unit", True)
    on_gitea.agent()
    on_gitea.submit(gitea, plan("a", ("b", {"after": "a"})), "--stack", "--reviewer", MAINTAINER)
    in_review(on_gitea, 2)
    lower, upper = (gitea.branches()[name] for name in ("ops-1", "ops-2"))
    gitea.check(upper, "unit", True)
    gitea.check(lower, "unit", False)
    on_gitea.wait(1, expect=1)
    shows(gitea, lower, "failure")
    until(lambda: "waits for OPS-1 to be ready" in gitea.pulls()[1]["body"], "the reason")
    assert "Not ready: its CI failed (unit)." in gitea.pulls()[0]["body"]
    assert gitea.reviewers(1) == gitea.reviewers(2) == []

    gitea.check(lower, "unit", True)
    shows(gitea, upper, "success")
    on_gitea.wait(1)
    until(lambda: gitea.reviewers(1) == gitea.reviewers(2) == [MAINTAINER], "the requests")
    assert gitea.status(lower, "foreman/evidence") == "success"
    assert gitea.status(lower, "foreman/review") is None

    gitea.check(lower, "unit", False)
    shows(gitea, upper, "pending")
    on_gitea.wait(1, expect=1)


def test_a_wait_for_ci_ends_when_it_is_overdue_or_cannot_be_read(
    unrepaired, workshop, origin, github
):
    github.check(origin.branches()["trunk"], "unit", None)
    workshop.agent()
    workshop.submit(origin, plan("a"))
    in_review(workshop, 1)
    head = origin.branches()["ops-1"]
    shows(github, head, "pending")
    workshop.query("UPDATE pull_requests SET ci_since = now() - interval '30 min' RETURNING 1")
    workshop.wait(1)
    shows(github, head, "success")
    assert "still pending after 30 minutes" in github.pulls[1].body

    github.check(head, "unit", False)
    shows(github, head, "failure")
    github.check(head, "unit", None)
    shows(github, head, "pending")
    github.answer = lambda request: (503, b"Down")
    workshop.wait(1)
    assert workshop.query("SELECT ci FROM pull_requests") == [("unreadable",)]


def test_ready_is_taken_back_while_a_task_is_worked_on_again(workshop, origin, github):
    again = workshop.scratch / "again"
    workshop.agent(f"test -e {again} && sleep 600; echo a > a.txt")
    workshop.work_through(origin, plan("a"))
    head = origin.branches()["ops-1"]
    shows(github, head, "success")
    again.touch()
    workshop.opsee("foreman steer OPS-1 -m", "Think again.")
    shows(github, head, "pending")
    workshop.opsee("foreman cancel OPS-1")
    shows(github, head, "failure")


def test_ci_that_runs_only_on_pull_requests_is_given_time_to_start(
    unrepaired, workshop, origin, github
):
    workshop.agent()
    workshop.work_through(origin, plan("a"))
    github.check(origin.branches()["ops-1"], "unit", False)
    shows(github, origin.branches()["ops-1"], "failure")

    workshop.submit(origin, plan("b"))
    until(lambda: workshop.tasks(2)["b"]["reason"] == "waits for CI.", "the next one to wait")
    until(lambda: workshop.query("SELECT 1 FROM pull_requests WHERE ci = 'pending'"), "a reading")
