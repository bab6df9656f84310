"""Celery beat: the clock that asks for a tick, and for the jobs that are due, every second."""

from collections.abc import Callable

from celery.beat import Scheduler, Service

from foreman.local.servers import Addresses
from foreman.model.scheduling.schedule import CONTROL_QUEUE
from tasks.app import BEAT, make_app

TICK_SECONDS = 1


class _Sleeping(Scheduler):
    def adjust(self, n: float, drift: float = 0) -> float:
        """Celery's own wakes 10 ms early, and spins until it is time."""
        return n


def run_beat(addresses: Addresses, on_ready: Callable[[], None]) -> None:
    app = make_app(addresses.broker_url)
    # Ticks expire, so that those nobody took do not pile up into a burst.
    options = {"queue": CONTROL_QUEUE, "expires": 10 * TICK_SECONDS}
    app.conf.beat_schedule = {BEAT: {"task": BEAT, "schedule": TICK_SECONDS, "options": options}}
    # The plain Scheduler keeps no file: when the last tick was does not matter.
    service = Service(app, max_interval=TICK_SECONDS, scheduler_cls=_Sleeping)
    on_ready()
    service.start()
