import os
import plistlib
import shutil
import subprocess

import pytest

from foreman.errors import BadInput
from foreman.home import Home
from foreman.local import laptop_warning as laptops
from foreman.local.service_units import Launchd, Unit
from foreman.service_env import check_secrets, read_secrets
from tests.support.fleet import OPSEE, Fleet
from tests.support.tools import require, write_program

SECRETS = {
    "OPSEE_API_TOKEN": "made-up-1",
    "OPSEE_DATABASE_URL": "postgresql://opsee:made-up-2@127.0.0.1/opsee",
    "OPSEE_NOTIFY_URLS": "json://127.0.0.1/made-up-3",
    "OPSEE_WORK": "made-up-4",
}


@pytest.fixture
def machine(tmp_path):
    """Its systemctl only notes what it is asked."""
    machine = Fleet(tmp_path, home=tmp_path / '100% "my" home')
    machine.units, machine.asked = tmp_path / "user/.config/systemd/user", tmp_path / "asked"
    write_program(tmp_path / "bin/systemctl", f'echo "$@" >> {machine.asked}')
    return machine


def test_systemd_accepts_both_units_and_neither_holds_a_secret(machine):
    require(shutil.which("systemd-analyze"), "systemd")
    env = SECRETS | {"OPSEE_SLOTS": "3"}
    said = machine.opsee("foreman service install --no-worker --dashboard 8080", env=env)
    machine.opsee("foreman service install --worker --account", "own=run '$5' 50%", env=env)

    plane, host = (machine.units / f"opsee-foreman{role}.service" for role in ("", "-worker"))
    verify = ["systemd-analyze", "verify", "--man=no", plane, host]
    verified = subprocess.run(verify, capture_output=True, text=True)
    assert (verified.returncode, "opsee" in verified.stderr) == (0, False), verified.stderr
    assert f"ExecStart={OPSEE} foreman up --no-worker --dashboard 8080\n" in plane.read_text()
    assert """ worker --account "own=run '$$5' 50%%"\n""" in host.read_text()
    for unit in (plane, host):
        assert "Environment=OPSEE_SLOTS=3\n" in unit.read_text()
        assert "made-up" not in unit.read_text()
        assert unit.stat().st_mode & 0o077 == 0
    assert "OPSEE_API_TOKEN, OPSEE_DATABASE_URL, OPSEE_NOTIFY_URLS" in said.stderr
    assert not machine.asked.exists()


def test_it_starts_reports_and_removes_only_its_own_homes_service(machine, tmp_path):
    other = {"OPSEE_HOME": str(tmp_path / "other")}
    machine.opsee("foreman service install --start")
    machine.opsee("foreman service install", env=other)
    mine = machine.units / "opsee-foreman.service"
    assert machine.json("foreman service status --check", expect=1) == {
        "installed": [str(mine)],
        "control_plane": False,
        "hosts": [],
    }

    machine.opsee("foreman service uninstall --stop")

    assert machine.asked.read_text().splitlines() == [
        "--user daemon-reload",
        *(f"--user {verb} {mine.name}" for verb in ("enable", "restart", "stop")),
    ]
    assert [unit != mine for unit in machine.units.iterdir()] == [True]


@pytest.mark.parametrize(
    "options",
    [
        *("--detach", "--worker", "--slotz 3", "--flower http", "--api 0"),
        "--worker --all-accounts --join opsee://cut/short",
        "--worker --all-accounts --label a/b",
    ],
)
def test_options_that_could_never_work_are_refused_now(machine, options):
    machine.opsee(f"foreman service install {options}", expect=2)
    assert not machine.units.exists()


def test_the_secrets_are_read_as_systemd_reads_them():
    assert read_secrets("# keys\r\n\r\nA='x y'\r\nB=c=d\r\n") == {"A": "x y", "B": "c=d"}
    assert read_secrets("A=x #1\nB='x\\ny'\nC=${A}") == {"A": "x #1", "B": r"x\ny", "C": "${A}"}
    for unread in ("export A=made-up", "\ufeffA=made-up"):
        with pytest.raises(BadInput, match="line 1 must be NAME=value"):
            check_secrets(unread, "service.env")


@pytest.mark.parametrize("line", [r"A=pa\ss", r'A="pa\$s"', "A='open", 'A="a"b"'])
def test_a_value_that_systemd_would_change_is_refused(line):
    check_secrets("A='pa\\ss'\nB=it's\nC=\"pa$word\"", "service.env")
    with pytest.raises(BadInput, match="line 1 has a backslash or a quote"):
        check_secrets(line, "service.env")


def test_a_launch_agent_is_loaded_once_the_old_one_has_gone(tmp_path, monkeypatch):
    asked = tmp_path / "asked"
    busy = f"echo $1 >> {asked}; [ $1 = bootout ] || [ $(wc -l < {asked}) -gt 3 ] || exit 5"
    write_program(tmp_path / "launchctl", busy)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.defpath}")
    launchd = Launchd(Home(tmp_path), tmp_path)
    for step in launchd.starting(launchd.file_for("")):
        step.run()
    assert asked.read_text().split() == ["bootout", *["bootstrap"] * 3]


def test_a_command_uses_the_database_that_the_service_does(tmp_path, monkeypatch):
    monkeypatch.delenv("OPSEE_DATABASE_URL", raising=False)
    (tmp_path / "service.env").write_text(f"OPSEE_DATABASE_URL={SECRETS['OPSEE_DATABASE_URL']}\n")
    assert Home(tmp_path).settings().database_url == SECRETS["OPSEE_DATABASE_URL"]


def test_it_is_not_started_without_the_database_that_this_shell_uses(machine):
    refusal = machine.opsee("foreman service install --start", env=SECRETS, expect=1)
    assert "service.env" in refusal.stderr
    assert not machine.asked.exists()


def test_a_launch_agent_loads_the_secrets_and_replaces_the_loaded_one(tmp_path):
    (secrets := tmp_path / "service.env").write_text("WORK_KEY=pa$word `id` #1\n")
    launchd = Launchd(Home(tmp_path), tmp_path)
    file = launchd.file_for("")
    launchd.write(file, Unit(launchd.mark, ["printenv", "WORK_KEY"], "/", {}, str(secrets), "log"))

    agent = plistlib.loads(file.read_bytes())

    assert (agent["Label"], agent["KeepAlive"]) == ("io.opsee.foreman", {"SuccessfulExit": False})
    assert subprocess.check_output(agent["ProgramArguments"]) == b"pa$word `id` #1\n"
    assert list(map(str, launchd.starting(file))) == [
        f"launchctl bootout gui/{os.getuid()}/io.opsee.foreman",
        f"launchctl bootstrap gui/{os.getuid()} {file}",
    ]


@pytest.mark.parametrize(
    ("supply", "warned"),
    [
        ({"type": "Battery"}, True),
        ({"type": "Battery", "scope": "Device"}, False),
        ({"type": "Mains"}, False),
        ({}, False),
    ],
)
def test_only_a_machine_with_its_own_battery_is_warned(tmp_path, monkeypatch, supply, warned):
    monkeypatch.setattr(laptops, "POWER_SUPPLIES", tmp_path)
    (tmp_path / "one").mkdir()
    for name, value in supply.items():
        (tmp_path / "one" / name).write_text(f"{value}\n")
    assert ("systemd-inhibit" in (laptops.laptop_warning() or "")) == warned
