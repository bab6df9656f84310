"""The API over TLS, from another home."""

import json
import re
import subprocess
from importlib import import_module

import grpc
import pytest

from foreman.api.client import Client
from foreman.api.generated import fleet_pb2 as pb
from foreman.api.generated import runs_pb2
from foreman.api.generated.fleet_pb2_grpc import ForemanStub
from foreman.api.generated.runs_pb2_grpc import RunsStub
from foreman.api.roles import CallLimit, Role, role_needed
from foreman.api.server import MAX_REQUEST_BYTES
from foreman.errors import BadInput, ForemanError, Unavailable
from tests.support.certificates import issue
from tests.support.fleet import DO_THE_WORK, Fleet, plan
from tests.support.served import Served
from tests.support.servers.receiver import free_port
from tests.support.tools import ROOT, pinned_program, write_program


@pytest.fixture
def unstarted(workshop):
    served = Served(workshop)
    yield served
    served.stop()


@pytest.fixture
def served(unstarted):
    return unstarted.start()


def status(client):
    return client.call(client.stub(ForemanStub).GetStatus, pb.Nothing())


def every_method():
    for proto in ROOT.glob("foreman/api/proto/*.proto"):
        module = import_module(f"foreman.api.generated.{proto.stem}_pb2")
        for service in module.DESCRIPTOR.services_by_name.values():
            yield from (f"/{service.full_name}/{method.name}" for method in service.methods)


def test_a_person_logs_in_runs_a_plan_and_is_shut_out_when_revoked(served, workshop, origin):
    workshop.host()
    workshop.agent()
    secret, laptop = served.token("ana", "submitter"), served.laptop()
    login = ["login", f"https://{served.address}", "--ca-file", served.tls / "ca.pem"]

    assert "unknown, expired or revoked" in laptop.opsee(*login, stdin="wrong", expect=1).stderr
    assert not (laptop.home / "credentials.json").exists()
    assert "ana (submitter)" in laptop.opsee(*login, stdin=f"{secret}\r\n").stdout
    assert (laptop.home / "credentials.json").stat().st_mode & 0o077 == 0
    assert "Already logged in as ana" in laptop.opsee("login").stdout
    assert (
        "1 ready to review"
        in laptop.opsee("foreman run - --repo", origin.url, stdin=plan("a")).stdout
    )
    assert "cannot join" in laptop.opsee("foreman worker --all-accounts", expect=2).stderr
    assert not (laptop.home / "postgres").exists(), "nothing was started on the laptop"

    laptop.opsee("foreman pause 1")
    assert [event["who"] for event in workshop.events(1, "control")] == ["ana"]
    assert re.search(r"api.called.* method=PauseRun peer=127.0.0.1:\d+", workshop._logs(whole=True))

    plain = f"http://{served.address}"
    assert "always uses TLS" in laptop.opsee("login", plain, stdin=secret, expect=2).stderr
    assert (
        "always uses TLS" in laptop.opsee("whoami", env={"OPSEE_API_URL": plain}, expect=2).stderr
    )
    elsewhere = {"OPSEE_API_URL": f"127.0.0.1:{free_port()}"}
    assert "no token for it" in laptop.opsee("whoami", env=elsewhere, expect=2).stderr
    (listed,) = workshop.json("token list")
    assert (listed["name"], bool(listed["last_used_at"])) == ("ana", True)
    assert secret not in str(workshop.query("SELECT * FROM api_tokens")) + workshop._logs()
    workshop.opsee("token revoke ANA")
    assert "revoked" in laptop.opsee("whoami", expect=1).stderr
    assert "bo (admin)" in laptop.opsee("login", stdin=served.token("bo", "admin")).stdout
    added = laptop.json("foreman account add --vendor claude --config-dir /only/on/hosts")
    assert added["source"] == "/only/on/hosts"
    assert laptop.opsee("logout").stdout == "Logged out.\n"


def test_every_method_refuses_a_stranger_and_each_role_below_its_own(served):
    tokens = {role: served.token(role, role) for role in (Role.VIEWER, Role.SUBMITTER)}
    channel = served.client("").stub(lambda channel: channel)

    def code(method, token):
        # Not a message, so that a call which is let in still changes nothing.
        call = channel.unary_unary(method).future(b"\xff", metadata=[("authorization", token)])
        return call.code()

    for method in every_method():
        assert code(method, "Bearer wrong") == code(method, "") == grpc.StatusCode.UNAUTHENTICATED
        for role, token in tokens.items():
            let_in = role.covers(role_needed(method.rpartition("/")[2]))
            wanted = "INVALID_ARGUMENT" if let_in else "PERMISSION_DENIED"
            wanted = "UNAUTHENTICATED" if method.endswith("/JoinFleet") else wanted
            assert code(method, f"Bearer {token}").name == wanted, method


