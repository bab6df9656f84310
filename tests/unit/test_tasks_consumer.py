"""Reading queues, through Celery and kombu from a Redis in memory."""

import asyncio
import threading
from datetime import UTC, datetime

import fakeredis
import pytest
import redis
from celery.worker import state
from flower.utils.broker import Broker
from kombu import pools

from foreman.model.scheduling.schedule import Reservation
from tasks import consumer
from tasks.app import DISPATCH, announce, make_app
from tests.support.waiting import until


@pytest.fixture
def url():
    """On a socket of this process's own, because Celery's event loop polls a real one."""
    with fakeredis.TcpFakeServer(("127.0.0.1", 0)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"redis://127.0.0.1:{server.server_address[1]}/0"
        pools.reset()
        server.shutdown()


class Host:
    """A consumer that notes each Dispatch, and holds its thread while `free` is clear."""

    def __init__(self, url):
        self.app, self.redis = make_app(url), redis.Redis.from_url(url)
        self.queues, self.handled, self.connections = {"a"}, [], []
        self.free = threading.Event()
        self.free.set()
        self._thread, self._rounds = None, 0

        @self.app.task(name=DISPATCH, shared=False)
        def dispatch(dispatch_id):
            self.handled.append(dispatch_id)
            self.free.wait()

    def start(self, threads=1, hearing=None):
        self._thread = consumer.start_consumer(
            self.app,
            "test",
            threads,
            self._queues,
            lambda: self.connections.append(True),
            hearing,
        )

    def _queues(self):
        self._rounds += 1
        return self.queues

    def await_rounds(self, count):
        """Of its event loop, each of which is a chance to take a message."""
        wanted = self._rounds + count
        until(lambda: self._rounds >= wanted, f"{count} more rounds")

    def send(self, queue, *ids):
        announce(self.app, [Reservation(n, queue) for n in ids])

    def await_dispatch(self, dispatch_id):
        until(lambda: dispatch_id in self.handled, f"Dispatch {dispatch_id}")

    def stop(self):
        self.free.set()
        if self._thread:
            state.should_stop = 0  # the exit code, as Celery's own signal handler sets it
            self._thread.join()
            state.should_stop = None
        self.redis.close()
        self.app.close()


@pytest.fixture
def host(url, monkeypatch):
    host = Host(url)
    # The pool's threads look a task up on the process's default app, which each test replaces.
    monkeypatch.setattr("celery._state.default_app", host.app)
    yield host
    host.stop()


def test_it_takes_what_waits_on_its_queues_in_order_and_leaves_the_others(host):
    host.send("b", 9)
    host.send("a", 1, 2, 3)
    host.start()
    host.await_dispatch(3)
    assert (host.handled, host.redis.llen("a"), host.redis.llen("b")) == ([1, 2, 3], 0, 1)


def test_it_follows_a_change_of_its_queues(host):
    host.start()
    host.send("a", 1)
    host.await_dispatch(1)

    host.queues = {"b"}
    host.send("b", 2)
    host.await_dispatch(2)
    host.send("a", 3)
    host.send("b", 4)
    host.await_dispatch(4)
    assert (host.handled, host.redis.llen("a")) == ([1, 2, 4], 1)


def test_a_full_host_leaves_a_message_for_one_that_has_room(host):
    host.free.clear()
    host.send("a", 1, 2, 3)
    host.start(threads=2)
    until(lambda: len(host.handled) == 2, "both threads to be taken")
    host.await_rounds(3)
    assert host.redis.llen("a") == 1

    host.free.set()
    host.await_dispatch(3)


def test_a_message_that_has_expired_is_dropped(host):
    host.app.send_task(DISPATCH, [1], queue="a", expires=datetime(2020, 1, 1, tzinfo=UTC))
    host.send("a", 2)
    host.start()
    host.await_dispatch(2)
    assert (host.handled, host.redis.llen("a")) == ([2], 0)


@pytest.mark.filterwarnings("ignore::celery.exceptions.CPendingDeprecationWarning")
def test_a_consumer_that_hears_nothing_connects_again_and_goes_on(host, monkeypatch):
    host.start(hearing=consumer.Hearing())
    until(lambda: host.connections, "the first connection")
    with monkeypatch.context() as patched:
        patched.setattr(consumer, "_DEAF_SECONDS", 0)
        until(lambda: len(host.connections) > 1, "a second connection")
    host.send("a", 1)
    host.await_dispatch(1)
    assert host.handled == [1]


def test_flower_counts_what_waits_on_each_queue(host, url):
    async def depths():
        broker = Broker(url, broker_options=host.app.conf.broker_transport_options)
        return {it["name"]: it["messages"] for it in await broker.queues(["a", "b", "c"])}

    host.send("a", 1, 2)
    host.send("b", 3)
    assert asyncio.run(depths()) == {"a": 2, "b": 1, "c": 0}
