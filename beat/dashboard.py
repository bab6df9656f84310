"""The process of the Dashboard."""

import os
from collections.abc import Callable

from foreman.db.database import Database
from foreman.home import Home
from foreman.local.servers import Addresses
from foreman.model.fleet.endpoint import Endpoint
from foreman.plane import ControlPlane
from foreman.web.server import serve
from tasks.startup import await_database


def run_dashboard(
    home: Home, addresses: Addresses, endpoint: Endpoint, on_ready: Callable[[], None]
) -> None:
    database = Database(addresses.database_url, connections=4)
    await_database(home, addresses, database)
    # It only reads, so it never has cause to ask for a tick.
    plane = ControlPlane(home, home.settings(), dict(os.environ), database, lambda: None)
    serve(plane, endpoint, on_ready)
