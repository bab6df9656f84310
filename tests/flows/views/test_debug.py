import json
import signal
import socket

from tests.flows.views.conftest import reporting
from tests.support.browser import unused_port
from tests.support.fleet import Fleet, plan
from tests.support.servers.webapp import commit_app
from tests.support.waiting import until


def test_a_turn_runs_here_without_secrets_and_records_nothing(workshop, tmp_path):
    workshop.env["GH_TOKEN"] = "made-up-token"
    workshop.agent(f'echo "$(cat) in $PWD [$GH_TOKEN]"; {reporting(outcome="done", summary="Hi")}')
    workshop.agent("exit 75", name="limited")
    ran = workshop.opsee("foreman debug turn --prompt Hello --account agent --cwd", tmp_path)
    said, report = ran.stdout.splitlines()
    assert (said.strip(), json.loads(report)["summary"]) == (f"Hello in {tmp_path} []", "Hi")
    failed = workshop.json("foreman debug turn --prompt Hello --account limited", expect=1)
    assert failed["failure"]["kind"] == "rate_limited"
    assert workshop.query("SELECT FROM turns") == []
    workshop.opsee("foreman debug turn --prompt Hello --account nobody", expect=2)


def test_ready_tasks_come_in_the_order_of_service(workshop, origin):
    workshop.submit(origin, plan("a", ("b", {"after": "a"}), ("c", {"priority": "high"})))
    assert [task["key"] for task in workshop.json("foreman debug ready 1")] == ["c", "a"]


def test_serve_keeps_the_app_up_until_it_is_interrupted(origin, tmp_path):
    fleet, port = Fleet(tmp_path), unused_port()
    fleet.cwd = origin.checkout
    assert 'no "start"' in fleet.opsee("foreman debug serve", port, expect=1).stderr
    commit_app(origin)
    with fleet:
        serving = fleet.start("foreman debug serve", port)
        until(lambda: f"ready: http://localhost:{port}/ answered" in serving.output.read_text())
        assert serving.output.read_text().startswith("starting: ")
        serving.send_signal(signal.SIGINT)
        assert serving.wait() == 0
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", port))
