"""The process of Flower: read-only, and told by Postgres what Celery's messages are about."""

import logging
import os
import re
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from flower import urls
from flower.app import Flower
from flower.options import default_options as options
from flower.views import BaseHandler
from flower.views.tasks import TASK_COLUMNS
from tornado.ioloop import PeriodicCallback

from beat.flower_access import demand_secret
from foreman.api.tls import web_certificate
from foreman.db.database import Database
from foreman.errors import ForemanError, Unavailable
from foreman.fleet import accounts
from foreman.home import Home
from foreman.local.ports import check_ports
from foreman.local.servers import Addresses
from foreman.model.fleet.endpoint import Endpoint
from foreman.model.scheduling.schedule import account_queue
from foreman.telemetry import metrics
from tasks.app import DISPATCH, make_app
from tasks.startup import await_broker, await_database

_INSPECT_EVERY_MS = 5000


def run_flower(
    home: Home, addresses: Addresses, endpoint: Endpoint, on_ready: Callable[[], None]
) -> None:
    check_ports(home, {"flower": str(endpoint)})
    settings = home.settings()
    _configure(endpoint)
    app, database = make_app(addresses.broker_url), Database(addresses.database_url, connections=2)
    await_database(home, addresses, database)
    await_broker(home, addresses, app)
    # Flower reads a rediss:// URL's TLS options only from here.
    app.conf.broker_use_ssl = app.connection_for_read().ssl or None
    _list_every_account_queue(database)
    flower = Flower(capp=app, options=options, **urls.settings)
    demand_secret(flower, home, settings.flower_password)
    if files := web_certificate(home, settings, endpoint):
        flower.ssl_options = {"certfile": str(files[0]), "keyfile": str(files[1])}
    flower.events.on_event = partial(_name_the_task, database, flower.events.on_event)
    try:
        flower.start_http_server()
    except OSError as error:
        raise ForemanError(f"Flower cannot listen on {endpoint}: {error.strerror}.") from None
    flower.io_loop.asyncio_loop.add_signal_handler(signal.SIGTERM, flower.stop)
    # By itself it asks only once, and hosts come and go.
    logging.getLogger("flower.inspector").setLevel(logging.ERROR)  # it warns when there is none
    PeriodicCallback(lambda: flower.update_workers() and None, _INSPECT_EVERY_MS).start()
    PeriodicCallback(partial(_end_the_cut_off, database, flower.events), _INSPECT_EVERY_MS).start()
    flower.io_loop.add_callback(on_ready)
    flower.start()


def _configure(endpoint: Endpoint) -> None:
    options.address, options.port = endpoint.host, endpoint.port
    options.read_only, options.enable_events, options.max_tasks = True, False, 10_000
    options.tasks_columns = "name,kwargs,state,received,runtime,worker,uuid"
    TASK_COLUMNS["kwargs"] = "Task"
    os.environ["FLOWER_UNAUTHENTICATED_API"] = "true"  # `demand_secret` stands before it
    # Its own headers would then invite other sites' pages to read it.
    BaseHandler.set_default_headers = lambda it: it.set_header("X-Content-Type-Options", "nosniff")


def _list_every_account_queue(database: Database) -> None:
    """Flower knows only the queues that a host is reading, and those with none matter most."""
    being_read = BaseHandler.get_active_queue_names

    def names(handler: Any) -> list[str]:
        found = set(being_read(handler))
        with suppress(Unavailable), database.transaction() as connection:
            found.update(map(account_queue, accounts.registered(connection)))
        return sorted(found)

    BaseHandler.get_active_queue_names = names


def _name_the_task(
    database: Database, record: Callable[[dict[str, Any]], None], event: dict[str, Any]
) -> None:
    """A message holds only its Dispatch's id."""
    if event.get("name") == DISPATCH and (number := _dispatch_in(event.get("args"))):
        with suppress(Unavailable), database.transaction() as connection:
            if subject := metrics.subject_of(connection, number):
                event["kwargs"] = repr({"task": subject.identifier, "step": subject.step.value})
    record(event)


def _end_the_cut_off(database: Database, events: Any) -> None:
    """A host that dies sends no word of the Dispatches that it had."""
    started = (it for it in events.state.tasks.values() if it.state in ("RECEIVED", "STARTED"))
    if not (unended := {it: _dispatch_in(it.args) for it in started}):
        return
    with suppress(Unavailable), database.transaction() as connection:
        cut_off = metrics.interrupted_among(connection, list(unended.values()))
        for task in (task for task, number in unended.items() if number in cut_off):
            now = dict.fromkeys(("timestamp", "local_received"), time.time())
            about = {"uuid": task.uuid, "hostname": task.worker.hostname, "clock": task.clock}
            events.on_event(
                {"type": "task-failed", "exception": "Its host stopped.", **about, **now}
            )


def _dispatch_in(arguments: object) -> int:
    """0 if there is none."""
    return int(number[0]) if (number := re.search(r"\d{1,18}", str(arguments))) else 0
