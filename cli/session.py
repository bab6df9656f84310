"""How a command finds its fleet and calls it."""

import os
import sys
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cli.output import note
from foreman.errors import BadInput
from foreman.home import Home
from foreman.host.fleet_record import RunningFleet
from foreman.host.local_fleet import LocalFleet

if TYPE_CHECKING:
    from foreman.api.client import Client

# -P keeps the working directory off sys.path: our package names are anyone's file names.
DAEMON = (sys.executable, "-P", "-m", "cli.daemon")


class Session:
    def __init__(self, home_path: Path | None = None) -> None:
        self._home_path = home_path

    @cached_property
    def home(self) -> Home:
        return Home.open(self._home_path)

    @cached_property
    def fleet(self) -> LocalFleet:
        return LocalFleet(self.home, DAEMON)

    def ensure_fleet(self) -> RunningFleet:
        return self.fleet.ensure(
            lambda: note(
                "Nothing is up, so the local control plane is starting, with no Worker host. "
                "`opsee foreman down` stops it."
            )
        )

    @cached_property
    def api(self) -> "Client":
        if os.environ.get("OPSEE_API_URL"):
            raise BadInput(
                "OPSEE_API_URL is set, but this release serves its API only on the home's Unix "
                "socket. Unset it, and run the command on the control plane."
            )
        self.ensure_fleet()
        return self.connect()

    def connect(self) -> "Client":
        from foreman.api.client import Client

        self.fleet.await_api()
        client = Client(self.home.api_address)
        click.get_current_context().call_on_close(client.close)
        return client


pass_session = click.make_pass_decorator(Session, ensure=True)
