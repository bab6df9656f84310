"""An Initiative's branches are tested together, and what clashes is repaired or held."""

import pytest

from foreman.checks import results
from foreman.queue import blockers, tasks
from foreman.trials import starting
from tests.support.fleet import plan
from tests.support.forge_fixtures import declare
from tests.support.origin import git
from tests.support.waiting import until

# Every file `*.calls` names something that `api` must have.
GATE = (
    'for f in *.calls; do test ! -e $f || grep -qxf $f api || { echo "$f: unknown"; exit 1; }; done'
)
AGENT = """
case $FOREMAN_TURN-$FOREMAN_TASK_KEY in
  implement-rename) echo new > api ;;
  implement-caller) echo old > caller.calls ;;
  implement-*) echo $FOREMAN_TASK_KEY > $FOREMAN_TASK_KEY.txt ;;
  *) cat >> {scratch}/prompts; test -e {scratch}/lazy || cp api caller.calls ;;
esac
"""


class Night:
    def __init__(self, workshop, origin, agent=AGENT, **settings):
        self.workshop, self.origin = workshop, origin
        self._runs = workshop.scratch / "runs"
        self._runs.touch()
        workshop.env |= {"OPSEE_WATCH_SECONDS": "0.2", **settings}
        origin.commit({"api": "old\n"})
        origin.gate(f"echo $FOREMAN_WORKSPACE >> {self._runs}; {GATE}")
        workshop.host()
        workshop.agent(agent.replace("{scratch}", str(workshop.scratch)), "--cap", 4)

    def run(self, *planned, **settled):
        self.workshop.submit(self.origin, plan(*planned, title="Night"))
        self.settle(**settled)

    def settle(self, **standings):
        """Until the Run is quiet, with every Task in review ready but those that are named."""

        def is_settled():
            unready = {
                key: it.readiness.standing for key, it in self.results.items() if not it.ready
            }
            return unready == standings and self.is_quiet

        until(is_settled, f"a quiet Run with {standings}")

    @property
    def is_quiet(self):
        return self.workshop.query("SELECT state FROM runs") == [("quiet",)]

    @property
    def results(self):
        keys = dict(self.workshop.query("SELECT id, key FROM tasks"))
        with self.workshop.plane.database.transaction() as connection:
            return {keys[it]: its for it, its in results.in_review(connection, 1).items()}

    @property
    def gate_runs(self):
        return self._runs.read_text().count(".trial")

    def events(self, kind):
        return self.workshop.events(1, kind)

    def merge(self, branch, *how):
        git(self.origin.checkout, "fetch")
        git(self.origin.checkout, "merge", *(how or ["--no-ff", "--no-commit"]), f"origin/{branch}")
        return self.origin.commit({})

    def repeat(self):
        """Lets the time pass that a repeat waits, and waits for its end."""
        ended = "SELECT count(*) FROM dispatches WHERE step LIKE '%trial' AND state = 'ended'"
        before = self.workshop.query(ended)
        self.workshop.query(
            "UPDATE trials SET repeat_at = now(), retry_at = retry_at - interval '1 day' "
            "RETURNING 1"
        )
        until(lambda: self.workshop.query(ended) != before, "a repeat")


def test_branches_that_agree_cost_one_run_and_merging_them_in_order_costs_none(workshop, origin):
    night = Night(workshop, origin)
    tip = origin.branches()["trunk"]
    night.run("a", "b", "c")

    assert [(it.trial.base_sha, it.trial.position) for it in night.results.values()] == [
        (tip, 1),
        (tip, 2),
        (tip, 3),
    ]
    assert [it["passed"] for it in night.events("trial")] == [["OPS-1", "OPS-2", "OPS-3"]]
    assert set(origin.branches()) == {"trunk", "ops-1", "ops-2", "ops-3"}
    assert list(workshop.tasks(1)) == ["a", "b", "c"]

    merged = night.merge("ops-1", "--squash")
    until(lambda: "a" not in night.results and night.is_quiet, "the merge to be seen")
    night.repeat()
    assert (night.results["c"].trial.base_sha, night.gate_runs) == (merged, 1)

    summarised = workshop.query("SELECT summarised_at, last_served_at FROM runs")
    moved = origin.commit({"other.txt": "Unrelated.\n"})
    night.repeat()
    assert (night.results["c"].trial.base_sha, night.gate_runs) == (moved, 2)
    assert night.is_quiet
    assert workshop.query("SELECT summarised_at, last_served_at FROM runs") == summarised

    workshop.opsee("task drop OPS-2")
    until(lambda: night.results["c"].trial.position == 1, "a trial without the dropped Task")
    assert night.gate_runs == 3


