"""Cancel, retry with an answer, and steer."""

import getpass

import pytest

from foreman.queue import controls
from tests.flows.steps.test_context import reporting
from tests.support.fleet import DO_THE_WORK, plan
from tests.support.waiting import is_alive, pid_in, until


def controls_of(fleet, initiative):
    return [(e["action"], e["who"]) for e in fleet.events(initiative, "control")]


def test_cancel_ends_the_whole_tree_before_it_returns_and_keeps_the_work(live, origin, tmp_path):
    stubborn = f"trap '' TERM; setsid sleep 600 & echo $! > {tmp_path}/pid; wait"
    live.agent(f"[ -e half ] && exit; touch half; {stubborn}")
    initiative = live.submit(origin, plan("a"))
    child = pid_in(tmp_path / "pid")
    task = live.json("foreman cancel OPS-1")
    assert (task["state"], is_alive(child)) == ("blocked", False)
    assert task["reason"].startswith("cancelled:")
    live.wait(initiative, expect=1)
    assert [event["outcome"] for event in live.events(initiative, "attempt")] == ["stopped"]
    assert list(origin.branches()) == ["trunk"]
    assert "nothing to cancel" in live.opsee("foreman cancel 1", expect=2).stderr

    live.opsee("foreman retry 1")
    live.wait(initiative)
    assert "half" in origin.files("ops-1")
    me = getpass.getuser()
    assert controls_of(live, initiative) == [("cancel", me), ("retry", me)]


def test_a_cancel_wins_over_a_turn_that_ends_before_its_host_has_heard(
    live, origin, tmp_path, monkeypatch
):
    monkeypatch.setattr("foreman.queue.stop_requests.among", lambda *_: {})
    live.agent(
        f"echo $$ > {tmp_path}/pid; until [ -e {tmp_path}/go ]; do sleep 0.02; done; touch a"
    )
    initiative = live.submit(origin, plan("a"))
    pid_in(tmp_path / "pid")
    live.do(controls.cancel, 1, "someone")
    (tmp_path / "go").touch()
    live.wait(initiative, expect=1)
    assert live.tasks(initiative)["a"]["reason"] == "cancelled: someone stopped it."
    assert list(origin.branches()) == ["trunk"]


def test_cancelling_a_run_stops_what_runs_and_what_waits(live, origin, tmp_path):
    slow = f"echo $$ > {tmp_path}/pid; exec sleep 600"
    live.agent(f"[ $FOREMAN_TASK_KEY = a ] || {{ {slow}; }}; {DO_THE_WORK}", "--cap=1")
    initiative = live.submit(origin, plan("a", "b", "c", ("d", {"after": "c"})))
    running = pid_in(tmp_path / "pid")
    until(lambda: live.tasks(initiative)["a"]["state"] == "in_review")
    assert "3 Tasks" in live.opsee("foreman cancel --initiative", initiative).stdout
    assert not is_alive(running)
    live.wait(initiative, expect=1)
    assert [t["state"] for t in live.tasks(initiative).values()] == ["in_review", *["blocked"] * 3]


def test_an_answer_reaches_the_worker_beside_its_question(live, origin, tmp_path):
    asks = reporting(outcome="blocked", summary="Unsure", blockers=["Which endpoint?"])
    live.agent(f"cat > {tmp_path}/prompt; grep -q 'Use v2' {tmp_path}/prompt || {asks}; touch a")
    initiative, _ = live.work_through(origin, plan("a"), expect=1)
    assert "empty" in live.opsee("foreman retry 1 -m", " ", expect=2).stderr
    live.opsee("foreman retry 1 -m", "Use v2")
    live.wait(initiative)
    assert "Which endpoint?" in (tmp_path / "prompt").read_text()


@pytest.mark.parametrize("flags", [[], ["--now"]], ids=["at the boundary", "now"])
def test_steering_reaches_the_agent_exactly_once(live, origin, tmp_path, flags):
    origin.gate("! test -e a.txt || grep -q gate a.txt")
    live.agent(
        f"""
        cat >> {tmp_path}/prompts; {DO_THE_WORK}; [ -e {tmp_path}/pid ] && exit
        echo $$ > {tmp_path}/pid; until [ -e {tmp_path}/go ]; do sleep 0.02; done
        """
    )
    initiative = live.submit(origin, plan("a"))
    pid_in(tmp_path / "pid")
    live.opsee("foreman steer 1 -m", "Mind the gap", *flags)
    if not flags:
        (tmp_path / "go").touch()
    live.wait(initiative)
    assert (tmp_path / "prompts").read_text().count("> Mind the gap") == 1
    assert origin.show("ops-1", "a.txt").split() == ["implement", "implement", "gate"]
    assert live.tasks(initiative)["a"]["attempts"] == 1


def test_steering_outlasts_a_turn_that_never_ran_and_reopens_a_task_in_review(
    live, origin, tmp_path
):
    live.agent(f"grep -q 'Mind the gap' && exit 75; {DO_THE_WORK}", name="first")
    initiative, _ = live.work_through(origin, plan("a"), "--account=first")
    assert "leaves review" in live.opsee("foreman steer 1 -m", "Mind the gap").stdout
    until(lambda: live.events(initiative, "account"), "the pause")
    live.agent("grep -c 'Mind the gap' > heard", name="second")
    live.wait(initiative)
    assert origin.show("ops-1", "heard") == "1"
    assert live.tasks(initiative)["a"]["state"] == "in_review"
