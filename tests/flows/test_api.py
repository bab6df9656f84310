"""What holds for the API as a whole, and for the methods that no other flow reaches."""

import grpc
import pytest

from foreman.api.generated import fleet_pb2 as pb
from foreman.api.generated.fleet_pb2_grpc import ForemanStub
from foreman.errors import BadInput, ForemanError
from foreman.model.plans.plan import PlannedTask
from foreman.model.task import Contract, Kind
from foreman.queue import tasks
from tests.flows.test_api_remote import every_method
from tests.support.fleet import plan

PROMISED_FIELDS = {
    pb.Status: "accounts hosts workers last_tick_at",
    pb.Account: "name vendor cap source_kind source model env limits used state reason "
    "paused_until reserve sharing",
    pb.Limits: "max_turns stall_timeout_ms turn_timeout_ms",
    pb.Sharing: "hours timezone max_utilisation daily_tokens daily_cost overflow",
    pb.Host: "name state slots used accounts reason labels id",
    pb.Worker: "task account host attempt initiative title step stage since",
}


def test_the_homes_socket_answers_nothing_without_the_homes_secret(workshop):
    token = workshop.json("token create root --role admin")["token"]
    grpcs_own = [
        "/grpc.health.v1.Health/Check",
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
    ]
    with grpc.insecure_channel(workshop.plane.home.api_address) as channel:
        for method in (*every_method(), *grpcs_own):
            for sent in (
                [],
                [("authorization", "Bearer ")],
                [("authorization", f"Bearer {token}")],
            ):
                call = channel.unary_unary(method).future(b"", metadata=sent)
                assert call.code() == grpc.StatusCode.UNAUTHENTICATED, method


def test_get_status_keeps_its_name_and_its_field_numbers(workshop):
    workshop.agent()
    channel = workshop._client.stub(lambda channel: channel)
    reply = workshop._client.call(channel.unary_unary("/opsee.foreman.v1.Foreman/GetStatus"), b"")
    assert [it.name for it in pb.Status.FromString(reply).accounts] == ["agent"]
    for message, names in PROMISED_FIELDS.items():
        for number, name in enumerate(names.split(), 1):
            assert message.DESCRIPTOR.fields_by_number[number].name == name


def test_a_stop_iteration_in_a_method_is_a_crash_and_not_an_unreadable_request(
    workshop, monkeypatch
):
    crashes = []
    monkeypatch.setattr("foreman.views.fleet.now", lambda _: next(iter(())))
    monkeypatch.setattr("foreman.api.server.log.exception", lambda *_, **it: crashes.append(it))
    assert workshop.plane
    client = workshop._client
    with pytest.raises(ForemanError, match="The API failed"):
        client.call(client.stub(ForemanStub).GetStatus, pb.Nothing())
    assert crashes == [{"method": "GetStatus"}]

    empty = client.stub(lambda channel: channel).stream_unary("/opsee.foreman.v1.Foreman/GetStatus")
    with pytest.raises(BadInput, match="cannot be read"):
        client.call(empty, iter(()))


def test_task_done_records_who_said_so(workshop, origin):
    initiative = workshop.submit(origin, plan("a"))
    assert workshop.json("task done 1")["state"] == "done"
    [said] = workshop.events(initiative, "control")
    assert said["who"] == workshop.json("whoami")["name"]


def test_task_done_answers_for_an_internal_task_too(workshop, origin):
    initiative = workshop.submit(origin, plan("a"))
    internal = PlannedTask("learnings", "Learnings", Contract())
    task_id = workshop.do(tasks.create, initiative, origin.url, internal, kind=Kind.LEARNINGS)
    assert workshop.opsee("task done", task_id).stdout == f"OPS-{task_id} is done.\n"


def test_submit_refuses_an_account_only_when_none_of_its_vendor_can_serve(workshop, origin):
    workshop.agent(name="spent")
    workshop.query("UPDATE accounts SET unfunded = 'no credit' RETURNING id")

    def submit(*args, expect=0):
        words = "foreman submit - --repo"
        return workshop.opsee(words, origin.url, *args, stdin=plan("a"), expect=expect).stderr

    assert "opsee foreman account resume spent" in submit("--account=spent", expect=2)
    assert workshop.json("initiative list") == []
    assert "Warning:" in submit()
    workshop.agent("true", name="spare")
    assert "no host is up" in submit("--account=spent")