def test_a_lone_task_needs_no_trial_until_its_base_moves_and_then_a_clash_is_repaired(
    workshop, origin
):
    night = Night(workshop, origin)
    night.run("caller")
    assert workshop.query("SELECT count(*) FROM tasks") == [(1,)]

    workshop.query("UPDATE trials SET repeat_at = 'infinity' RETURNING 1")
    origin.commit({"api": "new\n"})
    until(lambda: "The base has moved" in workshop.opsee("foreman review").stdout, "it to be said")
    night.repeat()
    night.settle()
    assert "The base has moved" not in workshop.opsee("foreman review").stdout

    assert origin.show("ops-1", "caller.calls") == "new"
    assert [it["title"] for it in night.events("repair")] == ["the clash with trunk"]


@pytest.mark.parametrize("remote", ["origin", "gitea"])
def test_the_later_of_two_that_clash_is_stacked_on_the_earlier_and_repaired(
    workshop, remote, request
):
    origin = request.getfixturevalue(remote)
    if remote == "gitea":
        declare(workshop, "gitea", origin.server.url, origin.token)
    night, keys = Night(workshop, origin), ("a", "rename", "b", "caller")
    night.run(*keys)

    prompt = (workshop.scratch / "prompts").read_text()
    assert 'Together with OPS-2, "rename", Gate "test"' in prompt
    assert "> caller.calls: unknown" in prompt
    assert (origin.show("ops-4", "api"), origin.show("ops-4", "caller.calls")) == ("new", "new")
    [repair] = workshop.json("foreman repair OPS-4")["repairs"]
    assert (repair["cause"], repair["new_sha"]) == ("clash", origin.branches()["ops-4"])
    assert night.events("trial")[-1]["passed"] == ["OPS-1", "OPS-2", "OPS-4", "OPS-3"]

    again = workshop.json("foreman submit - --repo", origin.url, stdin=plan(*keys, title="Night"))
    assert {it["change"] for it in again["tasks"]} == {"unchanged"}
    assert workshop.tasks(1)["caller"]["after"] == ["OPS-2"]


def test_a_clash_at_the_cap_is_held_and_named_and_a_grant_repairs_it(workshop, origin):
    night = Night(workshop, origin, OPSEE_REPAIR_CAP="0", OPSEE_GATE_RETRIES="0")
    workshop.submit(origin, plan("rename", "caller", ("top", {"after": "caller"})), "--stack")
    night.settle(caller="held", top="held")

    held = night.results["caller"].readiness
    assert 'it clashes with OPS-1: together, Gate "test"' in held.reason
    assert held.remedy.endswith("opsee foreman repair OPS-2 --grant 1")
    assert "stacked on OPS-2" in night.results["top"].readiness.reason

    (workshop.scratch / "lazy").touch()
    workshop.opsee("foreman repair OPS-2 --grant 1")
    workshop.wait(1, expect=1)
    assert "in repairing the clash with OPS-1, Gate" in workshop.tasks(1)["caller"]["reason"]

    # An author who turns the two round has the last word.
    workshop.do(blockers.replace, {2: []})
    assert workshop.query("SELECT * FROM blockers WHERE task_id = 2") == [(2, 1, True)]
    with workshop.plane.database.transaction() as connection, connection.begin_nested() as undo:
        assert not blockers.add_for_clash(connection, 1, 3)
        blockers.replace(connection, {1: [3]})
        assert blockers.add_for_clash(connection, 1, 2)
        assert not any(
            it.planned.after - {"top", "caller"} for it in tasks.by_key(connection, 1).values()
        )
        undo.rollback()


