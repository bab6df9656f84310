"""A host whose own set-up is wrong."""

import os

import pytest

from foreman.model.fleet.host import Drained
from foreman.worker import host as worker
from tests.flows.fleet.test_controls import hosts, hosts_used
from tests.support.fleet import plan
from tests.support.origin import git
from tests.support.servers.webapp import JOURNEY, PYTHON, agent_script, commit_app
from tests.support.tools import write_program
from tests.support.waiting import until


def with_tool(workshop, name):
    """The variables of a host whose PATH has a directory of its own, and that directory."""
    (directory := workshop.scratch / f"{name}-bin").mkdir()
    return {"PATH": f"{directory}{os.pathsep}{workshop.env['PATH']}"}, directory / "tool"


@pytest.fixture
def two(workshop):
    """The roomier host, which is given work first, lacks `tool`."""
    workshop.env |= {"OPSEE_WATCH_SECONDS": "0.2", "OPSEE_BROWSER": "true"}
    workshop.agent()
    (new, workshop.missing), (old, tool) = (with_tool(workshop, it) for it in ("new", "old"))
    write_program(tool, "true")
    workshop.host("new", env=new, drained=Drained.ALWAYS)
    workshop.host("old", slots=1, env=old)
    return workshop


def test_a_drained_host_is_checked_and_a_fault_in_its_setup_moves_the_task(two, origin):
    origin.commit({".opsee/config.yaml": "foreman:\n  setup: tool\n"})
    check = ("foreman check --repo", origin.url)
    assert "failed on new." in two.opsee(*check, expect=1).stdout
    assert "works on 1 host: old" in two.opsee(*check, "--host", "OLD").stdout
    assert "There is: new, old" in two.opsee(*check, "--host", "west", expect=2).stderr
    assert hosts(two)["new"]["state"] == "draining"

    two.opsee("foreman host drain old")
    two.opsee("foreman host undrain new")
    two.opsee("foreman host undrain old")
    initiative, tasks = two.work_through(origin, plan("a", "b", "c"))

    assert {it["state"] for it in tasks.values()} == {"in_review"}
    assert two.query("SELECT count(*) FROM turns") == [(3,)]
    marked = hosts(two)["new"]
    assert (marked["state"], "tool" in marked["reason"]) == ("unfit", True)
    assert "opsee foreman check --host new" in marked["reason"]
    assert set(hosts_used(two, initiative)) >= {"old"}
    write_program(two.missing, "true")
    two.opsee(*check, "--host", "new")
    assert hosts(two)["new"]["state"] == "up"


def test_a_host_that_cannot_run_a_gate_does_not_make_the_base_red(two, origin):
    origin.gate("tool")
    two.opsee("foreman host drain old")
    two.opsee("foreman host undrain new")
    go = two.scratch / "go"
    two.opsee("foreman account remove agent")
    two.agent(f"touch {go}.asked; until [ -e {go} ]; do sleep 0.1; done; touch work")
    initiative = two.submit(origin, plan("a"))
    until(go.with_suffix(".asked").exists, "the turn")
    two.opsee("foreman host undrain old")
    go.touch()

    two.wait(initiative)

    assert two.query("SELECT count(*) FROM turns") == [(1,)]
    assert two.query("SELECT passed FROM base_gates") == [(None,)]
    assert "the base fails its checks" in hosts(two)["new"]["reason"]


def test_a_base_that_another_host_found_green_does_not_put_the_blame_on_a_change(two, origin):
    origin.gate("tool && test ! -e bad")
    two.opsee("foreman account remove agent")
    two.agent("rm bad || touch $FOREMAN_TASK_KEY work")
    two.work_through(origin, plan("bad"))
    assert two.query("SELECT passed FROM base_gates") == [(True,)]
    two.opsee("foreman host undrain new")

    initiative, _ = two.work_through(origin, plan("good"))

    assert [it["step"] for it in two.events(initiative, "spend")] == ["implement"]
    assert "the base fails its checks" in hosts(two)["new"]["reason"]


@pytest.mark.parametrize("base", ["untried", "known to pass"])
def test_a_trial_leaves_a_host_that_cannot_run_a_gate(two, origin, base):
    origin.gate("tool")
    two.work_through(origin, plan("a", "b"))
    initiative, _ = two.work_through(origin, plan("c", "d"))
    two.opsee("task drop 1")
    two.opsee("task drop 2")
    go = two.scratch / "go"
    write_program(two.missing, f"touch {go}.asked; until [ -e {go} ]; do sleep 0.1; done; exit 1")
    two.opsee("foreman host drain old")
    two.opsee("foreman host undrain new")
    if base == "known to pass":  # these very files passed in the first trial
        git(origin.checkout, "fetch")
        git(origin.checkout, "merge", "--squash", "origin/ops-1", "origin/ops-2")
    tip = origin.commit({"news": ""} if base == "untried" else {})
    two.query("UPDATE trials SET repeat_at = now() RETURNING run_id")
    until(go.with_suffix(".asked").exists, "the trial")
    two.opsee("foreman host undrain old")
    go.touch()

    tried = f"SELECT tried_tip FROM trials WHERE run_id = {initiative}"
    until(lambda: two.query(tried) == [(tip,)], "a trial on the new base")

    assert [it["ready"] for it in two.tasks(initiative).values()] == [True, True]
    assert two.query("SELECT count(*) FROM turns") == [(4,)]
    assert "the base fails its checks" in hosts(two)["new"]["reason"]


