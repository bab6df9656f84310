"""What is particular to GitHub: an App, a token's own permissions, rulesets and the merge queue."""

import pytest

from foreman.forges import client, github_app, push_refusals
from foreman.forges.rate_limits import GITHUB_CONTENT
from tests.flows.pull_requests.test_merges import becomes
from tests.flows.pull_requests.test_readiness import shows
from tests.support.fleet import DO_THE_WORK, plan
from tests.support.forge_fixtures import declare
from tests.support.origin import git
from tests.support.servers.code_hosts import APP
from tests.support.servers.github import (
    AGAINST_A_RULESET,
    IN_MERGE_QUEUE,
    NO_WORKFLOW_SCOPE,
    LocalGitHub,
)
from tests.support.waiting import until


@pytest.fixture
def hub(origin):
    """It serves git too, so pushes need its token."""
    with LocalGitHub(origin) as host:
        origin.url = host.git_url
        yield host


def test_an_app_hands_off_though_its_token_ends_during_the_turn(workshop, origin, hub, monkeypatch):
    monkeypatch.setattr(github_app, "LIFETIME_SECONDS", 0)
    workshop.env["APP_KEY"] = hub.install_app()
    app = ("--app-id", hub.app_id, "--key-env", "APP_KEY")
    workshop.opsee("foreman forge add --kind github --url", hub.url, *app)
    workshop.host()
    began, go_on = (workshop.scratch / name for name in ("began", "go-on"))
    workshop.agent(f"touch {began}; until test -e {go_on}; do sleep 0.05; done; env > env")
    workshop.submit(origin, plan("a"))
    until(began.exists, "the turn")
    hub.app_tokens.clear()
    go_on.touch()
    workshop.wait(1)

    assert [it["user"]["login"] for it in hub.pulls[1].comments] == [APP]
    assert "PRIVATE KEY" not in origin.show("ops-1", "env")
    assert not [it for it in hub.requests if it.path.endswith("/user")]


def test_a_refused_push_costs_no_second_turn_and_names_its_remedy(workshop, origin, hub):
    declare(workshop, "github", hub.url, hub.token)
    workshop.host()
    workshop.agent()
    hub.denied = ("PUSH",)
    _, tasks = workshop.work_through(origin, plan("a"), expect=1)
    assert "but not push to it" in tasks["a"]["reason"]
    assert workshop.query("SELECT 1 FROM turns") == []

    hub.denied = ()
    hub.refuse_pushes("true", NO_WORKFLOW_SCOPE)
    workshop.opsee("foreman retry OPS-1")
    workshop.wait(1, expect=1)
    assert "write access to Workflows" in workshop.json("task show 1")["remedy"]
    assert "let its identity bypass" in push_refusals.advice(AGAINST_A_RULESET)

    queued = workshop.scratch / "queued"
    queued.touch()
    hub.refuse_pushes(f"test -e {queued}", IN_MERGE_QUEUE)
    workshop.opsee("foreman retry OPS-1")
    until(lambda: workshop.query("SELECT 1 FROM dispatches WHERE setbacks > 0"), "a wait")
    queued.unlink()
    workshop.wait(1)
    assert len(workshop.query("SELECT 1 FROM turns")) == len(hub.pulls) == 1


def test_a_stacked_pull_request_is_retargeted_before_the_push_that_starts_its_ci(
    workshop, origin, github
):
    workshop.agent(DO_THE_WORK)
    workshop.work_through(origin, plan("a", ("b", {"after": "a"})), "--stack")
    stacked, answer, heads = origin.branches()["ops-2"], github.answer, []

    def noting(request):
        if request.method == "PATCH" and "base" in request.body:
            heads.append(origin.branches()["ops-2"])
        return answer(request)

    github.answer = noting
    github.merge(1)
    squashed = origin.commit({"a.txt": git(origin.bare, "show", "ops-1:a.txt") + "\n"})
    becomes(workshop, "a", "done")
    until(lambda: squashed in git(origin.bare, "rev-list", "ops-2"), "the restack")
    assert (github.pulls[2].base, heads) == ("trunk", [stacked])


def test_ready_is_not_green_while_ci_is_hidden_and_follows_ci_while_comments_are_paced(
    workshop, origin, github, monkeypatch
):
    github.denied = ("GET .*/check-runs", "GET /actions/.*")
    workshop.agent()
    workshop.work_through(origin, plan("a"))
    head = origin.branches()["ops-1"]
    until(lambda: "CI could not be read" in str(github.statuses), "the status")
    assert "success" not in [it["state"] for it in github.statuses if "ready" in it["context"]]
    until(lambda: workshop.query("SELECT 1 FROM pull_requests WHERE unpublished = 0"), "the rest")

    http = client.Http
    monkeypatch.setattr(client, "Http", lambda *a, **o: http(*a, **o | {"content": GITHUB_CONTENT}))
    spent = "UPDATE rate_limits SET content_paid_until = now() + interval '%s' RETURNING 1"
    workshop.query(spent % "1 day")
    github.run_workflow(head, "CI", "success", test="success")
    github.denied = ("GET .*/check-runs",)
    workshop.query("UPDATE pull_requests SET due_at = now() RETURNING 1")
    shows(github, head, "success")
    workshop.query(spent % "0")
    until(lambda: "could not be read" not in github.pulls[1].body, "the description")
