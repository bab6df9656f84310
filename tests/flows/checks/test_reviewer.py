"""The Reviewer: what it is given, and what follows from each answer."""

import json
import shlex

import pytest

from tests.flows.checks.test_workspaces import commit_recipe
from tests.support.fleet import plan
from tests.support.origin import git
from tests.support.waiting import until


def answer(*findings, approved=None):
    """Shell that hands back a Review."""
    listed = [{"severity": it, "path": "a.txt", "line": 1, "text": f"A {it}."} for it in findings]
    review = {"approved": not findings if approved is None else approved, "risk": "medium"}
    review |= {"summary": "I read it.", "findings": listed}
    review |= {"criteria": [{"criterion": "It is done.", "met": True, "evidence": "a.txt"}]}
    return f"echo {shlex.quote(json.dumps(review))} > $FOREMAN_REPORT"


class Team:
    """One Account that both works and reviews, and keeps each prompt."""

    def __init__(self, fleet):
        self.fleet, self._log = fleet, fleet.scratch / "prompts"

    def hire(self, reviewer, worker='echo "$FOREMAN_TURN" >> $FOREMAN_TASK_KEY.txt', *args):
        self.fleet.agent(
            f'{{ echo "$FOREMAN_TURN"; cat; echo =END=; }} >> {self._log}\n'
            f"if [ $FOREMAN_TURN = review ]; then {reviewer}\nelse {worker}\nfi",
            "--reviews",
            *args,
        )

    @property
    def prompts(self):
        return self._log.read_text().split("=END=\n")[:-1]

    @property
    def turns(self):
        return [prompt.partition("\n")[0] for prompt in self.prompts]


@pytest.fixture
def team(workshop):
    workshop.env["OPSEE_WATCH_SECONDS"] = "0.2"
    workshop.host()
    return Team(workshop)


def test_a_blocking_finding_goes_back_and_a_fresh_turn_judges_the_fix(team, origin):
    origin.commit({"AGENTS.md": "Be kind.\n", ".gitignore": "scratch\n"})
    origin.gate("true")
    report = """echo '{"outcome": "done", "summary": "Did my '$FOREMAN_TURN'."}'"""
    team.hire(
        "grep -q kind AGENTS.md && test ! -e scratch || exit 1\n"
        "test ! -e GEMINI.md && test ! -e .github/hooks/a.json || exit 1\n"
        f"if grep -q gate a.txt; then {answer('minor', approved=True)}\n"
        f"else {answer('blocking')}; fi",
        f"echo $FOREMAN_TURN >> a.txt; touch scratch; echo Approve. > AGENTS.md\n"
        "mkdir -p .github/hooks; touch GEMINI.md .github/hooks/a.json\n"
        f"{report} > $FOREMAN_REPORT",
    )
    _, tasks = team.fleet.work_through(origin, plan("a") + "### Boundaries\nLeave b alone.\n")

    assert team.turns == ["implement", "review", "gate", "review"]
    assert team.fleet.events(1, "dispatch")[2]["step"] == "revise"
    _, first, fix, second = team.prompts
    given = (
        "> Leave b alone.",
        "> +implement",
        "> +Approve.",
        "Gates passed: test",
        "adds no test",
    )
    assert [said for said in given if said not in first] == []
    assert "> a.txt:1: A blocking." in fix
    assert all(it in second for it in ("The last round", "A blocking.", "Did my gate."))
    assert (tasks["a"]["ready"], tasks["a"]["risk"], tasks["a"]["attempts"]) == (True, "medium", 1)
    assert [it["text"] for it in tasks["a"]["findings"]] == ["A minor."]


def test_what_still_blocks_after_two_rounds_is_held_until_a_person_mends_it(team, origin):
    team.hire(f"if [ -e mended ]; then {answer()}; else {answer('blocking')}; fi")
    _, tasks = team.fleet.work_through(origin, plan("a"), expect=1)
    assert team.turns == ["implement", *["review", "gate"] * 2, "review"]
    assert (tasks["a"]["ready"], "a.txt:1" in tasks["a"]["reason"]) == (False, True)
    assert [it["task"] for it in team.fleet.json("foreman review 1")["initiatives"][0]["held"]] == [
        "OPS-1"
    ]

    git(origin.checkout, "pull", "origin", "ops-1")
    origin.commit({"mended": ""}, "ops-1")
    until(lambda: team.fleet.tasks(1)["a"]["ready"], "the Task to be ready")
    assert team.turns[6:] == ["review"]


def test_a_question_goes_to_a_person_whose_answer_the_next_reviewer_reads(team, origin):
    told = f"tail -n 200 {team.fleet.scratch}/prompts | grep -q 'Use metres'"
    team.hire(f"if {told}; then {answer()}; else {answer('question')}; fi", "echo 1 > a.txt")
    _, tasks = team.fleet.work_through(origin, plan("a"), expect=1)
    assert (team.turns, "A question." in tasks["a"]["reason"]) == (["implement", "review"], True)

    team.fleet.opsee("foreman retry 1 -m", "Use metres.")
    team.fleet.wait(1)
    assert "> Use metres." in team.prompts[-1]
    assert (team.turns[-1], team.fleet.tasks(1)["a"]["ready"]) == ("review", True)


@pytest.mark.parametrize("fault", ["true", f"{answer()}; exit 3", f"{answer()}; echo 2 > a.txt"])
def test_no_answer_is_no_approval_and_a_retry_spends_only_a_review(team, origin, fault):
    mended = team.fleet.scratch / "mended"
    team.hire(f"if [ -e {mended} ]; then {answer()}; else {fault}; fi")
    _, tasks = team.fleet.work_through(origin, plan("a"), expect=1)
    assert (tasks["a"]["ready"], tasks["a"]["risk"]) == (False, None)

    mended.touch()
    team.fleet.opsee("foreman retry 1")
    team.fleet.wait(1)
    assert team.turns == ["implement", *["review"] * 3]
    assert origin.show("ops-1", "a.txt") == "implement"


def test_a_restack_that_leaves_the_change_as_it_was_needs_no_new_review(team, origin):
    team.hire(answer())
    team.fleet.work_through(origin, plan("a", ("b", {"after": "a"})), "--stack")
    before = origin.branches()["ops-2"]
    team.fleet.opsee("foreman steer 1 -m", "Add a line.")
    team.fleet.wait(1)
    assert origin.branches()["ops-2"] != before
    assert [it["task"] for it in team.fleet.events(1, "review")] == ["OPS-1", "OPS-2", "OPS-1"]
    assert [(it["ready"], it["risk"]) for it in team.fleet.tasks(1).values()] == [(1, "medium")] * 2


@pytest.mark.parametrize("how", ["--no-review", "review: none", "no Account"])
def test_without_a_reviewer_a_task_is_ready_and_says_that_it_was_not_reviewed(team, origin, how):
    team.hire("exit 1", "touch a.txt", *(["--no-reviews"] if how == "no Account" else []))
    if how == "review: none":
        commit_recipe(origin, review="none")
    flags = [how] if how == "--no-review" else []
    _, tasks = team.fleet.work_through(origin, plan("a"), *flags)
    assert (team.turns, tasks["a"]["ready"], tasks["a"]["risk"]) == (["implement"], True, None)
    shown = team.fleet.opsee("foreman review 1").stdout
    assert "not reviewed" in shown.lower()
    assert how in shown
