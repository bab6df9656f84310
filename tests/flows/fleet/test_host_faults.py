"""A host whose own set-up is wrong."""

import os

import pytest

from foreman.model.fleet.host import Drained
from tests.flows.fleet.test_controls import hosts, hosts_used
from tests.support.fleet import plan
from tests.support.tools import write_program
from tests.support.waiting import until


def with_tool(workshop, name):
    """The variables of a host whose PATH has a directory of its own, and that directory."""
    (directory := workshop.scratch / f"{name}-bin").mkdir()
    return {"PATH": f"{directory}{os.pathsep}{workshop.env['PATH']}"}, directory / "tool"


@pytest.fixture
def two(workshop):
    """The roomier host, which is given work first, lacks `tool`."""
    workshop.agent()
    (new, workshop.missing), (old, tool) = (with_tool(workshop, it) for it in ("new", "old"))
    write_program(tool, "true")
    workshop.host("old", slots=1, env=old)
    workshop.host("new", env=new, drained=Drained.ALWAYS)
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


@pytest.mark.parametrize("arrival", ["undrained", "started"])
def test_a_base_that_only_one_host_found_red_is_tried_again_once_there_is_another(
    two, origin, arrival
):
    origin.gate("tool")
    two.opsee("foreman host undrain new")
    two.opsee("foreman host drain old")
    go = two.scratch / "go"
    two.opsee("foreman account remove agent")
    two.agent(f"until [ $FOREMAN_TASK_KEY = a -o -e {go} ]; do sleep 0.1; done; touch work")
    initiative = two.submit(origin, plan("a", "b"))
    until(lambda: two.query("SELECT task_id FROM base_waits"), "a wait for a green base")
    if arrival == "undrained":
        two.opsee("foreman host undrain old")
    else:
        two.host("third", slots=1, env={"PATH": f"{two.scratch / 'old-bin'}:{two.env['PATH']}"})
    go.touch()

    until(lambda: two.tasks(initiative)["b"]["state"] == "in_review", "the other host to do it")
    assert "the base fails its checks" in hosts(two)["new"]["reason"]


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
