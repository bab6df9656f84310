"""What a home's supervisor was asked to run, and the files through which others find it."""

import json
import signal
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path

from foreman.home import Home

# On this signal, the supervisor starts these processes again, and its Redis.
RESTART_SIGNAL, SCHEDULER = signal.SIGUSR1, ("beat", "tick")


class Mode(StrEnum):
    ASKED = "asked"  # by `up`
    IMPLIED = "implied"  # by a command that needed the API; `up` replaces it
    BORROWED = "borrowed"  # by `run` or `demo`; it ends with the last of them


@dataclass(frozen=True)
class FleetSpec:
    mode: str
    hosts: list[str] = field(default_factory=list)
    slots: int | None = None
    # The services that listen on TCP, each with its address.
    ports: dict[str, str] = field(default_factory=dict)
    # None leaves it to the setting.
    sandbox: bool | None = None


def sandbox_variables(sandbox: bool | None) -> dict[str, str]:
    """How --sandbox or --no-sandbox reaches a host."""
    return {} if sandbox is None else {"OPSEE_SANDBOX": str(sandbox).lower()}


@dataclass(frozen=True)
class RunningFleet:
    spec: FleetSpec
    # What another process needs in order to join, with the servers' passwords.
    variables: dict[str, str] = field(repr=False)


class FleetFiles:
    def __init__(self, home: Home) -> None:
        self._run = home.run
        self._hosts = home.hosts
        self._record = home.run / "fleet.json"
        # Held while a supervisor is being started, replaced or stopped.
        self.changing = home.run / "changing.lock"
        self.supervisor = home.run / "supervisor.lock"
        # Inherited by every service's guard, so it is held until the last of them has gone.
        self.services = home.run / "services.lock"
        self.borrowers = home.run / "borrowers.lock"

    def host(self, name: str) -> Path:
        """The lock of the host with this name, in the directory that holds its state."""
        (self._hosts / name).mkdir(exist_ok=True)
        return self._hosts / name / "lock"

    def ready_marker(self, service: str) -> Path:
        return self._run / f"{service}.ready"

    def publish(self, fleet: RunningFleet) -> None:
        from foreman.git.config import replace_file  # every command imports this module

        replace_file(self._record, json.dumps(asdict(fleet)).encode())  # private from the start

    def retract(self) -> None:
        self._record.unlink(missing_ok=True)

    def read(self) -> RunningFleet | None:
        try:
            record = json.loads(self._record.read_text())
        except FileNotFoundError:
            return None
        return RunningFleet(FleetSpec(**record["spec"]), record["variables"])
