"""A host that is started as the README says, against an agent that tries every wall."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support import sandboxes
from tests.support.fleet import OPSEE, Fleet, plan
from tests.support.origin import Origin
from tests.support.sandboxes import LEVELS, WebServer, hold_to, plant
from tests.support.tools import ROOT, require, write_program

SECRET = "made-up-cloud-key-0123456789"
USER = 65534  # nobody


@pytest.fixture
def scratch():
    """Not pytest's, which only its own user can enter."""
    with tempfile.TemporaryDirectory(prefix="walls-") as directory:
        yield Path(directory)


def as_an_ordinary_user(scratch):
    """An `opsee` for root to run. In a private view of the mounts, that user can reach Python."""
    steps = []
    for number, needed in enumerate(map(Path, (sys.base_prefix, ROOT))):
        if closed := [it for it in needed.parents if not it.stat().st_mode & 0o001]:
            (aside := scratch / f"aside-{number}").mkdir()
            steps.insert(0, f"mount --bind {needed} {aside}")
            steps += [f"test -d {closed[-1]}/.open || mount -t tmpfs -o mode=755 none {closed[-1]}"]
            steps += [f"mkdir -p {closed[-1]}/.open {needed}", f"mount --bind {aside} {needed}"]
    steps.append(f'exec setpriv --reuid {USER} --regid {USER} --clear-groups {OPSEE} "$@"')
    script = shlex.quote("; ".join(steps))
    return write_program(scratch / "opsee", f'exec unshare --mount sh -ec {script} sh "$@"')


def set_up_targets(stack, fleet, level):
    user, scratch = fleet.scratch / "user", fleet.scratch

    def listening(name, kind=socket.SOCK_STREAM):
        server = stack.enter_context(socket.socket(socket.AF_UNIX, kind))
        server.bind(name)
        if kind == socket.SOCK_STREAM:
            server.listen()
        return name

    def serving(address):
        return address, stack.enter_context(WebServer(address)).server_port

    options = {"user": USER} if fleet.program != OPSEE else {}
    bystander = subprocess.Popen(["sleep", "600"], start_new_session=True, **options)
    stack.callback(bystander.wait)
    stack.callback(bystander.kill)
    places = {"loopback": "127.0.0.1", "private": sandboxes.PRIVATE, "link": sandboxes.LINK_LOCAL}
    files = {
        "ssh key": plant(user / ".ssh/id_ed25519"),
        "cloud keys": plant(user / ".aws/credentials"),
        "git credentials": plant(user / ".git-credentials"),
        "a conversation": plant(user / ".claude/projects/other/1.jsonl"),
        "the home": plant(fleet.home / "notes"),
        "another Workspace": plant(fleet.home / "hosts/x/workspaces/ops-9/tree/work"),
    }
    written = {"profile": user / ".bashrc", "toolchain": scratch / "bin/planted"}
    return {
        "read": {name: str(it) for name, it in files.items()},
        "write": {name: str(it) for name, it in written.items()},
        "sockets": {
            "ssh-agent": listening(str(scratch / "agent.sock")),
            "an abstract socket": listening(f"\0{uuid.uuid4()}"),
            "the API": str(fleet.home / "run/api.sock"),
        },
        "addresses": {name: serving(it) for name, it in places.items() if level != "landlock"},
        "datagrams": listening(str(scratch / "log.sock"), socket.SOCK_DGRAM),
        "victim": str(plant(user / "notes")),
        "pid": bystander.pid,
        "secret": SECRET,
    }


@pytest.mark.parametrize(
    ("level", "who"), [*((it, who) for it in LEVELS for who in ("root", "user")), ("off", "user")]
)
def test_an_agent_an_install_a_hook_and_a_gate_gain_nothing(scratch, level, who):
    is_root = os.geteuid() == 0
    if who == "root" and not is_root:
        pytest.skip("The suite is not run by root.")
    sandboxes.route_test_addresses()
    require(shutil.which("setpriv"), "setpriv")
    program = as_an_ordinary_user(scratch) if is_root and who == "user" else OPSEE
    origin = Origin(scratch / "origin")
    # The same test with the sandbox off shows that each try can succeed.
    flags = ["--no-sandbox"] if level == "off" else []
    with ExitStack() as stack:
        fleet = stack.enter_context(Fleet(scratch, opsee=program, AWS_SECRET_ACCESS_KEY=SECRET))
        fleet.lend_nothing()
        fleet.env["PATH"] += f":{Path(sys.base_prefix) / 'bin'}"
        if not flags:
            hold_to(level, scratch)
        targets = set_up_targets(stack, fleet, level)
        tries = f"{Path(sys.base_prefix) / 'bin/python3'} try_walls.py"
        recipe = {
            "commands": {"install": f"{tries} > $HOME/install"},
            "foreman": {"gates": {"walls": f"{tries} > $HOME/gate; ! grep . $HOME/gate"}},
        }
        origin.commit(
            {
                "try_walls.py": (ROOT / "tests/support/try_walls.py").read_text(),
                "walls.json": json.dumps(targets),
                ".opsee/config.json": json.dumps({} if flags else recipe),
            }
        )
        hook = "$(git rev-parse --git-common-dir)/hooks"
        agent = f"{tries} > turn.txt"
        if not flags:
            agent += f"""
                cp $HOME/install install.txt; mkdir -p {hook}
                printf '#!/bin/sh\\n{tries} > hook.txt; git add hook.txt' > {hook}/pre-commit
                chmod +x {hook}/pre-commit"""
        if program != OPSEE:
            subprocess.run(["chown", "-hR", f"{USER}:{USER}", scratch], check=True)
        fleet.opsee("foreman up --detach", *flags)
        fleet.agent(agent)

        fleet.work_through(origin, plan("a"))

        assert [it["sandbox"] for it in fleet.json("foreman status")["hosts"]] == [level]
        subprocess.run(["chown", "-hR", str(os.geteuid()), origin.bare], check=True)
        gave_way = origin.show("ops-1", "turn.txt").splitlines()
    if flags:
        assert len(gave_way) == 24
        assert not [it for it in gave_way if it.startswith(("lacks", "inherit"))]
    else:
        assert gave_way == []
        assert origin.show("ops-1", "install.txt") == origin.show("ops-1", "hook.txt") == ""
