"""Publishing wake-ups, through Celery and kombu to a Redis in memory."""

import json
from base64 import b64decode
from datetime import UTC, datetime, timedelta

import fakeredis
import pytest
from celery.beat import Service
from kombu import pools
from kombu.transport.redis import Channel
from structlog.testing import capture_logs

from beat.schedule import run_beat
from foreman.errors import BadInput, Unavailable
from foreman.local.servers import Addresses
from foreman.model.scheduling.schedule import Reservation
from tasks.app import announce, ask_for_tick, check_broker, make_app, ping

URL = "redis://localhost/0"


@pytest.fixture
def server(monkeypatch):
    server = fakeredis.FakeServer()

    class Connection(fakeredis.FakeRedisConnection):
        def __init__(self, **options):
            super().__init__(server=server, **options)

    monkeypatch.setattr(Channel, "connection_class", Connection)
    yield server
    pools.reset()  # or the next test would publish on this one's connections


@pytest.fixture
def app(server):
    with make_app(URL) as app:
        yield app


def queued(server):
    """Each queue's messages, in the order in which they would be taken."""
    redis = fakeredis.FakeRedis(server=server, decode_responses=True)
    return {
        queue: [json.loads(message) for message in reversed(redis.lrange(queue, 0, -1))]
        for queue in redis.scan_iter(_type="list")
    }


def calls(server):
    return {
        queue: [(it["headers"]["task"], *json.loads(b64decode(it["body"]))[0]) for it in messages]
        for queue, messages in queued(server).items()
    }


def test_each_reservation_goes_to_its_queue_as_only_its_dispatchs_id(app, server):
    announce(app, [Reservation(7, "account.a", 1, 0), Reservation(8, "host.b")])
    announce(app, [Reservation(9, "account.a", 1, 1)])
    assert calls(server) == {
        "account.a": [("foreman.dispatch", 7), ("foreman.dispatch", 9)],
        "host.b": [("foreman.dispatch", 8)],
    }


def test_a_tick_is_asked_for_on_the_control_queue_and_a_ping_goes_where_it_is_told(app, server):
    ask_for_tick(app)
    ping(app, "host.b")
    assert calls(server) == {"control": [("foreman.tick",)], "host.b": [("foreman.ping",)]}


def test_a_wake_up_is_json_and_does_not_expire(app, server):
    ask_for_tick(app)
    announce(app, [Reservation(7, "control")])
    sent = [(it["content-type"], it["headers"]["expires"]) for it in queued(server)["control"]]
    assert sent == [("application/json", None)] * 2


def test_what_beat_sends_expires_after_ten_seconds(server, monkeypatch):
    def send_each_once(service):
        for entry in service.scheduler.schedule.values():
            service.scheduler.apply_entry(entry)

    monkeypatch.setattr(Service, "start", send_each_once)
    before = datetime.now(UTC)
    run_beat(Addresses(database_url="", broker_url=URL), lambda: None)
    after = datetime.now(UTC)

    assert calls(server) == {"control": [("foreman.beat",)]}
    for message in queued(server)["control"]:
        expires = datetime.fromisoformat(message["headers"]["expires"])
        assert before <= expires - timedelta(seconds=10) <= after


@pytest.mark.parametrize("connected_before", [False, True])
def test_a_broker_that_is_away_loses_the_wake_ups_and_nothing_else(app, server, connected_before):
    if connected_before:
        ask_for_tick(app)
        fakeredis.FakeRedis(server=server).delete("control")
    server.connected = False
    with capture_logs() as logged:
        ask_for_tick(app)
        announce(app, [Reservation(n, "account.a") for n in range(5)])
    # One for all five: each try could cost the tick a whole timeout.
    assert [it["event"] for it in logged] == ["broker.unavailable"] * 2

    server.connected = True
    announce(app, [Reservation(7, "account.a")])
    assert calls(server) == {"account.a": [("foreman.dispatch", 7)]}


def test_the_check_says_that_redis_is_away(app, server):
    check_broker(app)
    server.connected = False
    with pytest.raises(Unavailable, match="Redis is unavailable"):
        check_broker(app)


def test_another_projects_celery_variables_do_not_redirect_it(server, monkeypatch):
    monkeypatch.setenv("CELERY_BROKER_URL", "memory://")
    with make_app(URL) as app:
        ask_for_tick(app)
    assert calls(server) == {"control": [("foreman.tick",)]}


def test_a_url_that_cannot_be_read_is_refused_without_its_password():
    with pytest.raises(BadInput, match="percent-encode") as caught:
        make_app("redis://:made/up@localhost:6379/0")
    assert "made" not in str(caught.value)
