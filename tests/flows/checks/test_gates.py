"""Gates for a monorepo, flakes, and a base that is red."""

import pytest

from tests.flows.checks.test_workspaces import commit_recipe
from tests.support.fleet import plan
from tests.support.waiting import until


@pytest.fixture
def watchful(workshop):
    workshop.env["OPSEE_WATCH_SECONDS"] = "0.1"
    return workshop


def states(fleet, initiative):
    return {task["state"] for task in fleet.tasks(initiative).values()}


def test_a_gate_runs_in_its_directory_when_the_branch_touches_its_paths(live, origin):
    origin.commit({"api/app.py": "", "web/app.js": ""})
    gates = {
        "api": {"command": "test -e app.py", "directory": "api", "paths": ["api", "!**/*.md"]},
        "web": {"command": "test -e app.js", "directory": "web", "paths": "web/**/*.js"},
        "all": "true",
    }
    commit_recipe(origin, gates=gates)
    live.agent("""case $FOREMAN_TASK_KEY in
        code) touch api/new.py;; docs) touch api/notes.md;; moved) git mv api/app.py web/x.txt
        touch api/app.py; echo 1 > web/app.js;; esac""")
    initiative, _ = live.work_through(origin, plan("code", "docs", "moved"))
    ran = sorted((event["task"], event["gate"]) for event in live.events(initiative, "gate"))
    assert ran == [
        *[("OPS-1", "all"), ("OPS-1", "api"), ("OPS-2", "all")],
        *[("OPS-3", "all"), ("OPS-3", "web")],
    ]
    assert "Gates passed: all\n" in live.opsee("foreman review", initiative).stdout


def test_a_branch_that_triggers_no_gate_is_shown_as_unchecked(live, origin):
    commit_recipe(origin, gates={"api": {"command": "false", "paths": "api"}})
    live.agent()
    assert "no Gates ran" in live.wait(live.submit(origin, plan("a")))


def test_a_host_runs_no_more_gates_at_once_than_its_limit(workshop, origin, tmp_path):
    workshop.env["OPSEE_GATES_AT_ONCE"] = "1"
    workshop.host()
    # Each holds the lock until every turn is over, so without the limit they would meet.
    all_turns = f"until [ $(ls {tmp_path}/turn-* | wc -l) = 3 ]; do sleep 0.1; done; sleep 0.3"
    origin.gate(f"mkdir {tmp_path}/lock || exit; {all_turns}; rmdir {tmp_path}/lock")
    workshop.agent(f"touch a.txt {tmp_path}/turn-$FOREMAN_TASK", "--cap", "3")
    initiative, _ = workshop.work_through(origin, plan("a", "b", "c"))
    assert [(e["passed"], e["flaky"]) for e in workshop.events(initiative, "gate")] == [(1, 0)] * 3


def test_a_gate_that_times_out_once_is_a_flake_and_costs_no_turn(live, origin, tmp_path):
    command = f"if mkdir {tmp_path}/tried; then echo stuck; sleep 60; fi"
    commit_recipe(origin, gates={"test": {"command": command, "timeout": "1s"}})
    live.agent()
    initiative, _ = live.work_through(origin, plan("a"))
    [gate], [flake] = live.events(initiative, "gate"), live.events(initiative, "flake")
    assert (gate["passed"], gate["flaky"]) == (True, True)
    assert (flake["timed_out"], flake["stdout_tail"]) == (True, "stuck")
    assert len(live.events(initiative, "spend")) == 1


def test_a_round_that_was_cut_short_keeps_the_results_that_it_has(live, origin, tmp_path):
    gates = {"test": f"echo ran >> {tmp_path}/runs", "lint": f"! mkdir {tmp_path}/on || sleep 60"}
    commit_recipe(origin, gates=gates)
    live.agent()
    initiative = live.submit(origin, plan("a"))
    until((tmp_path / "on").exists, "the second Gate")
    live.stop_host("north")
    live.host()
    live.wait(initiative)
    assert (tmp_path / "runs").read_text() == "ran\n"
    assert [event["gate"] for event in live.events(initiative, "gate")] == ["test", "lint"]


