"""A whole dependency chain in one Run, and pull requests that look after themselves."""

import pytest

from tests.flows.pull_requests.test_merges import becomes
from tests.support.fleet import plan
from tests.support.servers.gitea import MAINTAINER
from tests.support.waiting import until

# Five deep, from `a` to `e`, with a diamond from `b` to `d`.
AFTER = {"a": "", "b": "a", "c": "b", "x": "b", "d": "c, x", "e": "d"}


@pytest.mark.timeout(900)  # twenty-odd pushes, each through Gitea's hooks
def test_a_chain_with_a_diamond_reaches_review_and_is_squashed_bottom_to_top(on_gitea, gitea):
    gitea.gate("true")
    # Each edits the line that the one below it wrote, which is what a squash makes hard.
    on_gitea.agent(
        'echo mine > "$FOREMAN_TASK_KEY.txt"\n'
        'test $FOREMAN_TASK_KEY = x || echo "$FOREMAN_TASK_KEY" > latest'
    )
    before = gitea.files("trunk")
    tasks = [(key, {"after": after} if after else {}) for key, after in AFTER.items()]
    _, tasks = on_gitea.work_through(gitea, plan(*tasks), "--stack")
    assert {task["state"] for task in tasks.values()} == {"in_review"}

    def pull(key):
        return gitea.api("GET", f"/pulls/{tasks[key]['pull_request'].rpartition('/')[2]}")

    def shown(key):
        return {it["filename"] for it in gitea.api("GET", f"/pulls/{pull(key)['number']}/files")}

    def own(key):
        return {f"{key}.txt"} | ({"latest"} if key != "x" else set())

    targets = [pull(key)["base"]["ref"] for key in AFTER]
    assert targets == ["trunk", "ops-1", "ops-2", "ops-2", "ops-5-base", "ops-5"]
    for place, key in enumerate(AFTER, 1):
        assert pull(key)["draft"]
        assert shown(key) == own(key)
        until(
            lambda key=key, place=place: f"This is {place} of 6" in pull(key)["body"], "its place"
        )

    for key in AFTER:
        on_gitea.wait(1)
        assert (pull(key)["base"]["ref"], shown(key)) == ("trunk", own(key))
        assert gitea.status(gitea.branches()[tasks[key]["branch"]], "foreman/gates") == "success"
        gitea.merge(pull(key)["number"], "squash", delete_branch=key in "bc")
        becomes(on_gitea, key, "done")

    until(lambda: "ops-5-base" not in gitea.branches(), "the diamond's base to be removed")
    assert {"ops-1", "ops-4", "ops-5", "ops-6"} <= gitea.branches().keys()
    assert gitea.files("trunk") == before | {"latest", *(f"{key}.txt" for key in AFTER)}
    assert gitea.show("trunk", "latest") == "e"
    assert len(gitea.pulls()) == len(on_gitea.query("SELECT 1 FROM turns")) == len(AFTER)


def test_a_red_status_a_review_comment_and_a_conflict_each_lead_to_one_repair(on_gitea, gitea):
    gitea.gate("true")
    on_gitea.agent("date +%s%N > a.txt")
    on_gitea.work_through(gitea, plan("a"))

    def replies():
        return [comment for comment in gitea.comments(1) if "Foreman Repair" in comment]

    gitea.check(gitea.branches()["ops-1"], "ci/unit", False, "1 failed")
    until(lambda: len(replies()) == 1, "the repair of the check")
    gitea.review(1, MAINTAINER, "Two things.", [("a.txt", 1, "First."), ("a.txt", 1, "Second.")])
    until(lambda: len(replies()) == 2, "the repair for the review")
    theirs = gitea.commit({"note.txt": "A person's.\n"}, "ops-1")
    gitea.commit({"a.txt": "Someone else's.\n"})
    until(lambda: len(replies()) == 3, "the repair of the conflict")
    until(lambda: on_gitea.query("SELECT 1 FROM pull_requests WHERE unread = 0"), "the last look")
    on_gitea.wait(1)

    assert [event["cause"] for event in on_gitea.events(1, "repair")] == [
        "ci",
        "review",
        "conflict",
    ]
    assert len(on_gitea.query("SELECT 1 FROM turns")) == 4
    gated = [event["sha"] for event in on_gitea.events(1, "gate")]
    assert (len(gated), gated[3]) == (5, theirs)
    assert theirs in [commit["sha"] for commit in gitea.api("GET", "/pulls/1/commits")]
    [pull] = gitea.pulls()
    assert pull["draft"]
    gitea.merge(1)
    becomes(on_gitea, "a", "done")
