"""`opsee task drop`, through to the code host and the host's disk."""

from tests.flows.steps.change.scenes import changed
from tests.support.fleet import DO_THE_WORK, plan
from tests.support.origin import git
from tests.support.waiting import until


def pull_request_states(workshop):
    return [
        state for (state,) in workshop.query("SELECT state FROM pull_requests ORDER BY task_id")
    ]


def test_it_closes_the_pull_request_and_warns_the_one_that_is_stacked_on_it(on_gitea, gitea):
    on_gitea.agent()
    on_gitea.work_through(gitea, plan("a", ("b", {"after": "a"})), "--stack")

    assert on_gitea.json("task drop 1 -m", "Another design")["state"] == "dropped"
    until(lambda: pull_request_states(on_gitea) == ["closed", "open"], "it to be closed")
    assert [it["state"] for it in gitea.pulls()] == ["closed", "open"]
    assert "Another design" in gitea.comments(1)[-1]
    assert "a.txt" in gitea.files("ops-1")
    assert on_gitea.json("foreman why 2")["blocked_on"] == "dropped_task"
    on_gitea.wait(1, expect=1)
    until(lambda: "which was dropped" in "".join(gitea.comments(2)), "a warning on the one above")


def test_no_branch_that_holds_its_change_gets_back_to_review(live, origin):
    def stack(*upper):
        return plan("z", ("a", {"after": "z"}), *upper, title="Stack")

    live.agent()
    live.work_through(origin, stack(("b", {"after": "a"}), ("c", {"after": "b"})), "--stack")
    live.opsee("task drop OPS-2")
    live.opsee("task link OPS-3 --remove --after OPS-2")
    for words in ("foreman retry", "foreman recheck", "task done"):
        assert "holds that change" in live.opsee(words, "OPS-3", expect=2).stderr
    _, tasks = live.work_through(
        origin, stack("b", "c", ("b2", {"after": "z"})), "--stack", expect=1
    )
    assert {key: it["blocked_on"] or it["state"] for key, it in tasks.items()} == {
        "z": "in_review",
        "a": "dropped",
        "b": "dropped_task",
        "c": "dropped_task",
        "b2": "in_review",
    }
    assert changed(origin, "ops-5") == ["b2.txt", "z.txt"]


def test_a_pull_request_that_cannot_be_closed_says_so_and_is_closed_later(workshop, origin, github):
    workshop.agent()
    workshop.work_through(origin, plan("a"))
    token, github.token = github.token, "another-token"
    workshop.opsee("task drop 1 -m", "Not now")
    until(lambda: "could not close" in workshop.opsee("task show 1").stdout, "the comment")
    github.token = token
    until(lambda: not github.is_open("ops-1"), "it to be closed")
    until(lambda: not workshop.query("SELECT 1 FROM watches"), "the watching to end")
    assert sum("Not now" in it["body"] for it in github.pulls[1].comments) == 1


def test_it_stops_a_turn_pushes_nothing_and_lets_retention_collect_the_rest(live, origin, tmp_path):
    began = tmp_path / "began"
    live.agent(f"{DO_THE_WORK}; touch {began}; sleep 600")
    live.submit(origin, plan("a"))
    until(began.exists, "the turn")
    assert live.json("task drop 1")["state"] == "dropped"
    live.wait(1)
    assert git(origin.bare, "branch", "--list", "ops-*") == ""

    collected = live.json("foreman gc --older-than 0")
    assert collected["kept"] == []
    saved = {it["kind"]: it["saved_as"] for it in collected["collected"]}
    [mirror] = live.home.glob("hosts/*/mirrors/*.git")
    assert "a.txt" in git(mirror, "ls-tree", "--name-only", saved["workspace"])
    assert not list(live.home.glob("hosts/*/workspaces/*"))
