"""A host whose disk fills up, on a small file system in a mount namespace of its own."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.support.fleet import OPSEE, Fleet, plan
from tests.support.tools import require, write_program
from tests.support.waiting import until

UNSHARE = "unshare --mount" + (" --map-root-user" if os.geteuid() else "")


def test_a_full_disk_costs_each_task_a_wait_wherever_it_is(tmp_path, origin):
    disk, go = tmp_path / "disk", tmp_path / "go"
    disk.mkdir()
    mount = f"mount -t tmpfs -o size=48m disk {disk}"
    require(subprocess.run(f"{UNSHARE} {mount}", shell=True).returncode == 0, "A mount namespace")
    pause = f"mktemp {tmp_path}/at-XXXXXX; until test -e {go}; do sleep 0.1; done"
    write = "head -c 200000 /dev/zero"
    origin.gate(f"if test -e in-gate; then {pause}; fi; {write} > report")
    on_the_disk = f'{UNSHARE} sh -c \'{mount} && exec {OPSEE} "$@" 2>{disk}/log\' - "$@"'
    launcher = write_program(tmp_path / "opsee", f"exec {on_the_disk}")

    with Fleet(tmp_path) as fleet:
        fleet.opsee("foreman up --detach --no-worker")
        fleet.agent(
            f"""case $FOREMAN_TASK_KEY in
                turn*) {pause}; {write} > work;;
                handoff*) {write} > work; {pause};;
                gate*) touch in-gate; {write} > work;;
            esac""",
            "--cap=6",
        )
        joining = fleet.variables() | {"OPSEE_HOME": f"{disk}/home", "OPSEE_MIN_FREE_DISK_MB": "0"}
        fleet.program = launcher
        host = fleet.start("foreman worker --name small --all-accounts", env=joining)
        fleet.program = OPSEE
        keys = [f"{stage}{number}" for stage in ("turn", "handoff", "gate") for number in (1, 2)]
        initiative = fleet.submit(origin, plan(*keys))
        until(lambda: len(list(tmp_path.glob("at-*"))) == 6, "each Task to be at its stage")

        ballast = Path(f"/proc/{host.pid}/root{disk}/ballast")
        with suppress(OSError):
            ballast.write_bytes(bytes(64 << 20))
        go.touch()
        until(lambda: fleet.json("foreman status")["hosts"][0]["state"] == "unfit", "the host")
        ended = "SELECT FROM dispatches WHERE state = 'ended'"
        until(lambda: len(fleet.query(ended)) == 6, "each Task to meet the full disk")
        ballast.unlink()

        fleet.wait(initiative)
        assert {len(origin.show(f"ops-{n}", "work")) for n in range(1, 7)} == {200_000}
        assert {event["passed"] for event in fleet.events(initiative, "gate")} == {True}
        assert len(fleet.events(initiative, "spend")) == 8
        assert fleet.events(initiative, "breaker") == []


def test_status_says_when_the_disk_of_postgres_is_full(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = f"mount -t tmpfs -o size=2m disk {disk}"
    require(
        not os.geteuid() and not subprocess.run(f"{UNSHARE} {mount}", shell=True).returncode,
        "A mount namespace as root",
    )
    fleet = Fleet(tmp_path)
    fleet.program = write_program(
        tmp_path / "opsee", f'exec {UNSHARE} sh -c \'{mount} && exec {OPSEE} "$@"\' - "$@"'
    )
    with fleet:
        fleet.opsee("foreman up --detach --no-worker")
        fleet.program = OPSEE
        spills = disk / "spills"
        inside = Path(f"/proc/{fleet.service('api').pid}/root{spills}")
        inside.mkdir()
        inside.chmod(0o777)
        (fleet.home / "postgres/base/pgsql_tmp").symlink_to(spills)
        assert fleet.json("foreman status")["warnings"] == []
        with suppress(OSError):
            (inside / "ballast").write_bytes(bytes(4 << 20))
        for view in ("status", "review", "digest"):
            assert "Postgres's disk is full" in fleet.opsee(f"foreman {view}").stdout
