"""How a command finds its fleet and calls it."""

import os
import sys
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cli.output import note
from foreman.api.login import Remote, configured
from foreman.errors import BadInput
from foreman.home import Home
from foreman.local.fleet import LocalFleet
from foreman.local.fleet_files import RunningFleet

if TYPE_CHECKING:
    from foreman.api.client import Client

# -P keeps the working directory off sys.path: our package names are anyone's file names.
DAEMON = (sys.executable, "-P", "-m", "cli.daemon")


def user_name() -> str:
    """Who is at this terminal, for the Run Record. A token's name outranks it."""
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"


class Session:
    def __init__(self, home_path: Path | None = None) -> None:
        self._home_path = home_path

    @cached_property
    def home(self) -> Home:
        return Home.open(self._home_path)

    @cached_property
    def fleet(self) -> LocalFleet:
        return LocalFleet(self.home, DAEMON, lambda: self.remote is not None)

    @cached_property
    def remote(self) -> Remote | None:
        """A session that was given its home, as the demo's is, keeps to that home's fleet."""
        return None if self._home_path else configured(self.home)

    def ensure_fleet(self) -> RunningFleet:
        if not self.fleet.running() and self.remote:
            raise BadInput(
                f"This home's commands go to {self.remote.url}, and a host cannot join with a "
                "token. Get a line for it with `opsee foreman host invite NAME`, or start a fleet "
                "here with: opsee foreman up"
            )
        is_own = self.fleet.running() or (self.home.path / "postgres").exists()
        if not is_own and (hosts := self.home.joined_as()):
            raise BadInput(
                f'This home has only the host "{hosts[0]}", of a fleet elsewhere. Run this on that '
                "fleet's control plane, or first log in to it with: opsee login"
            )
        return self.fleet.ensure(
            lambda: note(
                "Nothing is up, so the local control plane is starting, with no Worker host. "
                "`opsee foreman down` stops it."
            )
        )

    @cached_property
    def api(self) -> "Client":
        if self.remote:
            return self.dial(self.remote)
        self.ensure_fleet()
        return self.connect()

    def dial(self, remote: Remote) -> "Client":
        """A wrong address or token is this call's error, and not an outage to be waited out."""
        from foreman.api.client import Client
        from foreman.api.generated.access_pb2 import CallerRequest
        from foreman.api.generated.access_pb2_grpc import AccessStub

        client = Client(remote)
        click.get_current_context().call_on_close(client.close)
        client.call(client.stub(AccessStub).GetCaller, CallerRequest())
        return client

    def connect(self) -> "Client":
        from foreman.api.client import Client

        self.fleet.await_api()
        client = Client(self.home.api_address, self.home.secret("api"))
        click.get_current_context().call_on_close(client.close)
        return client


pass_session = click.make_pass_decorator(Session, ensure=True)
