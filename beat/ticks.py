"""The tick worker. It is a process of its own, so that busy hosts cannot starve the schedule."""

import os
import threading
import time
from collections.abc import Callable
from functools import partial

import structlog

from beat import jobs
from foreman.db.database import Database
from foreman.errors import BadInput, ForemanError, Unavailable
from foreman.home import Home
from foreman.local.servers import Addresses
from foreman.model.clock import read_daily
from foreman.model.scheduling.schedule import CONTROL_QUEUE
from foreman.periodic import PeriodicJobs
from foreman.plane import ControlPlane
from foreman.scheduler.tick import tick
from tasks.app import BEAT, TICK, announce, ask_for_tick, make_app
from tasks.consumer import Hearing, start_consumer
from tasks.startup import await_servers, require_schema

log = structlog.get_logger()

_RERUN_SECONDS = 0.02


def run_tick_worker(home: Home, addresses: Addresses, on_ready: Callable[[], None]) -> None:
    environ = dict(os.environ)  # as the operator set it, before Celery changes it
    if digest_at := home.settings().digest_at:
        _check_digest_time(digest_at)
    app = make_app(addresses.broker_url)
    # One thread takes them in turn, and holding the next one ready saves a wake-up.
    app.conf.worker_disable_prefetch = False
    database = Database(addresses.database_url, connections=1)
    await_servers(home, addresses, app, partial(require_schema, database))
    url, tick_now = addresses.database_url, partial(ask_for_tick, app)
    plane = ControlPlane(home, home.settings(), environ, Database(url, connections=4), tick_now)
    periodic = PeriodicJobs(jobs.JOBS, plane, Database(url, autocommit=True).exclusively)
    hearing = Hearing()
    jobs.pulse(plane)  # so that a fleet that has just started is not said to have no beat

    # However many ask while a tick runs, one more tick answers them all.
    wanted = threading.Event()

    @app.task(name=TICK)
    def want_tick() -> None:
        wanted.set()

    @app.task(name=BEAT)
    def on_beat() -> None:
        hearing.note()
        wanted.set()
        periodic.start_due()

    def run_tick() -> None:
        try:
            reservations = tick(database, plane.settings)
        except Unavailable as error:
            log.warning("tick.failed", reason=str(error))
        except Exception:
            log.exception("tick.crashed")
        else:
            if reservations is None:
                # The tick that has the lock may have read its snapshot before our cause committed.
                time.sleep(_RERUN_SECONDS)
                wanted.set()
            announce(app, reservations or ())

    consumer = start_consumer(app, "tick@control", 1, lambda: {CONTROL_QUEUE}, on_ready, hearing)
    while consumer.is_alive():
        if wanted.wait(1):
            wanted.clear()
            run_tick()
    raise ForemanError("The tick worker can no longer read its queue.")


def _check_digest_time(written: str) -> None:
    """At the start, when someone is there to hear of it."""
    try:
        read_daily(written)
    except BadInput as error:
        raise BadInput(f"The setting digest_at cannot be read: {error}") from None
