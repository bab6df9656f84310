"""Merges are noticed, and so is a pull request that is closed."""

import pytest

from foreman.model.plans.plan import PlannedTask
from foreman.model.task import Contract
from foreman.queue import tasks
from tests.support.fleet import plan
from tests.support.forge_fixtures import declare
from tests.support.origin import git
from tests.support.waiting import until

TWO_COMMITS = (
    'echo one > "$FOREMAN_TASK_KEY.txt"; git add -A; git commit -qm one; '
    'echo two >> "$FOREMAN_TASK_KEY.txt"'
)


def becomes(workshop, key, state):
    until(lambda: workshop.tasks(1)[key]["state"] == state, f"{key} to be {state}")
    return workshop.tasks(1)[key]


def test_on_a_plain_remote_git_tells_each_kind_of_merge_from_a_branch_that_is_only_gone(
    workshop, origin
):
    workshop.env["OPSEE_WATCH_SECONDS"] = "0.2"
    workshop.host()
    workshop.agent(TWO_COMMITS, "--cap", 5)
    keys = ("merged", "squashed", "rebased", "deleted", "reset")
    workshop.work_through(origin, plan(*keys, ("next", {"after": "squashed"})))

    def person(*args):
        git(origin.checkout, *args)

    person("fetch")
    person("merge", "--no-ff", "-m", "Merge", "origin/ops-1")
    person("merge", "--squash", "origin/ops-2")
    person("commit", "-m", "Squash")
    person("cherry-pick", "origin/trunk..origin/ops-3")
    person("push", "origin", ":ops-2", ":ops-4", "+origin/trunk:refs/heads/ops-5")
    origin.commit({"squashed.txt": "Rewritten since.\n"})

    becomes(workshop, "next", "in_review")
    assert {key: task["state"] for key, task in workshop.tasks(1).items() if key in keys} == {
        **dict.fromkeys(keys[:3], "done"),
        **dict.fromkeys(keys[3:], "in_review"),
    }


@pytest.fixture
def stacked(workshop, origin):
    """Builds a stack from its Tasks' scripts, on a plain remote that is watched."""

    def build(tasks=("a", ("b", {"after": "a"}), ("c", {"after": "b"})), **scripts):
        workshop.env["OPSEE_WATCH_SECONDS"] = "0.2"
        workshop.host()
        cases = "".join(f"{key}) {script};; " for key, script in scripts.items())
        workshop.agent(f"case $FOREMAN_TASK_KEY in {cases}esac")
        workshop.work_through(origin, plan(*tasks), "--stack")

    return build


def squash(origin, *numbers):
    """All in one push."""
    git(origin.checkout, "fetch")
    for number in numbers:
        git(origin.checkout, "merge", "--squash", f"origin/ops-{number}")
        git(origin.checkout, "commit", "-m", "Squash")
    git(origin.checkout, "push", "origin", "trunk")


def states(workshop):
    workshop.wait(1)
    return [task["state"] for task in workshop.tasks(1).values()]


@pytest.mark.parametrize("order", [[1, 2, 3], [2, 3]])
def test_a_task_that_undoes_one_under_it_is_not_taken_for_merged(stacked, workshop, origin, order):
    stacked(a="echo A > log", b="touch shim; echo B > log", c="rm shim; echo A > log")
    for number in order:
        squash(origin, number)
        for key in "abc"[:number]:
            becomes(workshop, key, "done")
        assert states(workshop)[number:] == ["in_review"] * (3 - number)
    assert (origin.files("trunk"), origin.show("trunk", "log")) == ({"README.md", "log"}, "A")


def test_two_merges_that_add_up_to_a_third_task_do_not_finish_it(stacked, workshop, origin):
    tasks = ("a", ("b", {"after": "a"}), "c", ("d", {"after": "b, c"}))
    stacked(tasks, a="echo A > log", b="echo B > log", c="touch c", d="echo A > log")
    squash(origin, 1, 3)
    becomes(workshop, "a", "done")
    becomes(workshop, "c", "done")
    assert states(workshop) == ["done", "in_review", "done", "in_review"]


def test_a_persons_commit_that_the_merge_left_behind_keeps_its_task_in_review(
    stacked, workshop, origin
):
    stacked(("a", ("b", {"after": "a"})), a="touch a", b="touch b")
    git(origin.checkout, "fetch")
    theirs = git(origin.checkout, "commit-tree", "-p", "origin/ops-1", "-mMine", "trunk^{tree}")
    git(origin.checkout, "merge", "--squash", "origin/ops-2")
    git(origin.checkout, "commit", "-m", "Squash")
    git(origin.checkout, "push", "--atomic", "origin", "trunk", f"{theirs}:refs/heads/ops-1")
    becomes(workshop, "b", "done")
    until(lambda: (theirs,) in workshop.query("SELECT head_sha FROM branches"), "their push")
    assert states(workshop) == ["in_review", "done"]