def test_a_task_that_a_clash_stacked_can_be_retried_in_a_run_that_does_not_stack(workshop, origin):
    agent = AGENT.replace("echo old > caller.calls", "cp api caller.calls")
    night = Night(workshop, origin, agent, OPSEE_GATE_RETRIES="0")
    (workshop.scratch / "lazy").touch()
    workshop.work_through(origin, plan("rename", "caller"), expect=1)

    workshop.opsee("foreman retry OPS-2")
    workshop.wait(1)

    assert [it.ready for it in night.results.values()] == [True, True]
    assert origin.show("ops-2", "caller.calls") == "new"


def test_conflicts_get_three_rounds_and_no_gate_run_and_a_recheck_gets_more(workshop, origin):
    agent = "echo $FOREMAN_TASK_KEY > same.txt"
    night = Night(workshop, origin, agent, OPSEE_REPAIR_CAP="9")
    night.run(*"abcde", e="held")

    held = night.results["e"].readiness
    assert held.reason.endswith("OPS-4: together, the merge conflicts in same.txt.")
    assert held.remedy.endswith("opsee foreman recheck OPS-5")
    assert [len(it["repaired"]) for it in night.events("trial")] == [4, 3, 2, 0]

    workshop.opsee("foreman recheck OPS-5")
    night.settle()
    assert night.gate_runs == 0


def test_trouble_with_the_base_the_recipe_or_a_branch_holds_tasks_only_while_it_lasts(
    workshop, origin
):
    night = Night(workshop, origin)
    night.run("a", "b")

    origin.commit({"base.calls": "missing\n"})
    night.repeat()
    night.settle(a="held", b="held")
    assert 'the base branch "trunk" is red' in night.results["a"].readiness.reason

    origin.commit({"base.calls": "old\n"})
    head = origin.branches()["ops-1"]
    git(origin.bare, "branch", "-D", "ops-1")
    night.repeat()
    night.settle(a="held")
    assert "no longer on the remote" in night.results["a"].readiness.reason
    git(origin.bare, "branch", "ops-1", head)
    night.repeat()
    night.settle()

    origin.commit({".opsee/config.json": "{"})
    night.repeat()
    night.settle(a="held", b="held")
    assert "the Run Recipe cannot be read" in night.results["b"].readiness.reason
    origin.commit({".opsee/config.json": "{}"})
    night.repeat()
    night.settle()

    summarised = workshop.query("SELECT summarised_at FROM runs")
    origin.bare.rename(origin.bare.with_name("away"))
    workshop.query("UPDATE trials SET seen_tip = 'moved' RETURNING 1")
    night.repeat()
    until(lambda: workshop.query("SELECT 1 FROM trials WHERE failures = 1"), "it to give up")
    night.settle()
    assert workshop.query("SELECT summarised_at, failures_in_a_row FROM runs") == [
        (*summarised[0], 0)
    ]
    assert not night.events("repair")


def test_a_busy_run_is_tried_once_a_task_has_waited_and_a_cancelled_one_repairs_nothing(
    workshop, origin, monkeypatch
):
    agent = f"test $FOREMAN_TASK_KEY != slow || exec sleep 600\n{AGENT}"
    night = Night(workshop, origin, agent)
    workshop.submit(origin, plan("rename", "slow", title="Night"))
    until(lambda: night.results, "a Task in review")
    assert night.results["rename"].readiness.standing == "pending"
    with monkeypatch.context() as patch:
        patch.setattr(starting, "LONGEST_WAIT_SECONDS", 0)
        until(lambda: night.results["rename"].ready, "a trial")

    workshop.submit(origin, plan("rename", "slow", "caller", title="Night"))
    until(lambda: "caller" in night.results, "the second Task")
    workshop.opsee("foreman cancel --initiative 1")
    night.settle(caller="held")
    assert not night.events("repair")


def test_a_trial_that_no_host_can_take_is_named_and_takes_no_tasks_number(workshop, origin):
    night = Night(workshop, origin)
    night.run("a", "b")
    workshop.opsee("foreman host drain north")
    workshop.query("DELETE FROM trial_results RETURNING 1")
    until(lambda: "The trial cannot start" in workshop.tasks(1)["a"]["reason"], "a reason")
    assert "2 needing a person" in workshop.wait(1, expect=1)

    workshop.opsee("foreman host undrain north")
    night.run("a", "b", "c")
    assert workshop.tasks(1)["c"]["id"] == "OPS-3"
