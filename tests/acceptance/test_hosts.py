"""Several hosts on one fleet. The agents, not the Foreman, do the counting."""

import signal
from collections import Counter
from itertools import accumulate

import pytest

from tests.support.fleet import DO_THE_WORK, plan
from tests.support.waiting import PID, is_alive, pid_in, until


def test_the_cap_holds_across_three_hosts_and_two_runs_and_each_task_runs_once(fleet, origin):
    tally, go = fleet.scratch / "tally", fleet.scratch / "go"
    tally.touch()
    fleet.opsee("foreman up --detach --no-worker")
    fleet.agent(
        f"""
        echo "+1 $FOREMAN_TASK_KEY $FOREMAN_HOST" >> {tally}
        until [ -e {go} ]; do sleep 0.02; done
        sleep 0.3; {DO_THE_WORK}
        echo "-1 $FOREMAN_TASK_KEY $FOREMAN_HOST" >> {tally}
        """,
        "--cap=3",
    )
    for name in ("north", "south", "east"):
        elsewhere = fleet.variables() | {"OPSEE_HOME": str(fleet.scratch / name)}
        fleet.host(name, "--account=agent", "--slots=2", env=elsewhere)
    keys = [[f"{run}{n}" for n in range(9)] for run in "xy"]
    runs = [fleet.submit(origin, plan(*run)) for run in keys]

    until(lambda: tally.read_text().count("+1") >= 3, "three turns at once")
    # Hosts have room for three more. Let the scheduler have another look before anything ends.
    ticked = fleet.json("foreman status")["last_tick_at"]
    status = until(lambda: (now := fleet.json("foreman status"))["last_tick_at"] != ticked and now)
    assert [(a["used"], a["cap"]) for a in status["accounts"]] == [(3, 3)]
    assert [worker["attempt"] for worker in status["workers"]] == [1, 1, 1]
    assert [host["state"] for host in status["hosts"]] == ["up"] * 3
    go.touch()
    for initiative in runs:
        fleet.wait(initiative)

    entries = [line.split() for line in tally.read_text().splitlines()]
    starts = [(key, host) for change, key, host in entries if change == "+1"]
    assert max(accumulate(int(change) for change, _, _ in entries)) == 3
    assert Counter(key for key, _ in starts) == Counter(keys[0] + keys[1])
    assert {host for _, host in starts} == {"north", "south", "east"}
    assert len([key for key, _ in starts[:10] if key in keys[1]]) >= 2, (
        "the later Run got its share"
    )
    assert len(origin.branches()) == 19


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_dead_hosts_turn_is_over_before_its_task_starts_elsewhere(fleet, origin, fault):
    # With no Checkpoint, "stale" could reach the branch only from the dead host.
    fleet.env |= {"OPSEE_LEASE_SECONDS": "6", "OPSEE_CHECKPOINT_SECONDS": "600"}
    pid = fleet.scratch / "pid"
    fleet.agent(
        f"""
        exec 9> {fleet.scratch}/lock; flock --nonblock 9 || touch overlapped
        if [ "$FOREMAN_HOST" = doomed ]; then touch stale; echo {PID} > {pid}; exec sleep 600; fi
        {DO_THE_WORK}
        """,
        "--cap=1",
    )
    doomed = fleet.host("doomed")
    initiative = fleet.submit(origin, plan("a"))
    pid_in(pid)
    fleet.host("spare")
    doomed.send_signal(fault)
    fleet.wait(initiative)

    assert origin.files("ops-1") == {"README.md", "a.txt"}
    hosts = {host["name"]: host["state"] for host in fleet.json("foreman status")["hosts"]}
    assert hosts == {"doomed": "lost", "spare": "up"}
    if fault == signal.SIGSTOP:
        record, branches = fleet.events(initiative), origin.branches()
        doomed.send_signal(signal.SIGCONT)
        until(lambda: "dispatch.lost" in doomed.output.read_text(), "the zombie to notice")
        assert (fleet.events(initiative), origin.branches()) == (record, branches)


def test_another_host_takes_over_at_the_gates_without_a_turn(fleet, origin):
    pid, turns = fleet.scratch / "pid", fleet.scratch / "turns"
    origin.gate(f"[ -e {pid} ] || {{ echo {PID} > {pid}; sleep 600; }}; test -e a.txt")
    fleet.agent(f"echo turn >> {turns}; {DO_THE_WORK}")
    first = fleet.host("first")
    initiative = fleet.submit(origin, plan("a"))
    gate = pid_in(pid)
    assert fleet.json("foreman status")["accounts"][0]["used"] == 0, "Gates hold no Slot"
    first.terminate()
    assert (first.wait(), is_alive(gate)) == (0, False)
    fleet.host("second")
    fleet.wait(initiative)
    assert turns.read_text() == "turn\n"
    assert [event["passed"] for event in fleet.events(initiative, "gate")] == [True]


def test_a_host_runs_only_what_it_lists_from_its_own_source(fleet, origin):
    fleet.agent("touch unlisted", name="unlisted")
    fleet.agent("touch central", name="listed")
    fleet.opsee("foreman worker --account nobody", expect=2)
    fleet.opsee("foreman worker", expect=2)
    fleet.host("picky", "--account", "listed=touch local")
    assert (
        "already running"
        in fleet.opsee("foreman worker --name picky --all-accounts", expect=3).stderr
    )
    fleet.work_through(origin, plan("a", "b", "c"))
    assert all(origin.files(f"ops-{n}") == {"README.md", "local"} for n in (1, 2, 3))
    fleet.opsee("foreman down")
    assert fleet.processes() == []
