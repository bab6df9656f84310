"""A Celery worker on a background thread, which leaves signals and shutdown to its owner."""

import threading
import time
from collections.abc import Callable, Set
from typing import Any

import redis
import structlog
from celery import Celery, bootsteps
from celery.worker.consumer import Consumer

log = structlog.get_logger()

# A full thread pool fetches again only when its event loop wakes, which unprompted takes a second.
_WAKE_SECONDS = 0.02
_RECENT_SECONDS = 4
_DEAF_SECONDS = 10


class Hearing:
    """Whether messages still arrive. A connection that has died silently reports no error."""

    def __init__(self) -> None:
        self.note()

    def note(self) -> None:
        self._heard_at = time.monotonic()

    @property
    def is_recent(self) -> bool:
        return time.monotonic() - self._heard_at < _RECENT_SECONDS

    @property
    def deaf(self) -> bool:
        return time.monotonic() - self._heard_at > _DEAF_SECONDS


class _Reconnecting(Consumer):
    def on_connection_error_after_connected(self, exc: Exception) -> None:
        """Tidying a dead connection can itself fail, and Celery would then give up for good."""
        try:
            super().on_connection_error_after_connected(exc)
        except Exception as error:
            log.warning("broker.untidy", reason=repr(error))


def start_consumer(
    app: Celery,
    name: str,
    threads: int,
    queues: Callable[[], Set[str]],
    on_consuming: Callable[[], None],
    hearing: Hearing | None = None,
) -> threading.Thread:
    """`queues` is asked all the time, so the set may change."""

    wake_seconds = _WAKE_SECONDS if app.conf.worker_disable_prefetch else 1

    class FollowQueues(bootsteps.StartStopStep):
        requires = ("celery.worker.consumer.tasks:Tasks",)
        timer: Any = None

        def start(self, parent: Any) -> None:
            self.connected_at = time.monotonic()
            parent.task_consumer.channel.do_restore = False  # the tick sends a lost one again
            self.timer = parent.timer.call_repeatedly(wake_seconds, self.follow, (parent,))
            on_consuming()

        def stop(self, parent: Any) -> None:
            if self.timer:
                self.timer.cancel()

        shutdown = stop

        def follow(self, consumer: Any) -> None:
            if hearing and hearing.deaf and time.monotonic() - self.connected_at > _DEAF_SECONDS:
                # Celery answers this by making a new connection.
                raise redis.ConnectionError(f"nothing has arrived for {_DEAF_SECONDS}s")
            wanted, consumed = queues(), {queue.name for queue in consumer.task_consumer.queues}
            for queue in wanted - consumed:
                consumer.add_task_queue(queue)
            for queue in consumed - wanted:
                consumer.cancel_task_queue(queue)

    app.steps["consumer"].add(FollowQueues)
    worker = app.WorkController(
        hostname=name,
        pool_cls="threads",
        consumer_cls=_Reconnecting,
        concurrency=threads,
        queues=sorted(queues()),
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=not app.conf.worker_send_task_events,
    )
    thread = threading.Thread(target=worker.start, name="consumer", daemon=True)
    thread.start()
    return thread
