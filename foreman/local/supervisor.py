"""Runs a home's servers, control plane and hosts, and restarts any that dies."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import structlog

from foreman.errors import AlreadyRunning, ForemanError
from foreman.guard.children import adopt_strays
from foreman.guard.process import Guard
from foreman.home import Home
from foreman.local import servers
from foreman.local.fleet_files import (
    RESTART_SIGNAL,
    SCHEDULER,
    FleetFiles,
    FleetSpec,
    Mode,
    RunningFleet,
    sandbox_variables,
)
from foreman.local.locks import FileLock, is_held
from foreman.local.signals import StopSignal
from foreman.text import printable, tail

log = structlog.get_logger()

START_SECONDS = 120
_STEADY_SECONDS = 10
_LONGEST_RESTART_DELAY = 5.0


@dataclass
class _Service:
    name: str
    argv: Sequence[str]
    # Services stop in rising order: hosts need the database to give their leases back.
    stop_order: int
    stop_signal: int = signal.SIGTERM
    grace: float = 5
    ready_marker: Path | None = None
    guard: Guard | None = None
    started_at: float = 0
    restart_delay: float = 0
    log_start: int = 0


class Supervisor:
    def __init__(self, home: Home, spec: FleetSpec, daemon: Sequence[str]) -> None:
        """`daemon` is the command that runs one of our own processes, given its role."""
        self._home = home
        self._spec = spec
        self._daemon = daemon
        self._settings = home.settings()
        self._files = FleetFiles(home)
        self._addresses = servers.addresses(home, self._settings)
        self._services: list[_Service] = []
        self._stop = StopSignal()
        self._restart_is_due = False
        signal.signal(RESTART_SIGNAL, lambda *_: setattr(self, "_restart_is_due", True))

    def run(self, on_ready: Callable[[], None]) -> None:
        with ExitStack() as held:
            role = held.enter_context(FileLock(self._files.supervisor))
            if not role.own():
                raise AlreadyRunning("This home's fleet is already up. See: opsee foreman status")
            self._files.retract()
            self._lifetime = held.enter_context(FileLock(self._files.services))
            if not self._lifetime.take(within=60):
                raise ForemanError("The services of an earlier fleet in this home will not stop.")
            borrowers = held.enter_context(FileLock(self._files.borrowers))
            # A foreground `worker` that has the name already is that host, and not ours to run.
            ours = [name for name in self._spec.hosts if not is_held(self._files.host(name))]
            self._spec = replace(self._spec, hosts=ours)
            held.callback(self._stop_all)
            self._start_all()
            if self._await_ready():
                variables = self._addresses.variables
                variables["OPSEE_LEASE_SECONDS"] = f"{self._settings.lease_seconds:g}"
                self._files.publish(RunningFleet(self._spec, variables))
                on_ready()
            while not self._stop.wait(0.1):
                if self._spec.mode == Mode.BORROWED and borrowers.take():
                    break
                if self._restart_is_due:
                    self._stop_the_scheduler()
                for service in self._services:
                    self._revive(service)

    def _start_all(self) -> None:
        # Ours first: they wait for the servers, and load while Postgres makes its directory.
        roles = {"api": "", "beat": "", "tick": ""} | self._spec.ports
        for role, address in (roles | ({"gateway": roles["api"]} if roles["api"] else {})).items():
            self._add_own(role, [role, address] if address else [role], stop_order=1)
        slots = str(self._spec.slots or self._settings.slots)
        for name in self._spec.hosts:
            self._add_own(f"host-{name}", ["host", name, slots], stop_order=0, grace=25)
        if not self._settings.broker_url:
            self._add(_Service("redis", servers.redis_command(self._home, self._settings), 2))
        if not self._settings.database_url:
            argv = servers.postgres_command(self._home, self._settings)
            # To Postgres, SIGTERM means "when every client has left".
            self._add(_Service("postgres", argv, 2, signal.SIGINT, grace=30))
        adopt_strays()

    def _add_own(self, name: str, args: list[str], stop_order: int, grace: float = 5) -> None:
        marker = self._files.ready_marker(name)
        marker.unlink(missing_ok=True)
        argv = [*self._daemon, *args, "--ready", str(marker)]
        self._add(_Service(name, argv, stop_order, grace=grace, ready_marker=marker))

    def _add(self, service: _Service) -> None:
        self._launch(service)
        self._services.append(service)

    def _launch(self, service: _Service) -> None:
        with self._log_of(service).open("ab") as output:
            service.log_start = output.tell()
            service.guard = Guard(
                service.argv,
                grace=service.grace,
                stop_signal=service.stop_signal,
                inherit=[self._lifetime.fd],
                cwd=self._home.path,
                env=self._environment(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        service.started_at = time.monotonic()

    def _environment(self) -> dict[str, str]:
        sandbox = sandbox_variables(self._spec.sandbox)
        home = {"OPSEE_HOME": str(self._home.path)}
        return {**os.environ, **self._addresses.variables, **sandbox, **home}

    def _await_ready(self) -> bool:
        """False if asked to stop first."""
        deadline = time.monotonic() + START_SECONDS
        while waiting := [
            s for s in self._services if s.ready_marker and not s.ready_marker.exists()
        ]:
            for service in self._services:
                if service.guard and service.guard.process.poll() is not None:
                    raise self._failure(service, "stopped while starting")
            if time.monotonic() > deadline:
                raise self._failure(waiting[0], f"was not ready after {START_SECONDS}s")
            if self._stop.wait(0.05):
                return False
        return True

    def _revive(self, service: _Service) -> None:
        now = time.monotonic()
        if service.guard and service.guard.process.poll() is not None:
            log.warning("service.died", service=service.name, code=service.guard.wait().code)
            steady = now - service.started_at > _STEADY_SECONDS
            doubled = min(2 * service.restart_delay + 0.1, _LONGEST_RESTART_DELAY)
            service.restart_delay = 0 if steady else doubled
            service.guard, service.started_at = None, now + service.restart_delay
        if service.guard is None and now >= service.started_at:
            self._launch(service)

    def _stop_the_scheduler(self) -> None:
        """It is then revived, as if it had died."""
        self._restart_is_due = False
        for service in self._services:
            if service.guard and service.name in (*SCHEDULER, "redis"):
                service.guard.stop()

    def _stop_all(self) -> None:
        self._files.retract()
        for order in sorted({service.stop_order for service in self._services}):
            guards = [s.guard for s in self._services if s.guard and s.stop_order == order]
            for guard in guards:
                guard.stop()
            for guard in guards:
                guard.wait()

    def _failure(self, service: _Service, what: str) -> ForemanError:
        with self._log_of(service).open("rb") as output:
            output.seek(service.log_start)
            said = printable(tail(output.read().decode(errors="replace")))
        return ForemanError(f"The fleet did not start: its {service.name} process {what}.\n{said}")

    def _log_of(self, service: _Service) -> Path:
        return self._home.logs / f"{service.name}.log"
