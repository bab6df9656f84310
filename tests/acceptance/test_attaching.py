"""`attach` and `release`, with the real `claude` on a real terminal."""

import os
import pty
import socket
import subprocess
import sys
import termios
import tty

import pytest

from cli.foreman import attach
from foreman.api.generated import tasks_pb2 as pb
from foreman.guard.lease import Lease
from foreman.guard.program import now
from foreman.guard.terminal import receive
from tests.support.fleet import plan
from tests.support.servers.model_server import ModelServer
from tests.support.terminal import Terminal
from tests.support.tools import link_vendor, write_program
from tests.support.waiting import until

KEY = "made-up-key-0123456789abcdefghij"


@pytest.fixture
def model(fleet):
    link_vendor(fleet.scratch, "claude")
    fleet.env["WORK_KEY"] = KEY
    with ModelServer() as model:
        settings = [f"--env={name}={value}" for name, value in model.settings_for("claude").items()]
        fleet.opsee("foreman up --detach")
        fleet.opsee(
            "foreman account add --key-env WORK_KEY --vendor claude --cap 1",
            "--no-reviews",
            *settings,
        )
        yield model


def test_an_attached_task_holds_a_slot_while_its_terminal_is_open_and_resumes_on_release(
    fleet, origin, model
):
    model.script += [{"shell": "echo marzipan > a.txt"}, {"hang": True}]
    initiative = fleet.submit(origin, plan("a"))
    until(lambda: len(model.requests) == 2, "the turn to be under way")

    def used():
        return fleet.json("foreman status")["accounts"][0]["used"]

    with Terminal([fleet.program, "foreman", "attach", "1"], fleet.env) as terminal:
        until(lambda: terminal.shows("marzipan"), "the session")
        terminal.type_until("nougat ", "nougat")
        assert used() == 1
        assert "another terminal" in fleet.opsee("foreman attach 1", expect=2).stderr
    until(lambda: used() == 0, "the Slot to be given back")
    assert "attached" in fleet.wait(initiative, expect=1)
    assert fleet.tasks(initiative)["a"]["state"] == "running"
    assert "opsee foreman release OPS-1" in fleet.opsee("foreman status").stdout
    [review] = fleet.json("foreman review")["initiatives"]
    assert [it["task"] for it in review["blocked"]] == ["OPS-1"]
    assert (
        "once you run: opsee foreman release" in fleet.opsee("foreman steer 1 --now -m Hm").stdout
    )

    model.script[:] = [{"report": {"outcome": "done", "summary": "Finished"}}]
    fleet.opsee("foreman release 1")
    fleet.wait(initiative)
    assert origin.show("ops-1", "a.txt") == "marzipan"
    assert all(said in model.requests[-1] for said in ("echo marzipan", "has handed it back"))
    assert fleet.tasks(initiative)["a"]["attempts"] == 1
    assert [event["action"] for event in fleet.events(initiative, "control")] == [
        "attach",
        "steer",
        "release",
    ]
    assert "not attached" in fleet.opsee("foreman release 1", expect=2).stderr


def test_a_host_on_another_machine_is_reached_through_ssh(tmp_path, monkeypatch):
    write_program(tmp_path / "ssh", f'printf "%s\\n" "$@" > {tmp_path}/arguments')
    monkeypatch.setenv("PATH", str(tmp_path))
    seat = pb.Terminal(socket="/far away/socket", ssh_address="-oProxyCommand=x", python="/opt/py")
    assert attach.through_ssh(seat, None) == 0
    assert (tmp_path / "arguments").read_text().splitlines() == [
        *("-t", "--", "-oProxyCommand=x"),
        "/opt/py -P -m foreman.guard.terminal '/far away/socket'",
    ]


def test_a_terminal_is_usable_again_after_its_session_was_killed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ours, theirs = pty.openpty()
    before = termios.tcgetattr(theirs)
    with socket.create_server("seat", family=socket.AF_UNIX) as listener:
        visit = [sys.executable, "-m", "foreman.guard.terminal", "seat"]
        process = subprocess.Popen(visit, stdin=theirs, stdout=theirs, stderr=theirs)
        client = receive(listener, Lease(now() + 60), 60)
    tty.setraw(client.streams[0])
    client.dismiss(1, "It was cancelled.", began=True)
    assert process.wait() == 1
    assert termios.tcgetattr(theirs) == before
    assert b"\x1b[?25h" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