@pytest.mark.parametrize(("patience", "waiting"), [("600", "running"), ("0", "blocked")])
def test_tasks_wait_out_a_red_base_with_no_fix_turn(watchful, origin, tmp_path, patience, waiting):
    fleet = watchful
    fleet.env["OPSEE_RED_BASE_SECONDS"] = patience
    fleet.host("north", slots=1)
    fleet.host("south", slots=1)
    origin.gate(f"git rev-parse HEAD >> {tmp_path}/runs; grep -q green state")
    red = origin.commit({"state": "red"})
    fleet.agent("touch $FOREMAN_TASK_KEY.txt", "--cap", "2")
    initiative = fleet.submit(origin, plan("a", "b"))

    def waits():
        reasons = (task["reason"] or "" for task in fleet.tasks(initiative).values())
        return all("waits for a green base" in reason for reason in reasons)

    until(waits, "both Tasks to wait")
    assert states(fleet, initiative) == {waiting}
    # A second host confirms it, and until then each Task asks for itself.
    assert (tmp_path / "runs").read_text().split().count(red) in (2, 3)

    origin.commit({"state": "green"})
    until(lambda: states(fleet, initiative) == {"in_review"}, "both to go on")
    assert origin.show("ops-1", "state") == "green"
    assert [spend["step"] for spend in fleet.events(initiative, "spend")] == ["implement"] * 2


def test_a_new_host_tries_a_red_base_again_and_the_wait_keeps_its_length(watchful, origin):
    watchful.env["OPSEE_RED_BASE_SECONDS"] = "600"
    watchful.host("north")
    origin.gate("false")
    watchful.agent()
    initiative = watchful.submit(origin, plan("a"))
    until(lambda: watchful.query("SELECT task_id FROM base_waits"), "a wait for a green base")
    half_over = "UPDATE dispatches SET expires_at = now() + '300s' WHERE state = 'scheduled'"
    watchful.query(f"{half_over} RETURNING id")

    watchful.host("south")

    tries = "SELECT count(*) FROM dispatches WHERE outcome = 'red_base'"
    until(lambda: watchful.query(tries) == [(2,)], "another try")
    assert states(watchful, initiative) == {"running"}
    left = "SELECT extract(epoch FROM expires_at - now()) FROM dispatches WHERE state = 'scheduled'"
    [(seconds,)] = watchful.query(left)
    assert 0 < seconds <= 300


def test_mending_the_gate_itself_turns_the_base_green(watchful, origin):
    watchful.env["OPSEE_RED_BASE_SECONDS"] = "1"
    watchful.host()
    origin.gate("no-such-program")
    watchful.agent()
    initiative, tasks = watchful.work_through(origin, plan("a"), expect=1)
    assert "foreman:fixes-base" in tasks["a"]["reason"]
    origin.gate("true")
    until(lambda: states(watchful, initiative) == {"in_review"}, "the mended Gate")


@pytest.mark.parametrize("what", ["OPS-1", "--initiative=1"])
def test_a_task_that_is_cancelled_while_it_waits_for_the_base_stays_cancelled(
    watchful, origin, what
):
    watchful.env["OPSEE_RED_BASE_SECONDS"] = "0"
    watchful.host()
    origin.gate("false")
    watchful.agent()
    watchful.work_through(origin, plan("a"), expect=1)
    watchful.opsee("foreman cancel", what)
    origin.gate("true")
    until(lambda: not watchful.query("SELECT * FROM base_waits"), "the base to be looked at")
    task = watchful.tasks(1)["a"]
    assert (task["state"], task["reason"].startswith("cancelled")) == ("blocked", True)
    assert "nothing to cancel" in watchful.opsee("foreman cancel OPS-1", expect=2).stderr


def test_the_task_that_fixes_the_base_gets_its_fix_turns(watchful, origin):
    watchful.env["OPSEE_RED_BASE_SECONDS"] = "0"
    watchful.host()
    origin.gate("grep -qs gate *.txt")
    watchful.agent()
    marked = ("marked", {"labels": "Foreman:Fixes-Base"})
    initiative, tasks = watchful.work_through(origin, plan(marked, "late"), expect=1)
    assert (tasks["marked"]["state"], tasks["late"]["state"]) == ("in_review", "blocked")

    watchful.opsee(tasks["late"]["reason"].rpartition(": opsee ")[2])
    until(lambda: states(watchful, initiative) == {"in_review"}, "the label to be seen")


def test_a_retry_tries_a_red_base_again(watchful, origin, tmp_path):
    watchful.env["OPSEE_RED_BASE_SECONDS"] = "0"
    watchful.host()
    origin.gate(f"test -e {tmp_path}/mended && {{ ! test -e a.txt || grep -q gate a.txt; }}")
    watchful.agent()
    initiative, tasks = watchful.work_through(origin, plan("a"), expect=1)
    (tmp_path / "mended").touch()
    watchful.opsee("foreman retry", tasks["a"]["id"])
    watchful.wait(initiative)
    assert [e["passed"] for e in watchful.events(initiative, "base_gate")] == [False, True]
