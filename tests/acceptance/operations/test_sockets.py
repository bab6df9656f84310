"""What the fleet's sockets and ports give to someone who cannot read the home."""

import re
import signal
import stat
import subprocess
from datetime import timedelta

import httpx
import psutil
import psycopg
import pytest
import redis
from playwright.sync_api import expect

from foreman.guard.process import Guard
from foreman.home import Home
from foreman.local import servers
from foreman.settings import Settings
from tests.flows.db.stored import Stored, rows
from tests.support.browser import chromium, unused_port
from tests.support.fleet import Fleet
from tests.support.servers.postgres import answers
from tests.support.waiting import until


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("sockets"), OPSEE_SANDBOX="true") as fleet:
        ports = ("--dashboard", unused_port(), "--flower", unused_port())
        fleet.said = fleet.opsee("foreman up --detach --no-sandbox", *ports).stdout
        yield fleet


def links(said):
    return re.findall(r"http://\S+", said)


def without_password(home):
    return f"postgresql://opsee@/postgres?host={Home(home).sockets}"


def test_postgres_and_redis_demand_their_passwords(up):
    with pytest.raises(psycopg.OperationalError, match="no password supplied"):
        psycopg.connect(without_password(up.home))
    with pytest.raises(redis.AuthenticationError):
        redis.Redis(unix_socket_path=f"{Home(up.home).sockets}/redis.sock").ping()
    assert up.query("SHOW dynamic_shared_memory_type") == [("mmap",)]


def test_no_sandbox_outranks_the_setting_on_the_host(up):
    assert up.service("host").environ()["OPSEE_SANDBOX"] == "false"


def test_a_secret_is_only_in_private_files(up):
    secrets = [file.read_text() for file in (up.home / "secrets").iterdir()]
    assert len(secrets) >= 5
    for link in links(up.said):
        httpx.get(link)
    supervisor = psutil.Process(int((up.home / "run/supervisor.lock").read_text()))
    shown = str([it.cmdline() for it in (supervisor, *supervisor.children(recursive=True))])
    shown += up.opsee("foreman status --json").stdout
    shown += "".join(log.read_text() for log in up.home.glob("logs/*"))
    assert [secret for secret in secrets if secret in shown] == []
    for file in (*up.home.glob("secrets/*"), up.home / "run/fleet.json"):
        assert stat.S_IMODE(file.stat().st_mode) == 0o600, file


def test_each_link_signs_a_browser_in_to_its_own_port_alone(up):
    again = up.opsee("foreman up --detach --no-sandbox")
    assert "other options" not in again.stderr
    dashboard, flower = links(again.stdout)
    with chromium() as browser:
        page = browser.new_page()
        for link, other, path, words in (
            (dashboard, flower, "review", "Nothing is waiting for you."),
            (flower, dashboard, "broker", "Message broker"),
        ):
            address = link.partition("?")[0]
            assert page.goto(address + path).status == 401
            assert httpx.get(f"{address}metrics").status_code == 401
            page.goto(link)
            page.wait_for_url(address)
            assert page.goto(address + path).status == 200
            expect(page.locator("body")).to_contain_text(words)
            if link == dashboard:
                elsewhere = page.goto(other.partition("?")[0]).request.all_headers()
                assert not {"authorization", "cookie"} & elsewhere.keys()


def test_a_home_whose_postgres_trusted_anyone_keeps_its_data_and_demands_the_secret(fleet):
    home = Home.open(fleet.home)
    # As commit d69e5b0 made it: initdb's own rule for --auth=trust, and a role with no password.
    argv, url = servers.postgres_command(home, Settings()), without_password(fleet.home)
    (home.path / "postgres/pg_hba.conf").write_text("local all all trust\n")
    (home.secrets / "postgres").unlink()
    server = Guard(argv, stop_signal=signal.SIGQUIT, grace=30, stderr=subprocess.DEVNULL)
    try:
        until(lambda: answers(url), "Postgres")
        with psycopg.connect(url) as connection:
            connection.execute("ALTER ROLE opsee PASSWORD NULL")
        stored = rows(Stored("0010", fleet.scratch).load(url, timedelta(minutes=1)))
    finally:
        server.stop()  # as a crash would
        server.wait()

    assert len(fleet.json("initiative list")) == len(stored["initiatives"])

    assert fleet.query("SELECT count(*) FROM tasks WHERE kind <> 'trial'") == [
        (len(stored["tasks"]),)
    ]
    assert not answers(url)
