"""Invites, and what a host can do with the credential that it gets for one."""

import re
import socket
import ssl
import subprocess
from contextlib import ExitStack, closing
from dataclasses import replace
from urllib.parse import urlsplit
from uuid import uuid4

import psycopg
import pytest
import redis
from cryptography import x509
from structlog.testing import capture_logs

from foreman.api.client import Client
from foreman.api.generated import fleet_pb2
from foreman.api.generated.fleet_pb2_grpc import ForemanStub
from foreman.api.pinning import find_fleet
from foreman.db import host_roles
from foreman.db.database import Database
from foreman.db.tables import metadata
from foreman.errors import BadInput, ForemanError, NotAllowed, Unavailable
from foreman.fleet import credentials
from foreman.gateway import tls
from foreman.guard.lease import Lease, LeaseTerms
from foreman.home import Home
from foreman.local import membership
from foreman.local.servers import addresses, redis_command
from foreman.model.fleet.host import Incarnation
from foreman.model.fleet.invite import FLEET_NAME, REVOKED, Invite
from foreman.settings import Settings
from foreman.worker.heartbeat import Heartbeat
from tasks.app import ask_for_tick, make_app
from tasks.gateway import _Connection
from tests.support.fleet import Fleet
from tests.support.served import Served
from tests.support.servers.pgbouncer import pgbouncer
from tests.support.servers.receiver import free_port
from tests.support.waiting import until
from tests.support.workshop import Workshop


@pytest.fixture(scope="module")
def broker_url(tmp_path_factory):
    home = Home.open(tmp_path_factory.mktemp("redis"))
    with subprocess.Popen(redis_command(home, Settings()), stdout=subprocess.DEVNULL) as server:
        until((home.sockets / "redis.sock").exists, "Redis")
        yield addresses(home, Settings()).broker_url + "?virtual_host=3"
        server.kill()


@pytest.fixture
def served(workshop, broker_url, request):
    workshop.env["OPSEE_BROKER_URL"] = broker_url
    served = Served(workshop, certificate=getattr(request, "param", False))
    yield served.start()
    served.stop()


@pytest.fixture
def north(tmp_path):
    return Home.open(tmp_path / "north")


def invite(served, name="north"):
    return served.workshop.json("foreman host invite", name)["invite"]


def join(served, home):
    return membership.join(home, invite(served), None)


def to_postgres(joined, home):
    return psycopg.connect(joined.addresses(home).database_url, autocommit=True)


def to_redis(joined, home, **options):
    host, port = joined.address.split(":")
    trust = {"ssl_ca_certs": str(home.hosts / "north/fleet.pem"), "ssl_server_name": FLEET_NAME}
    options = {"host": host, "port": port, "password": joined.secret, **trust, **options}
    return redis.Redis.from_pool(redis.ConnectionPool(_Connection, **options))


def files_in(home):
    return [it for it in home.path.rglob("*") if it.is_file() or it.parent == home.hosts]


@pytest.mark.parametrize("served", [False, True], indirect=True, ids=["its own", "configured"])
def test_a_host_reaches_both_servers_whatever_the_certificate(served, north, broker_url):
    line = invite(served)
    joined = membership.join(north, f" '{line[:50]}\r\n{line[50:].upper()}'\n", None)
    urls = joined.addresses(north)

    with closing(Database(urls.database_url)) as database, database.transaction() as connection:
        large = "x" * 5_000_000
        assert connection.exec_driver_sql("SELECT %s", (large,)).scalar() == large
    with make_app(urls.broker_url) as app:
        ask_for_tick(app)
    with make_app(broker_url).connection_for_read() as fleets:
        assert fleets.default_channel.client.rpop("control")
    assert membership.find(north, None) == membership.join(north, line, "North") == joined
    assert {it.stat().st_mode & 0o077 for it in north.hosts.glob("*/*")} == {0}
    stored = str(served.workshop.query("SELECT * FROM host_credentials")) + served.workshop._logs()
    assert (joined.secret in stored, Invite.parse(line).secret in stored) == (False, False)
    assert "revoke north" in served.workshop.opsee("foreman host list").stderr


