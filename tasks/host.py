"""The process of a Worker host."""

import os
import threading
import time
from collections.abc import Callable, Iterable
from functools import cache, partial
from itertools import count

import structlog

from foreman.errors import ForemanError
from foreman.home import Home
from foreman.local.limits import allow_more_files
from foreman.local.servers import Addresses
from foreman.local.signals import StopSignal
from foreman.model.fleet.host import Drained
from foreman.model.scheduling.schedule import host_queue
from foreman.worker.accounts import Listed
from foreman.worker.host import WorkerHost
from tasks.app import DISPATCH, PING, ask_for_tick, make_app, ping
from tasks.consumer import Hearing, start_consumer
from tasks.flower import show_to_flower
from tasks.startup import await_servers, require_schema

log = structlog.get_logger()

_ROUNDS_PER_PING = 4
_LAST_CHANCE_SECONDS = 22


def run_host(
    home: Home,
    addresses: Addresses,
    name: str,
    slots: int,
    listed: Listed,
    on_ready: Callable[[str | None], None],
    labels: Iterable[str] = (),
    *,
    supervised: bool = True,
    drained: Drained | None = None,
) -> None:
    """`on_ready` is told why the host can take no work, if that is so."""
    environ = dict(os.environ)  # as the operator set it, before Celery changes it
    # Celery puts the working directory on sys.path, and it may be someone's repository.
    os.chdir(home.path)
    allow_more_files()
    app = make_app(addresses.broker_url)
    show_to_flower(app)
    host = WorkerHost(
        home, name, listed, environ, addresses.database_url, partial(ask_for_tick, app), labels
    )
    await_servers(home, addresses, app, partial(require_schema, host.database))

    @app.task(name=DISPATCH)
    def dispatch(dispatch_id: int) -> None:
        host.handle(int(dispatch_id))

    hearing = Hearing()

    @app.task(name=PING, send_events=False)
    def hear_ping() -> None:
        hearing.note()

    stop = StopSignal()
    threading.Thread(target=_enforce, args=[stop], daemon=True).start()
    host.join(slots, drained=drained)
    # Only once: by the time that the consumer connects again, it may no longer be true.
    announce = cache(partial(on_ready, host.idle_because))
    try:
        consumer = start_consumer(
            app, f"host@{name}", slots, lambda: host.queues, announce, hearing
        )
        ask_for_tick(app)
        for round_number in count(1):
            if stop.wait(0.5) or (host.removed and not host.running):
                break
            if not consumer.is_alive():
                raise ForemanError(f'Host "{name}" can no longer read its queues. See its log.')
            if host.running >= slots:
                hearing.note()  # a full host reads nothing, on purpose
            elif round_number % _ROUNDS_PER_PING == 0:
                ping(app, host_queue(host.id))
            if round_number % 2 and hearing.is_recent:
                host.note_listening()
            host.keep_up(consuming=not hearing.deaf)
    finally:
        host.leave()
    if host.removed:
        log.info("host.removed", host=name)
        # It stays if a supervisor would start it again, to join as if it had never been removed.
        stop.wait(float("inf") if supervised else 0)


def _enforce(stop: StopSignal) -> None:
    """A server that hangs must not keep the host from stopping. Its guards end what it leaves."""
    while not stop.received:
        time.sleep(1)
    time.sleep(_LAST_CHANCE_SECONDS)
    log.error("host.abandoned", reason="a server did not answer while it was stopping")
    os._exit(1)