def test_a_trial_that_only_one_host_found_red_is_repeated_once_there_is_another(two, origin):
    def ready():
        return [it["ready"] for it in two.tasks(initiative).values()]

    origin.gate("tool")
    initiative, _ = two.work_through(origin, plan("a", "b"))
    two.opsee("foreman host drain old")
    two.opsee("foreman host undrain new")
    origin.commit({"news": ""})
    two.query("UPDATE trials SET repeat_at = now() RETURNING run_id")
    until(lambda: "is red" in (two.tasks(initiative)["a"]["reason"] or ""), "a red trial")

    two.opsee("foreman host undrain old")

    until(lambda: ready() == [True, True], "a trial on the other host")


def test_a_tasks_own_check_leaves_a_host_that_lacks_its_program(two, origin):
    two.opsee("foreman host undrain new")

    initiative, _ = two.work_through(origin, plan(("a", {"check": "`tool`"})))

    assert [it["step"] for it in two.events(initiative, "spend")] == ["implement"]
    assert "exited 127" in hosts(two)["new"]["reason"]


def test_a_program_that_no_host_has_is_the_changes_to_add(two, origin):
    two.opsee("foreman account remove agent")
    two.agent("if [ -e work ]; then echo true > new.sh; chmod +x new.sh; fi; touch work")
    two.opsee("foreman host undrain new")

    initiative, _ = two.work_through(origin, plan(("a", {"check": "`./new.sh`"})))

    assert [it["step"] for it in two.events(initiative, "spend")] == ["implement", "gate"]
    assert {it["state"] for it in hosts(two).values()} == {"up"}


def test_a_round_leaves_a_host_that_cannot_start_the_app(two, origin):
    commit_app(origin, start=f"tool && exec {PYTHON} server.py")
    two.opsee("foreman account remove agent")
    two.agent(agent_script())
    two.opsee("foreman host undrain new")

    initiative, _ = two.work_through(origin, plan("button", verification=JOURNEY))

    assert [it["passed"] for it in two.events(initiative, "verdict")] == [True]
    assert "tool" in hosts(two)["new"]["reason"]


@pytest.mark.parametrize("arrival", ["undrained", "started", "fit again", "found again"])
def test_a_base_that_only_one_host_found_red_is_tried_again_once_there_is_another(
    two, origin, arrival, monkeypatch
):
    def unfitness(directory, *_, **__):
        return "its disk is full." if away and "old" in directory.parts else None

    origin.gate("tool")
    old, away = two.hosts["old"], []
    if arrival == "fit again":
        monkeypatch.setattr(worker, "unfitness", unfitness)
        away.append("old")
        until(lambda: hosts(two)["old"]["state"] == "unfit", "the host to be unfit")
    elif arrival == "found again":
        monkeypatch.setattr(old._heartbeat, "_renew", lambda: True)
        del two.hosts["old"]
    else:
        two.opsee("foreman host drain old")
    two.opsee("foreman host undrain new")
    if arrival == "found again":
        two.query("UPDATE hosts SET alive_until = now() WHERE name = 'old' RETURNING id")
    initiative = two.submit(origin, plan("a"))
    until(lambda: two.query("SELECT task_id FROM base_waits"), "a wait for a green base")

    if arrival == "undrained":
        two.opsee("foreman host drain new")  # so that the next host finds only its failure
        two.opsee("foreman host undrain old")
    elif arrival == "started":
        two.host("third", slots=1, env={"PATH": f"{two.scratch / 'old-bin'}:{two.env['PATH']}"})
    elif arrival == "found again":
        two.query("UPDATE hosts SET alive_until = now() + '1h' WHERE name = 'old' RETURNING id")
        old._reported_at -= 3600
        two.hosts["old"] = old
    away.clear()

    until(lambda: two.tasks(initiative)["a"]["state"] == "in_review", "the other host to do it")
    assert two.query("SELECT count(*) FROM turns") == [(1,)]


@pytest.mark.parametrize("recipe", ["setup: 'false'", "gates: {test: 'false'}"])
def test_a_fault_that_every_host_meets_blocks_the_task_and_marks_none(two, origin, recipe):
    origin.commit({".opsee/config.yaml": f"foreman:\n  {recipe}\n"})
    two.opsee("foreman host undrain new")
    initiative = two.submit(origin, plan("a"))

    ended = "SELECT outcome FROM dispatches WHERE state = 'ended' ORDER BY id"
    until(lambda: len(two.query(ended)) >= 2, "both hosts to try it")

    assert two.query(ended)[0] == ("wrong_host",)
    assert two.query(ended)[1][0] == ("setup_failed" if "setup" in recipe else "red_base")
    assert {it["state"] for it in hosts(two).values()} == {"up"}
    assert two.tasks(initiative)["a"]["state"] != "in_review"