def test_a_bad_invite_is_refused_by_name_and_leaves_nothing(served, north, tmp_path, monkeypatch):
    def refused(kind, said, written, name=None):
        with pytest.raises(kind, match=said):
            membership.join(north, written, name)
        assert files_in(north) == []

    replaced, expired, line = invite(served), invite(served, "south"), invite(served)
    good = Invite.parse(line)
    aged = "UPDATE host_credentials SET expires_at = now() WHERE name = 'south' RETURNING id"
    served.workshop.query(aged)
    closed = [replace(good.addresses[0], port=free_port())]
    refused(BadInput, "not an invite, or not all of one", line[:-1])
    refused(NotAllowed, "does not know that invite", replace(good, secret="0" * 32).text)
    refused(NotAllowed, "expired at", expired)
    refused(NotAllowed, "revoked or replaced", replaced)
    refused(NotAllowed, "not have that fingerprint", replace(good, fingerprint="0" * 64).text)
    refused(Unavailable, "does not answer", replace(good, addresses=closed).text)
    refused(BadInput, 'is for the host "north"', line, "west")
    with monkeypatch.context() as older:
        older.setattr(membership, "REVISION", "0010")
        refused(ForemanError, r"\(schema 0010\), which is too old", line)

    elsewhere = Home.open(tmp_path / "first")
    membership.join(elsewhere, replace(good, addresses=[*closed, *good.addresses]).text, None)
    refused(NotAllowed, "has been used", line)
    assert "joined already" in served.workshop.opsee("foreman host invite North", expect=2).stderr


def test_a_host_has_no_right_but_a_hosts(served, north):
    served.workshop.agent()
    joined = join(served, north)
    with to_postgres(joined, north) as host:
        for statement in (
            "SELECT digest FROM api_tokens",
            "INSERT INTO api_tokens (name, role, created_by, digest) VALUES ('a', 'admin', '', '')",
            "SELECT digest FROM host_credentials",
            "UPDATE host_credentials SET revoked_at = NULL",
            "INSERT INTO accounts (name) VALUES ('mine')",
            *(f"UPDATE accounts SET {it} = {it}" for it in ("source", "command", "env", "cap")),
            "DELETE FROM accounts",
            "DELETE FROM remote_commands",
            "DELETE FROM secret_variables",
            "UPDATE forges SET url = ''",
            "UPDATE mirrors SET id = id",
            "DELETE FROM events",
            "DELETE FROM tasks",
            "TRUNCATE dispatches",
            "CREATE TABLE mine ()",
            "CREATE SCHEMA mine",
            "ALTER TABLE dispatches DISABLE TRIGGER slot_within_cap",
            "DROP INDEX one_holder_per_slot",
            "UPDATE alembic_version SET version_num = '9999'",
            "CREATE ROLE mine",
            "SET ROLE opsee",
            "SELECT rolpassword FROM pg_authid",
            "SELECT pg_read_file('PG_VERSION')",
        ):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                host.execute(statement)
        assert host.execute("SELECT name FROM accounts").fetchall() == [("agent",)]
    url = joined.addresses(north).database_url
    with psycopg.connect(url, user="opsee", dbname="template1") as host:
        who = host.execute("SELECT current_user::text, current_database()::text").fetchone()
        assert (who[0].startswith("opsee_host_"), who[1].startswith("test_")) == (True, True)
    owners = served.workshop.url.split(":")[2].split("@")[0]
    with pytest.raises(psycopg.OperationalError, match=REVOKED):
        psycopg.connect(url, user="opsee", password=owners)
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(url, sslmode="disable")

    for protocol in (2, 3):
        with to_redis(joined, north, protocol=protocol) as broker:
            for command in ("FLUSHALL", "CONFIG GET *", "KEYS *", "LPUSH other x", "EVAL x 0"):
                with pytest.raises(redis.ResponseError, match="NOT-FOR-A-HOST"):
                    broker.execute_command(*command.split())
            with pytest.raises(redis.ResponseError, match="NOT-FOR-A-HOST"):
                broker.publish("/3.celery.pidbox", "shutdown")
            assert broker.llen("account.agent") == 0

    line = Invite.parse(invite(served, "south"))
    for secret in (joined.secret, line.secret):
        remote = replace(find_fleet(line.addresses, line.fingerprint), token=secret)
        with closing(Client(remote)) as api, pytest.raises(NotAllowed):
            api.call(api.stub(ForemanStub).GetStatus, fleet_pb2.Nothing())


