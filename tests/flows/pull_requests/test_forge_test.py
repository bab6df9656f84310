"""`opsee foreman forge test`."""

import json

import pytest

from foreman.forges.gitea import Gitea
from foreman.forges.github import GitHub
from tests.support.forge_fixtures import declare
from tests.support.origin import git
from tests.support.servers.gitea import BOT, MAINTAINER
from tests.support.servers.github import NO_WORKFLOW_SCOPE, TOUCHES_WORKFLOWS, LocalGitHub
from tests.support.servers.gitlab import LocalGitLab


def run(workshop, url, *args, expect=0):
    """What did not pass, by the check's name."""
    done = workshop.opsee("foreman forge test --json --repo", url, *args, expect=expect)
    assert workshop.env["FORGE_TOKEN"] not in done.stdout
    checks = json.loads(done.stdout)["checks"]
    assert checks[-1]["check"] == "clean up"
    return {it["check"]: f"{it['status']}: {it['fix']}" for it in checks if it["status"] != "ok"}


def serving(kind, workshop, origin):
    with kind(origin) as host:
        declare(workshop, host.kind, host.url, host.token)
        yield host


@pytest.fixture
def hub(workshop, origin):
    yield from serving(LocalGitHub, workshop, origin)


@pytest.fixture
def lab(workshop, origin):
    yield from serving(LocalGitLab, workshop, origin)


def assert_untouched(host, before):
    assert host.origin.branches() == before
    for pull in host.pulls.values():
        assert pull.state == "closed"
        assert not {pull.head, pull.base} & set(before)
    assert not {it["key"][0] for it in host.statuses if "foreman" in it["key"][1]} & {
        *before.values()
    }


def test_on_gitea_with_a_full_token_and_a_weak_one(workshop, gitea, monkeypatch):
    declare(workshop, "gitea", gitea.server.url, gitea.token)
    before = gitea.branches()
    monkeypatch.setattr(Gitea, "hides_writers", lambda _: True)  # as in an organisation
    warnings = run(workshop, gitea.url, "--reviewer", MAINTAINER)
    assert list(warnings) == ["read a job's log", "tell who has write access"]
    assert ([it["state"] for it in gitea.pulls()], gitea.branches()) == (["closed"], before)

    workshop.env["FORGE_TOKEN"] = gitea.server.token_with("read:repository")
    found = run(workshop, gitea.url, expect=1)
    assert found["push"] == found["write access"] == "failed: Give the token write:repository."
    assert found["identity"] == "failed: Give the token read:user."
    assert (len(gitea.pulls()), gitea.branches()) == (1, before)


def test_a_permission_is_not_blamed_for_another_cause(workshop, gitea):
    server, valid = gitea.server, "failed: Put a valid token in FORGE_TOKEN."
    declare(workshop, "gitea", server.url, gitea.token)
    server.api("POST", "/user/repos", {"name": "empty"})
    rest = {"the other checks": "warning: Mend what failed, and run this again."}
    empty = run(workshop, f"{server.url}/{BOT}/empty.git", expect=1)
    assert empty == {"fetch": "failed: None", **rest}  # its detail says to push a first commit
    mistyped = run(workshop, f"{server.url}/{BOT}/mistyped.git", expect=1)
    assert mistyped["fetch"].startswith("failed: Check the names")

    workshop.env["FORGE_TOKEN"] = "made-up-and-wrong"
    assert run(workshop, gitea.url, expect=1) == {"identity": valid, "fetch": valid, **rest}


def test_on_github_with_a_full_token_and_a_weak_one(workshop, origin, hub):
    before = origin.branches()
    hub.run_workflow(before["trunk"], "CI", "failure", test="failure")
    assert run(workshop, hub.git_url, "--reviewer", MAINTAINER) == {}

    hub.denied = ("GET /actions/.*", "POST /statuses/.*")
    hub.refuse_pushes(TOUCHES_WORKFLOWS, NO_WORKFLOW_SCOPE)
    required = {"required_status_checks": [{"context": "foreman/ready"}]}
    hub.rules = [
        {"type": "merge_queue"},
        {"type": "required_status_checks", "parameters": required},
    ]
    said = workshop.opsee("foreman forge test --repo", hub.git_url, expect=1).stdout
    for words in ("Actions: read", "Commit statuses: write", "`workflow` scope", "3 checks failed"):
        assert words in said
    assert "merge queue would wait in vain for foreman/ready" in said
    assert len(hub.pulls) == 2
    assert_untouched(hub, before)


def test_on_gitlab_with_a_full_token_and_a_weak_one(workshop, origin, lab):
    before, new_pull = origin.branches(), lab.new_pull
    lab.check(before["trunk"], "unit", True)

    def with_a_pipeline(head, *rest):
        lab.check(lab.sha_of(head), "unit", None)
        return new_pull(head, *rest)

    lab.new_pull = with_a_pipeline
    assert run(workshop, lab.git_url, "--reviewer", MAINTAINER, "--branch", "agent/try") == {}
    assert lab.pulls[1].head.startswith("agent/try-")
    found = run(workshop, lab.git_url, "--reviewer", "nobody", expect=1)
    assert found["ask for a review"].startswith("failed: Check the names")

    lab.denied = ("(POST|PUT) .*",)  # as with the scopes read_api and write_repository
    found = run(workshop, lab.git_url, expect=1)
    assert found["open a draft"] == "failed: Give the token the `api` scope and the Developer role."
    assert_untouched(lab, before)


def test_it_cleans_up_when_it_is_interrupted_with_a_reply_lost(workshop, origin, hub, monkeypatch):
    before, really_open = origin.branches(), GitHub.open

    def interrupted(*args, **options):
        really_open(*args, **options)
        raise KeyboardInterrupt

    monkeypatch.setattr(GitHub, "open", interrupted)
    workshop.opsee("foreman forge test --repo", hub.git_url, expect=1)
    assert len(hub.pulls) == 1
    assert_untouched(hub, before)


def test_a_branch_that_it_did_not_make_is_left_alone(workshop, origin, hub, monkeypatch):
    monkeypatch.setattr("foreman.maintenance.code_host_probe.token_hex", lambda _: "1")
    git(origin.bare, "branch", "opsee-forge-test-1-next", "trunk")
    before = origin.branches()
    assert run(workshop, hub.git_url, expect=1)["push"].startswith("failed")
    assert_untouched(hub, before)
    for bad in (("--repo", origin.url), ("--repo", hub.git_url, "--branch", "a..b")):
        workshop.opsee("foreman forge test", *bad, expect=2)
