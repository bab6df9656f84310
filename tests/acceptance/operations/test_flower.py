"""Real Flower, Redis and Celery, on one fleet."""

import json

import httpx
import pytest
from celery import Celery

from tasks.app import DISPATCH
from tests.support.fleet import Fleet, plan
from tests.support.origin import Origin
from tests.support.servers.receiver import free_port
from tests.support.waiting import until

PASSWORD = "made-up-password"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """One Task is done, as Account "agent". No host can run Account "idle"."""
    with Fleet(tmp_path_factory.mktemp("flower"), OPSEE_FLOWER_PASSWORD=PASSWORD) as fleet:
        fleet.flower = f"http://127.0.0.1:{(port := free_port())}"
        assert fleet.flower in fleet.opsee("foreman up --detach --flower", port).stdout
        fleet.agent()
        fleet.opsee("foreman account add --name idle --vendor claude --key-env UNSET --no-reviews")
        fleet.work_through(Origin(fleet.scratch / "origin"), plan("a"))
        yield fleet


@pytest.fixture
def broker(fleet):
    with Celery(broker=fleet.variables()["OPSEE_BROKER_URL"], set_as_current=False) as app:
        yield app


def read(fleet, path):
    return httpx.get(fleet.flower + path, auth=("opsee", PASSWORD)).raise_for_status().json()


def test_it_names_the_task_behind_a_dispatch_and_the_host_that_ran_it(fleet):
    def ended():
        return read(fleet, "/api/tasks?state=SUCCESS").values()

    ran = next(iter(until(ended, "Flower to see the Dispatch")))
    assert (ran["name"], ran["kwargs"]) == (DISPATCH, "{'task': 'OPS-1', 'step': 'implement'}")
    assert {task["name"] for task in read(fleet, "/api/tasks").values()} == {DISPATCH}
    host = read(fleet, "/api/workers?refresh=1")[ran["worker"]]
    assert "account.agent" in [queue["name"] for queue in host["active_queues"]]
    assert host["stats"]["broker"]["transport"] == "redis"
    assert (fleet.home / "secrets/redis").read_text() not in str(host)
    until(lambda: read(fleet, "/api/workers?status=1") == {ran["worker"]: True}, "a heartbeat")


def test_its_list_has_a_task_column_and_ends_a_dispatch_whose_host_died(fleet, broker):
    assert ">Task</th>" in httpx.get(f"{fleet.flower}/tasks", auth=("opsee", PASSWORD)).text
    with broker.events.default_dispatcher(hostname="host@dead") as events:
        events.send("task-received", uuid="cut-off", name=DISPATCH, args="(1,)")
        events.send("task-started", uuid="cut-off")
    until(lambda: "cut-off" in read(fleet, "/api/tasks?state=STARTED"), "Flower to see it start")
    fleet.query("UPDATE dispatches SET outcome = 'interrupted' WHERE id = 1 RETURNING id")
    until(lambda: "cut-off" in read(fleet, "/api/tasks?state=FAILURE"), "Flower to end it")


def test_it_shows_the_depth_of_every_account_queue_even_one_that_no_host_reads(fleet, broker):
    for _ in range(2):
        broker.send_task(DISPATCH, [999], queue="account.idle")
    depths = {
        it["name"]: it["messages"] for it in read(fleet, "/api/queues/length")["active_queues"]
    }
    assert (depths["account.idle"], depths["account.agent"]) == (2, 0)


def test_it_wants_its_password_and_changes_nothing(fleet):
    for path in ("/api/tasks", "/metrics", "/tasks/datatable"):
        assert httpx.get(fleet.flower + path).status_code == 401
    assert httpx.get(f"{fleet.flower}/", auth=("opsee", "wrong")).status_code == 401
    order = httpx.post(f"{fleet.flower}/api/task/send-task/{DISPATCH}", auth=("opsee", PASSWORD))
    assert order.status_code == 403


def test_it_will_not_leave_loopback_without_a_password(fleet):
    unset = {"OPSEE_FLOWER_PASSWORD": ""}
    refusal = fleet.opsee("foreman up --detach --flower 0.0.0.0:5555", env=unset, expect=2)
    assert "OPSEE_FLOWER_PASSWORD" in refusal.stderr


def test_every_log_line_is_json_and_a_dispatchs_carry_its_task_and_host(fleet):
    (log,) = fleet.home.glob("logs/host-*.log")
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    ended = next(line for line in lines if line["event"] == "dispatch.ended")
    assert (ended["task"], ended["dispatch"], f"host-{ended['host']}") == ("OPS-1", 1, log.stem)


def test_a_forged_message_starts_nothing_and_stops_nothing(fleet, broker):
    host, before = fleet.service("host").pid, fleet.query("SELECT count(*) FROM turns")
    (log,) = fleet.home.glob("logs/host-*.log")

    broker.control.shutdown()
    broker.send_task(DISPATCH, [1], queue="account.agent", serializer="pickle")
    broker.send_task("os.system", ["true"], queue="account.agent")
    for forged in (1, 999, "1; drop"):
        broker.send_task(DISPATCH, [forged], queue="account.agent")

    until(lambda: "1; drop" in log.read_text(), "the host to refuse the last")
    assert "Refusing to deserialize untrusted content of type pickle" in log.read_text()
    assert broker.control.ping(limit=1, timeout=30)
    assert (fleet.service("host").pid, fleet.query("SELECT count(*) FROM turns")) == (host, before)