def test_every_table_is_a_hosts_to_see_or_is_kept_from_it_on_purpose():
    hidden = {"api_tokens", "host_credentials", "idle_spans"}
    assert {*metadata.tables, "alembic_version"} - hidden == set(host_roles.RIGHTS)


def test_revoking_cuts_what_is_open_though_the_host_holds_locks(served, north):
    fleet, joined = served.workshop, join(served, north)
    with to_postgres(joined, north) as host, to_redis(joined, north, retry=None) as broker:
        waiting = broker.connection_pool.get_connection()
        waiting.send_command("BRPOP", "account.idle", 0)
        [[role]] = host.execute("SELECT current_user")
        host.execute("BEGIN; LOCK hosts; ALTER ROLE CURRENT_USER PASSWORD 'mine'")

        fleet.opsee("foreman host revoke NORTH")

        with pytest.raises(psycopg.OperationalError):
            host.execute("SELECT 1")
        with pytest.raises(redis.ConnectionError):
            waiting.read_response()
        with pytest.raises(redis.AuthenticationError, match=REVOKED):
            broker.ping()
    with pytest.raises(psycopg.OperationalError, match=REVOKED):
        to_postgres(joined, north)
    assert not fleet.do(host_roles.exists, role)
    assert "No host named" in fleet.opsee("foreman host revoke north", expect=2).stderr

    # As a restore of an older backup would leave it.
    fleet.query(f"UPDATE host_credentials SET revoked_at = NULL, role = '{role}' RETURNING id")
    assert fleet.do(credentials.holder_of, joined.secret) is None
    fleet.do(credentials.bring_up_to_date)
    with to_postgres(join(served, north), north) as host:
        assert host.execute("SELECT count(*) FROM hosts").fetchone() == (0,)


def test_a_server_that_is_down_is_logged_once_and_not_named_to_the_host(served, north, monkeypatch):
    joined = join(served, north)
    with capture_logs() as logged:
        for _ in range(2):
            with monkeypatch.context() as outage:
                outage.setattr(served.gateway, "_broker_url", f"redis://127.0.0.1:{free_port()}")
                for _ in range(3):
                    with (
                        to_redis(joined, north, retry=None) as broker,
                        pytest.raises(redis.RedisError, match=r"^the control plane .*\.log$"),
                    ):
                        broker.ping()
            with to_redis(joined, north) as broker:
                assert broker.ping()
    assert [it["event"] for it in logged].count("gateway.unavailable") == 2


def test_a_host_joins_and_is_revoked_through_pgbouncer(
    postgres, broker_url, north, tmp_path, monkeypatch
):
    with (
        pgbouncer(postgres.create("migrated"), tmp_path) as url,
        Workshop(tmp_path, url, monkeypatch) as fleet,
        ExitStack() as ends,
    ):
        fleet.env["OPSEE_BROKER_URL"] = broker_url
        ends.callback((served := Served(fleet, certificate=False).start()).stop)
        with to_postgres(join(served, north), north) as host:
            [[role]] = host.execute("SELECT current_user")
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                host.execute("SELECT digest FROM api_tokens")
            fleet.opsee("foreman host revoke north")
            with pytest.raises(psycopg.OperationalError):
                host.execute("SELECT 1")
        assert not fleet.do(host_roles.exists, role)


