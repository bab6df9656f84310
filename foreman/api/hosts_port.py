"""The port that invited hosts depend on. The home keeps it, so that no `up` leaves them out."""

from sqlalchemy import Connection

from foreman.fleet import credentials
from foreman.git.config import replace_file
from foreman.home import Home
from foreman.model.fleet.endpoint import Endpoint


def remember_port(connection: Connection, home: Home, endpoint: Endpoint | None) -> None:
    """For as long as a host has a credential."""
    if not credentials.names(connection):
        home.hosts_port_file.unlink(missing_ok=True)
    elif endpoint:
        replace_file(home.hosts_port_file, str(endpoint).encode())
