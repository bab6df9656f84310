"""Working from a fork, for someone who may only read its upstream."""

import pytest

from tests.flows.pull_requests.test_merges import becomes
from tests.support.fleet import DO_THE_WORK, plan
from tests.support.forge_fixtures import declare
from tests.support.origin import Origin, git
from tests.support.servers.gitea import MAINTAINER, OUTSIDER
from tests.support.waiting import until

RECIPE = {".opsee/config.yaml": "foreman:\n  gates:\n    test: test -f newer.txt\n"}


def test_a_stack_starts_from_upstream_is_pushed_to_the_fork_and_is_proposed_upstream(
    workshop, gitea, tmp_path
):
    fork = gitea.fork(OUTSIDER, tmp_path / "fork")
    fork.commit(RECIPE)
    gitea.commit({"newer.txt": "Not in the fork.\n"})
    declare(workshop, "gitea", gitea.server.url, fork.token)
    workshop.host()
    workshop.agent()
    text = plan("a", ("b", {"after": "a"}))
    workshop.work_through(fork, text, "--stack", "--upstream", gitea.url)

    assert set(gitea.branches()) == {"trunk"}
    assert fork.files("ops-2") == {"README.md", "newer.txt", "a.txt", "b.txt"}
    assert [event["gate"] for event in workshop.events(1, "gate")] == ["test", "test"]
    assert fork.pulls() == []
    ends = [(it["head"]["repo"]["full_name"], it["base"]["ref"]) for it in gitea.pulls()]
    assert ends == [(fork.path, "trunk")] * 2
    assert "also shows the changes that it builds on" in gitea.pulls()[1]["body"]
    assert not workshop.query("SELECT body FROM comments WHERE body LIKE '%could not%'")

    refused = workshop.opsee("foreman submit 1 --upstream none", expect=2)
    assert "OPS-1 is under way" in refused.stderr

    gitea.merge(1)
    becomes(workshop, "a", "done")
    workshop.wait(1)
    until(
        lambda: [it["filename"] for it in gitea.api("GET", "/pulls/2/files")] == ["b.txt"],
        "the second to show only its own change",
    )
    gitea.review(2, MAINTAINER, "Once more, please.")
    until(lambda: any("Foreman Repair" in it for it in gitea.comments(2)), "the repair")


@pytest.fixture
def fork(workshop, origin, tmp_path):
    """On plain remotes. The workshop's commands run in its checkout."""
    fork = Origin(tmp_path / "fork")
    git(fork.checkout, "pull", "--rebase", origin.url, "trunk")
    git(fork.checkout, "reset", "--hard", "FETCH_HEAD")
    fork.commit(RECIPE)
    origin.commit({"newer.txt": "Not in the fork.\n"})
    git(fork.checkout, "remote", "add", "upstream", origin.url)
    workshop.cwd = fork.checkout
    return fork


def test_an_upstream_remote_is_used_and_its_own_branches_are_left_alone(workshop, origin, fork):
    origin.commit({"theirs": "x"}, branch="ops-1")
    workshop.host()
    workshop.agent(DO_THE_WORK)
    said = workshop.opsee("foreman submit - --wait", stdin=plan("a")).stderr
    assert f"Work starts from {origin.url}" in said
    assert fork.files("ops-1-2") == {"README.md", "newer.txt", "a.txt"}

    origin.commit({"theirs": "x"}, branch="ops-1-2")
    git(origin.checkout, "pull", fork.url, "ops-1-2")
    git(origin.checkout, "push", "origin", "trunk")
    becomes(workshop, "a", "done")
    assert "theirs" not in fork.files("ops-1-2")


def test_a_fork_that_has_gone_its_own_way_keeps_its_work_until_a_person_says(
    workshop, origin, fork
):
    def submit(*args, **options):
        return workshop.opsee("foreman submit - --new", *args, stdin=plan("a"), **options).stderr

    fork.commit({"ours.txt": "The team's own.\n"})
    assert "has changes that its upstream remote lacks" in submit()
    assert "This is a fork" in submit("--upstream", "upstream", "--dry-run")
    assert workshop.query("SELECT upstream_url FROM repositories") == [(None,)]
    assert "name of a remote" in submit("--upstream", "upstraem", expect=2)
    assert "its own upstream" in submit("--upstream", "origin", expect=2)
    submit("--upstream", "None")
    assert "upstream" not in submit()
    submit("--upstream", "upstream")
    assert f"Work starts from {origin.url}" in submit()
