"""The process of the API. It migrates the database, and asks for a tick after each change."""

import os
from collections.abc import Callable
from functools import partial

from foreman.api.hosts_port import remember_port
from foreman.api.server import start_remote_server, start_server
from foreman.db import migrate
from foreman.db.database import Database
from foreman.fleet import credentials
from foreman.home import Home
from foreman.local.servers import Addresses
from foreman.local.signals import StopSignal
from foreman.model.fleet.endpoint import Endpoint
from foreman.plane import ControlPlane
from foreman.telemetry.notifications import check_targets
from tasks.app import ask_for_tick, make_app
from tasks.startup import await_servers


def run_api(
    home: Home, addresses: Addresses, on_ready: Callable[[], None], endpoint: Endpoint | None = None
) -> None:
    environ = dict(os.environ)  # as the operator set it, before Celery changes it
    app = make_app(addresses.broker_url)
    database = Database(addresses.database_url)
    await_servers(home, addresses, app, partial(migrate.upgrade, database))
    if endpoint:
        with database.transaction() as connection:
            credentials.bring_up_to_date(connection)
            remember_port(connection, home, endpoint)
    stop = StopSignal()
    plane = ControlPlane(
        home, home.settings(), environ, database, partial(ask_for_tick, app), endpoint
    )
    check_targets(plane.settings)
    servers = [start_remote_server(plane)] if endpoint else []
    servers.append(start_server(home.api_address, plane))
    on_ready()
    stop.wait(float("inf"))
    for stopped in [server.stop(grace=3) for server in servers]:
        stopped.wait()
