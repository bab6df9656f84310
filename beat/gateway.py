"""The process of the gateway. It is not the API's, so that a large submit delays no host."""

from collections.abc import Callable

from foreman.db.database import Database
from foreman.gateway.server import Gateway
from foreman.home import Home
from foreman.local.fleet_files import FleetFiles
from foreman.local.limits import allow_more_files
from foreman.local.servers import Addresses
from foreman.local.signals import StopSignal
from foreman.model.fleet.endpoint import Endpoint


def run_gateway(
    home: Home, addresses: Addresses, endpoint: Endpoint, on_ready: Callable[[], None]
) -> None:
    allow_more_files()
    stop, database = StopSignal(), Database(addresses.database_url, connections=4)
    gateway = Gateway(home, home.settings(), endpoint, database, addresses.broker_url)
    # The API migrates the database, and gives the hosts their rights, before it is ready.
    while not FleetFiles(home).ready_marker("api").exists():
        if stop.wait(0.05):
            return
    gateway.start()
    on_ready()
    stop.wait(float("inf"))
    gateway.stop()