def test_a_revoked_host_gives_up_its_leases_at_once(served, north):
    url, leases = join(served, north).addresses(north).database_url, {1: Lease(float("inf"))}
    served.workshop.opsee("foreman host revoke north")
    heartbeat = Heartbeat(url, Incarnation(uuid4(), 1), LeaseTerms(600), leases)
    heartbeat.start()
    heartbeat.join(60)
    assert (heartbeat.is_refused, leases[1].held) == (True, False)


def test_a_login_pins_the_fleet_whose_certificate_is_then_renewed(served, monkeypatch):
    def expiry():
        trust = ssl.create_default_context(cadata=fleet.authority)
        with (
            socket.create_connection(("127.0.0.1", line.addresses[0].port)) as plain,
            trust.wrap_socket(plain, server_hostname="localhost") as secure,
        ):
            return x509.load_der_x509_certificate(secure.getpeercert(True)).not_valid_after_utc

    line, laptop = Invite.parse(invite(served)), served.laptop()
    fleet, token = find_fleet(line.addresses, line.fingerprint), served.token("ana", "viewer")
    login = f"login {served.address}"
    assert "--fingerprint" in laptop.opsee(login, stdin=token, expect=1).stderr
    wrong = laptop.opsee(f"{login} --fingerprint {'0' * 64}", stdin=token, expect=1)
    assert "nothing was sent" in wrong.stderr
    assert not (laptop.home / "credentials.json").exists()
    laptop.opsee(f"{login} --fingerprint {line.fingerprint}", stdin=token)

    before = expiry()
    monkeypatch.setattr(tls, "_DAYS", 120)
    assert expiry() == before
    monkeypatch.setattr(tls, "_RENEW_AFTER_SECONDS", 0)
    assert expiry() > before
    assert "ana (viewer)" in laptop.opsee("whoami").stdout


def test_a_service_that_could_not_start_is_refused_and_its_line_can_be_mended(served, tmp_path):
    served.workshop.agent()
    north = Fleet(tmp_path / "north", OPSEE_SANDBOX="false")
    install = "foreman service install --worker"
    line = f"{install} --join {invite(served)}"

    said = north.opsee(f"{line} --account agnet", expect=2).stderr
    assert 'No Account is named "agnet"' in said
    assert not list(tmp_path.rglob("*.service"))
    north.opsee(f"{line} --account Agent=true")

    served.workshop.opsee("foreman host revoke north")
    assert REVOKED in north.opsee(f"{install} --all-accounts", expect=1).stderr
    served.gateway.stop()
    north.opsee(f"{install} --account agent")  # it will wait for the fleet


def test_a_host_that_reconnects_does_not_repeat_how_it_started(served, broker_url, tmp_path):
    def readers():
        return {it["id"] for it in broker.client_list() if it["cmd"] == "brpop"}

    at = urlsplit(broker_url)
    broker = redis.Redis(unix_socket_path=at.path, password=at.password)
    with closing(broker), Fleet(tmp_path / "north", OPSEE_SANDBOX="false") as north:
        host = north.start("foreman worker --all-accounts --drained --join", invite(served))
        until(lambda: "undrain" in host.output.read_text() and readers(), "the host")
        served.workshop.opsee("foreman host undrain north")
        broker.client_kill_filter(_type="normal")
        until(readers, "it to connect again")
        assert host.output.read_text().count("takes no work") == 1


def test_an_invite_needs_a_port(workshop):
    assert "--api 0.0.0.0:7443" in workshop.opsee("foreman host invite north", expect=1).stderr


def test_up_opens_the_port_again_for_as_long_as_a_host_has_a_credential(tmp_path, north):
    def ports_after(options=""):
        control.opsee("foreman down")
        said = control.opsee(f"foreman up --detach --no-worker {options}").stdout
        return re.findall(r"The API is at https://127.0.0.1:(\d+)", said)

    first, second = str(free_port()), str(free_port())
    with Fleet(tmp_path / "control") as control:
        assert ports_after(f"--api {first}") == [first]
        membership.join(north, control.json("foreman host invite north")["invite"], None)
        assert ports_after(f"--api {second}") == [second]
        assert ports_after() == [second]
        control.opsee("foreman host revoke north")
        assert ports_after() == []