@pytest.mark.parametrize(
    ("method", "role"),
    [
        ("GetStatus", "viewer"),
        ("Submit", "submitter"),
        ("AddAccount", "admin"),
        ("UpdateAccount", "admin"),
        ("ListTokens", "admin"),
        ("DeleteInitiative", "admin"),
        ("SomethingNew", "admin"),
    ],
)
def test_a_method_needs_its_role(method, role):
    assert role_needed(method) == role


def test_a_command_defined_with_a_token_runs_only_on_a_host_that_names_it(served, workshop, origin):
    workshop.host()
    admin = served.client(served.token("root", "admin"))
    program = str(write_program(workshop.scratch / "far", DO_THE_WORK))

    added = admin.call(
        admin.stub(ForemanStub).AddAccount,
        pb.Account(name="far", vendor="command", source_kind="command", source=program, cap=1),
    )

    assert "worker --account far" in added.reason
    agent = pb.Account(name="acp", vendor="acp", source_kind="key_env", source="HOME", command="sh")
    assert "worker --account acp" in admin.call(admin.stub(ForemanStub).AddAccount, agent).reason
    workshop.opsee("foreman account remove acp")
    workshop.host("south", listed={"far": None})
    initiative, _ = workshop.work_through(origin, plan("a", "b", "c"))
    assert {event["host"] for event in workshop.events(initiative, "dispatch")} == {"south"}


def test_an_expired_token_is_refused_and_a_name_is_taken_once(served, workshop):
    client = served.client(workshop.json("token create brief --days 1")["token"])
    status(client)
    workshop.query("UPDATE api_tokens SET expires_at = now() RETURNING id")
    with pytest.raises(ForemanError, match="expired"):
        status(client)
    assert "already exists" in workshop.opsee("token create BRIEF", expect=2).stderr
    assert "from 1 to" in workshop.opsee("token create other --days 0", expect=2).stderr


def test_size_and_rate_are_limited_for_each_token_alone(unstarted, workshop):
    workshop.env["OPSEE_API_CALLS_PER_MINUTE"] = "3"
    served = unstarted.start()
    busy, other = (served.client(served.token(name, "submitter")) for name in ("busy", "other"))
    for _ in range(3):
        status(busy)
    with pytest.raises(ForemanError, match="limit of 3 calls a minute"):
        status(busy)
    status(other)
    with pytest.raises(BadInput, match="too large"):
        other.call(
            other.stub(RunsStub).Submit, runs_pb2.SubmitRequest(account="x" * MAX_REQUEST_BYTES)
        )


def test_an_allowance_refills_evenly_and_never_past_a_minutes_worth():
    allowance = CallLimit(2)
    assert [allowance.spend(now) for now in (0, 0, 0, 15, 30)] == [0, 0, 30, 15, 0]
    assert [allowance.spend(1000) for _ in range(3)] == [0, 0, 30]


def test_only_tls_is_spoken_and_a_renewed_certificate_needs_no_restart(served):
    token = served.token("ana", "viewer")
    plain, stale = Client(served.address), served.client(token)
    issue(served.tls)
    for client in (plain, stale):
        with pytest.raises(Unavailable):
            status(client)
    plain.close()
    status(served.client(token))


def test_a_certificate_for_another_name_is_called_that(served):
    issue(served.tls, "elsewhere.invalid")
    with pytest.raises(Unavailable, match="is for another name"):
        status(served.client("any"))


def test_the_port_is_not_opened_without_a_certificate(tmp_path):
    fleet = Fleet(tmp_path, OPSEE_FLOWER_PASSWORD="made-up")
    for port in ("--dashboard 0.0.0.0:8080", "--flower 0.0.0.0:5555"):
        assert "only with TLS" in fleet.opsee(f"foreman up {port}", expect=2).stderr
    mixed = issue(tmp_path / "a") | {
        "OPSEE_API_TLS_KEY": issue(tmp_path / "b")["OPSEE_API_TLS_KEY"]
    }
    assert "must be a PEM" in fleet.opsee("foreman up --api 7443", env=mixed, expect=2).stderr


def test_grpcurl_finds_health_and_the_services(served, workshop):
    def grpcurl(*args, options=()):
        argv = [pinned_program("grpcurl"), "-cacert", served.tls / "ca.pem", *options]
        done = subprocess.run(
            [*argv, served.address, *args], capture_output=True, text=True, env={}
        )
        return done.stdout + done.stderr

    assert {method.split("/")[1] for method in every_method()} < set(grpcurl("list").split())
    assert json.loads(grpcurl("grpc.health.v1.Health/Check")) == {"status": "SERVING"}
    me, bearer = "opsee.foreman.v1.Access/GetCaller", served.token("ana", "viewer")
    assert "Unauthenticated" in grpcurl(me)
    said = grpcurl(me, options=["-H", f"authorization: Bearer {bearer}", "-d", '{"user": "eve"}'])
    assert json.loads(said) == {"name": "ana", "role": "viewer"}
