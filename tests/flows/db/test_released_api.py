"""The calls that commit d69e5b0's manual names, made as a client that was built then makes them."""

from datetime import datetime, timedelta

import grpc
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from tests.flows.db.conftest import Upgraded
from tests.flows.db.stored import Stored


def fields(raw):
    """A message's values by field number, read with no .proto."""
    found = {}
    for field in UnknownFieldSet(Empty.FromString(raw)):
        found.setdefault(field.field_number, []).append(field.data)
    return found


def test_they_answer_to_their_names_with_the_same_field_numbers(
    postgres, code_host, tmp_path, monkeypatch
):
    url = Stored("0010", tmp_path, code_host).load(postgres.create(), timedelta(minutes=1))
    with (
        Upgraded(tmp_path, url, monkeypatch) as fleet,
        grpc.insecure_channel(fleet.plane.home.api_address) as channel,
    ):
        limits = "--max-turns 7 --stall-timeout 80s --turn-timeout 90s"
        sharing = "--hours Mon-Sun --timezone UTC --max-utilisation 80 --daily-tokens 900"
        fleet.opsee(f"foreman account set agent --model m --env A=b --reserve 2 {limits} {sharing}")
        bearer = [("authorization", f"Bearer {fleet.plane.home.secret('api')}")]
        health, status = (
            fields(channel.unary_unary(method)(b"", metadata=bearer))
            for method in ("/grpc.health.v1.Health/Check", "/opsee.foreman.v1.Foreman/GetStatus")
        )
        # The manual's grpcurl first asks for the service by name, in field 4.
        name = b"opsee.foreman.v1.Foreman"
        reflect = channel.stream_stream(
            "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
        )
        [described] = reflect(iter([bytes([4 << 3 | 2, len(name)]) + name]), metadata=bearer)
        [shown] = fleet.json("foreman host list")[-1:]

    assert health == {1: [1]}
    assert b"GetStatus" in fields(described)[4][0]
    account, host, worker = (fields(status[number][0]) for number in (1, 2, 3))
    assert [account[number] for number in (1, 2, 3, 4, 5, 6, 9, 10, 13)] == [
        *([b"agent"], [b"command"], [3], [b"command"], [bytes(tmp_path / "agent")]),
        *([b"m"], [1], [b"quarantined"], [2]),
    ]
    assert fields(account[7][0]) == {1: [b"A"], 2: [b"b"]}
    assert fields(account[8][0]).items() >= {1: [7], 2: [80_000], 3: [90_000]}.items()
    assert fields(account[14][0]).items() >= {2: [b"UTC"], 3: [80], 4: [900]}.items()
    assert [host[number] for number in range(1, 9)] == [
        *([b"south"], [b"lost"], [8], [1], [b"agent", b"metered"]),
        *([shown["reason"].encode()], [b"browser"], [shown["id"].encode()]),
    ]
    assert [worker[number] for number in range(1, 9)] == [
        *([b"OPS-36"], [b"agent"], [b"south"], [1], [12]),
        *([b"interrupted"], [b"implement"], [b"turn"]),
    ]
    since, last_tick = (datetime.fromisoformat(it[0].decode()) for it in (worker[9], status[4]))
    assert since < last_tick
