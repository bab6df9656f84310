"""Servers that go away under a whole fleet, and a host that is started again."""

import signal
from contextlib import contextmanager

import psutil
import redis

from tests.support.fleet import DO_THE_WORK, plan
from tests.support.waiting import PID, is_alive, pid_in, until

REDIS = ("redis", "valkey")


@contextmanager
def frozen(process):
    process.suspend()
    try:
        yield
    finally:
        process.resume()


def host_states(fleet):
    return {host["name"]: host["state"] for host in fleet.json("foreman host list")}


def first_turn_hangs(fleet):
    pid = fleet.scratch / "pid"
    fleet.agent(
        f"[ -e {pid} ] || {{ touch half; echo {PID} > {pid}; exec sleep 600; }}; {DO_THE_WORK}"
    )
    return pid


def test_a_long_postgres_outage_stops_turns_and_they_resume_where_they_were(fleet, origin):
    fleet.env["OPSEE_LEASE_SECONDS"] = "6"
    pid = first_turn_hangs(fleet)
    fleet.host("first", "--all-accounts", "--slots=1")
    initiative = fleet.submit(origin, plan("a"))
    turn = pid_in(pid)
    fleet.host("second")
    postgres = fleet.service("postgres")
    with frozen(psutil.Process(int((fleet.home / "run" / "supervisor.lock").read_text()))):
        postgres.send_signal(signal.SIGINT)
        until(lambda: not is_alive(turn), "the guard to stop the turn")
    fleet.wait(initiative)
    assert [event["host"] for event in fleet.events(initiative, "dispatch")] == ["first"] * 2
    assert fleet.query("SELECT max(crashes) FROM dispatches") == [(0,)]
    assert "half" in origin.files("ops-1")


def test_a_host_that_hears_nothing_from_redis_is_unfit_until_it_does(fleet, origin):
    fleet.agent()
    host = fleet.host("north")
    broker = fleet.variables()["OPSEE_BROKER_URL"].replace("redis+socket", "unix")
    with frozen(fleet.service(REDIS)):
        until(lambda: host_states(fleet) == {"north": "unfit"}, "the host to say so")
        initiative = fleet.submit(origin, plan("a"))
        assert "stopped reading its queues" in fleet.tasks(initiative)["a"]["reason"]
        until(lambda: not fleet.json("foreman status")["beat_alive"], "status to say so")
    with redis.from_url(broker) as client:
        client.flushall()
    fleet.wait(initiative)
    assert host_states(fleet) == {"north": "up"}
    fleet.opsee("foreman host remove north")
    assert (host.wait(), host_states(fleet)) == (0, {})


def test_a_host_that_is_started_again_does_not_wait_out_its_old_leases(fleet, origin):
    fleet.env["OPSEE_LEASE_SECONDS"] = "3600"
    pid = first_turn_hangs(fleet)
    killed = fleet.host("north")
    initiative = fleet.submit(origin, plan("a"))
    pid_in(pid)
    killed.kill()
    killed.wait()
    fleet.host("north")
    fleet.wait(initiative)
    assert "half" in origin.files("ops-1")
