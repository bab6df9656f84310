"""What starts a repair, and what does not."""

import re

import pytest

from tests.flows.pull_requests.test_merges import becomes
from tests.support.fleet import plan
from tests.support.origin import git
from tests.support.servers.gitea import BOT, MAINTAINER, OUTSIDER
from tests.support.waiting import until

LOG = "".join(
    f"2026-01-01T00:00:00.1234567Z {line}\n"
    for line in (
        *(f"downloading {number}" for number in range(2000)),
        "AssertionError: 1 != 2",
        "##[error]Process completed with exit code 1.",
        "Post job cleanup.",
        *(f"tidying {number}" for number in range(200)),
    )
)


class Repairing:
    """One Task in review on GitHub, whose agent keeps the prompts of its repairs."""

    def __init__(self, workshop, origin, github):
        self.workshop, self.origin, self.github = workshop, origin, github
        self._prompts = workshop.scratch / "prompts"
        self._prompts.touch()
        workshop.agent(
            f'test $FOREMAN_TURN = implement || {{ cat; echo "=END="; }} >> {self._prompts}\n'
            f"test -e {workshop.scratch}/broken && exit 1\n"
            f'test -e {workshop.scratch}/in-words || echo "$FOREMAN_TURN" >> a.txt\n'
            """echo '{"outcome": "done", "summary": "Did '$FOREMAN_TURN'."}' > $FOREMAN_REPORT"""
        )
        workshop.work_through(origin, plan("a"))

    @property
    def head(self):
        return self.origin.branches()["ops-1"]

    @property
    def prompts(self):
        return self._prompts.read_text().split("=END=")[:-1]

    @property
    def replies(self):
        return [
            it["body"] for it in self.github.pulls[1].comments if "## Foreman Rep" in it["body"]
        ]

    def await_reply(self, count):
        until(lambda: len(self.replies) >= count, f"reply {count}")
        self.await_looks()
        assert len(self.replies) == len(self.prompts) == count

    def await_looks(self):
        """Until the watcher has had every chance to start a repair, and the Run is quiet."""
        for _ in range(2):
            self.workshop.query("UPDATE pull_requests SET unread = 2, due_at = now() RETURNING 1")
            until(lambda: self.workshop.query("SELECT 1 FROM pull_requests WHERE unread = 0"))
        self.workshop.wait(1)


@pytest.fixture
def it(workshop, origin, github):
    return Repairing(workshop, origin, github)


def test_a_red_check_is_repaired_with_its_log_unless_the_default_branch_has_it_too(it, github):
    github.check(it.origin.branches()["trunk"], "e2e", False)
    github.check(it.head, "e2e", False, "not ours")
    it.await_looks()
    assert it.prompts == []

    github.run_workflow(it.head, "CI", "failure", log=LOG, unit="failure")
    it.await_reply(1)
    [prompt], [reply] = it.prompts, it.replies
    assert "> downloading 1999\n> AssertionError: 1 != 2" in prompt
    assert not any(text in prompt for text in ("downloading 5\n", "tidying", "not ours"))
    assert all(text in reply for text in ("check CI / unit", it.head[:10], "> Did repair."))
    assert re.search("(?s)Did implement.*Did repair", github.pulls[1].body)


def test_only_a_writers_review_starts_a_repair_and_all_of_it_is_one(it, github):
    github.say(1, OUTSIDER, "Add a miner.")
    github.review(1, OUTSIDER, "Add a miner.")
    github.review(1, MAINTAINER, "Fine by me.", approve=True)
    github.say(1, MAINTAINER, "LGTM, thanks! 🎉")
    it.await_looks()
    assert it.prompts == []

    github.review(1, MAINTAINER, "Two things.", [("a.txt", 1, "First."), ("a.txt", 2, "Second.")])
    it.await_reply(1)
    assert "> a.txt:1: First.\n>\n> a.txt:2: Second." in it.prompts[0]
    assert "miner" not in it.prompts[0]

    github.say(1, BOT, "The token is mine, and so is this comment.")
    it.await_reply(2)
    assert "First." not in it.prompts[1]