@pytest.mark.parametrize("merged", [[1, 2, 3], [3]])
def test_a_stack_that_is_squashed_in_one_push_is_done_with_nothing_restacked(
    stacked, workshop, origin, merged
):
    stacked(a="touch a", b="touch b", c="touch c" if 1 in merged else "rm b; echo c > a")
    squash(origin, *merged)
    becomes(workshop, "a", "done")
    assert (states(workshop), len(workshop.events(1, "handoff"))) == (["done"] * 3, 3)


@pytest.mark.parametrize("name", ["github", "gitlab"])
def test_a_merge_finishes_its_task_and_wakes_the_run(workshop, origin, name, request):
    host = request.getfixturevalue(name)
    workshop.agent()
    workshop.work_through(origin, plan("a", ("b", {"after": "a"})))
    host.merge(1)
    becomes(workshop, "b", "in_review")
    assert workshop.tasks(1)["a"]["state"] == "done"


def test_a_closed_pull_request_blocks_its_task_until_it_is_reopened_or_retried(on_gitea, gitea):
    on_gitea.agent()
    on_gitea.work_through(gitea, plan("a"))
    gitea.close(1)
    assert "closed without being merged" in becomes(on_gitea, "a", "blocked")["reason"]
    on_gitea.wait(1, expect=1)
    gitea.api("PATCH", "/pulls/1", {"state": "open"})
    becomes(on_gitea, "a", "in_review")

    gitea.close(1)
    becomes(on_gitea, "a", "blocked")
    on_gitea.opsee("foreman retry OPS-1")
    on_gitea.wait(1)
    assert [pull["state"] for pull in gitea.pulls()] == ["open"]
    gitea.merge(1, "rebase")
    becomes(on_gitea, "a", "done")


def test_a_merge_into_another_tasks_branch_counts_only_if_that_branch_then_carries_it(
    workshop, origin, github
):
    workshop.agent()
    above = [(key, {"after": "low"}) for key in ("early", "late")]
    _, listed = workshop.work_through(origin, plan("low", *above), "--stack")
    number = {key: int(task["pull_request"].rpartition("/")[2]) for key, task in listed.items()}

    github.merge(number["early"])
    until(lambda: "branch of OPS-1" in (workshop.tasks(1)["early"]["reason"] or ""), "the merge")
    assert workshop.tasks(1)["early"]["state"] == "in_review"
    with github.at_once:
        github.merge(number["low"])
        github.merge(number["late"])
    becomes(workshop, "early", "done")
    assert "will not bring it to trunk" in becomes(workshop, "late", "blocked")["reason"]


def test_what_stands_on_a_pull_request_follows_it_into_the_branch_below(workshop, origin, github):
    workshop.agent()
    workshop.work_through(
        origin, plan("a", ("b", {"after": "a"}), ("c", {"after": "b"})), "--stack"
    )

    def merge(number, into):
        git(origin.bare, "branch", "-f", into, f"ops-{number}")
        git(origin.bare, "branch", "-D", f"ops-{number}")
        github.merge(number)
        until(lambda: github.pulls[3].base == into, f"the top one to be moved onto {into}")
        workshop.wait(1)
        return git(origin.bare, "diff", "--name-only", f"{into}...ops-3")

    assert merge(2, "ops-1") == "c.txt"
    assert merge(1, "trunk") == "c.txt"
    becomes(workshop, "b", "done")
    assert (states(workshop), set(origin.branches())) == (
        ["done", "done", "in_review"],
        {"trunk", "ops-3"},
    )


def test_a_reopened_pull_request_catches_up_with_what_merged_under_it(workshop, origin, github):
    workshop.agent()
    workshop.work_through(origin, plan("a", ("b", {"after": "a"})), "--stack")
    github.close(2)
    becomes(workshop, "b", "blocked")
    github.merge(1)
    becomes(workshop, "a", "done")
    github.touch(2, state="open")
    until(lambda: github.pulls[2].base == "trunk", "it to be retargeted")


def test_a_host_does_the_watching_when_only_hosts_have_the_token(workshop, gitea):
    declare(workshop, "gitea", gitea.server.url, "")
    workshop.host(env={"FORGE_TOKEN": gitea.token})
    workshop.agent()
    workshop.work_through(gitea, plan("a"))
    gitea.merge(1, "merge")
    becomes(workshop, "a", "done")


def test_a_merge_finishes_the_fixes_that_it_holds_and_blocks_those_that_it_missed(
    workshop, origin, github
):
    workshop.agent()
    workshop.work_through(origin, plan("a"))
    for key in ("landed", "missed"):
        fix = PlannedTask(key, key, Contract(goal="Fix it.", acceptance="Fixed."))
        workshop.do(tasks.create, 1, origin.url, fix, lands_on_id=1)
    workshop.query("UPDATE tasks SET state = 'in_review' WHERE key = 'landed' RETURNING id")
    github.merge(1)
    becomes(workshop, "a", "done")
    assert workshop.tasks(1)["landed"]["state"] == "done"
    assert "merged without it" in becomes(workshop, "missed", "blocked")["reason"]