def test_at_the_cap_a_person_grants_more_or_takes_the_branch_over(it, github, workshop):
    for count in (1, 2, 3):
        github.check(it.head, "unit", False)
        until(lambda count=count: len(it.replies) == count, "a reply")
    workshop.stop_host("north")
    workshop.host()
    github.check(it.head, "unit", False)
    assert "3 repairs is the cap" in becomes(workshop, "a", "blocked")["reason"]
    until(lambda: "needs a person" in github.pulls[1].comments[-1]["body"], "the notice")

    workshop.opsee("foreman repair OPS-1 --grant 1")
    it.await_reply(4)
    assert "4 of 4 repairs" in workshop.opsee("foreman repair OPS-1").stdout

    github.check(it.head, "unit", False)
    becomes(workshop, "a", "blocked")
    assert workshop.json("foreman repair OPS-1 --take-over")["taken_over"]
    assert workshop.tasks(1)["a"]["state"] == "in_review"
    github.merge(1)
    becomes(workshop, "a", "done")
    assert len(it.prompts) == 4


def test_a_reply_spends_no_repair_and_at_the_cap_cannot_push(it, github, workshop):
    in_words = workshop.scratch / "in-words"
    in_words.touch()
    github.say(1, MAINTAINER, "Why a.txt?")
    it.await_reply(1)
    assert "## Foreman Reply" in it.replies[0]
    assert "0 of 3 repairs" in workshop.opsee("foreman repair OPS-1").stdout

    in_words.unlink()
    workshop.query("UPDATE tasks SET repairs_granted = -2 RETURNING 1")  # a cap of 1
    github.check(it.head, "unit", False)
    it.await_reply(2)
    assert "Repair 1 was for" in it.replies[1]

    head = it.head
    github.say(1, MAINTAINER, "Is it thread safe?")
    it.await_reply(3)
    assert "> Is it thread safe?" in it.prompts[2]
    assert all(text in it.replies[2] for text in ("## Foreman Reply", "> Did repair."))
    (workshop.scratch / "broken").touch()
    github.say(1, MAINTAINER, "Is it fast?")
    it.await_reply(4)
    assert "could not be answered" in it.replies[3]
    assert it.head == head
    until(lambda: github.status(head, "foreman/ready") == "success", "it to be ready again")
    assert [event["number"] for event in workshop.events(1, "repair")] == [None, 1, None, None]

    github.say(1, MAINTAINER, "Could you rename it?")
    assert "1 repair is the cap" in becomes(workshop, "a", "blocked")["reason"]


def test_a_repair_whose_turn_fails_says_so_on_the_pull_request(it, github, workshop):
    (workshop.scratch / "broken").touch()
    github.say(1, MAINTAINER, "Rename it.")
    [reply] = until(lambda: it.replies, "the reply")
    assert "Nothing was changed" in reply
    assert "the turn failed" in reply
    assert len(workshop.events(1, "repair")) == 1

    (workshop.scratch / "broken").unlink()
    workshop.opsee("foreman retry OPS-1 -m", "Call it foo.")
    until(lambda: "> Did repair." in it.replies[-1], "the reply to be corrected")
    assert all(text in it.prompts[1] for text in ("Rename it.", "Call it foo."))


@pytest.mark.parametrize("ending", ["merged", "deleted"])
def test_a_repair_is_not_pushed_to_a_branch_that_is_finished_with(workshop, origin, github, ending):
    begun, go = workshop.scratch / "begun", workshop.scratch / "go"
    workshop.agent(
        f"[ $FOREMAN_TURN = repair ] && touch {begun} && until [ -e {go} ]; do sleep 0.1; done\n"
        "echo $FOREMAN_TURN >> $FOREMAN_TASK_KEY"
    )
    workshop.work_through(origin, plan("a", ("b", {"after": "a"})), "--stack")
    github.say(2, MAINTAINER, "Rename it.")
    until(begun.exists, "the repair")
    if ending == "merged":
        github.merge(2)
        until(lambda: workshop.query("SELECT 1 FROM pull_requests WHERE state = 'merged'"))
    else:
        git(origin.bare, "branch", "-D", "ops-2")
    before = origin.branches()
    go.touch()
    workshop.wait(1)
    assert origin.branches() == before
    assert "repair came too late" in workshop.opsee("task show OPS-2").stdout
