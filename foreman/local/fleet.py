"""Starting and stopping a home's fleet from outside it."""

import json
import os
import re
import socket
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict

from foreman.errors import AlreadyRunning, ForemanError, Unavailable
from foreman.home import Home
from foreman.local.fleet_files import (
    RESTART_SIGNAL,
    SCHEDULER,
    FleetFiles,
    FleetSpec,
    Mode,
    RunningFleet,
)
from foreman.local.locks import FileLock, is_held, signal_holder, stop_holders, wait_until

READY = "ready"
_PATIENCE_SECONDS = 240
_RESTART_SECONDS = 60
_API_RESTART_SECONDS = 30


def machine_name() -> str:
    return re.sub(r"[^A-Za-z0-9_.-]", "-", socket.gethostname()).strip("-_.")[:64] or "local"


class LocalFleet:
    def __init__(
        self, home: Home, daemon: Sequence[str], is_elsewhere: Callable[[], bool] = lambda: False
    ) -> None:
        """`is_elsewhere` says whether commands go to a remote fleet, which is taken to be up."""
        self._is_elsewhere = is_elsewhere
        self.home = home
        self._daemon = daemon
        self._files = FleetFiles(home)

    def running(self) -> RunningFleet | None:
        return self._files.read() if is_held(self._files.supervisor) else None

    def is_expected(self) -> bool:
        """Whether it is up, or about to be."""
        return (
            self._is_elsewhere() or is_held(self._files.changing) or is_held(self._files.supervisor)
        )

    def await_api(self) -> None:
        """Covers the moment in which the supervisor is restarting it."""

        def answers() -> bool:
            with socket.socket(socket.AF_UNIX) as probe:
                return probe.connect_ex(str(self.home.api_socket)) == 0

        wait_until(lambda: answers() or not self.is_expected(), _API_RESTART_SECONDS)
        if not answers():
            raise Unavailable(f"The API does not answer. See {self.home.logs / 'api.log'}")

    def ensure(self, announce: Callable[[], None]) -> RunningFleet:
        """Whatever is up, or else a control plane with no host."""
        if fleet := self.running():
            return fleet
        with self._changing():
            if fleet := self.running():
                return fleet
            return self._start_detached(FleetSpec(Mode.IMPLIED), announce)

    def up_detached(self, spec: FleetSpec) -> RunningFleet | None:
        """Returns the fleet that an earlier `up` started, if it is still there."""
        self._check(spec)
        with self._changing():
            if (fleet := self.running()) and fleet.spec.mode == Mode.ASKED:
                return fleet
            self._start_detached(spec)
        return None

    def up_here(self, spec: FleetSpec, on_ready: Callable[[], None]) -> None:
        from foreman.local.supervisor import Supervisor

        self._check(spec)
        with self._changing() as changing:
            if (fleet := self.running()) and fleet.spec.mode == Mode.ASKED:
                raise AlreadyRunning(
                    "This home's fleet is already up. To stop it: opsee foreman down"
                )
            self._stop_supervisor()

            def ready() -> None:
                changing.release()
                on_ready()

            Supervisor(self.home, spec, self._daemon).run(ready)

    @contextmanager
    def borrowed(self, hosts: list[str], serves: Callable[[], bool]) -> Iterator[None]:
        """A fleet for the duration. An implied control plane will do if `serves` says so."""
        if self._is_elsewhere():
            yield
            return
        with FileLock(self._files.borrowers) as borrowers:
            borrowers.take(shared=True, within=_PATIENCE_SECONDS)
            with self._changing():
                fleet = self.running()
                if fleet is None or (fleet.spec.mode == Mode.IMPLIED and not serves()):
                    self._start_detached(FleetSpec(Mode.BORROWED, hosts))
            try:
                yield
            finally:
                borrowers.release()
                self._return_borrowed(borrowers)

    def down(self) -> bool:
        """Whether anything was up. Hosts go first, so that they can give their leases back."""
        with self._changing():
            fleet = self.running()
            supervised = fleet.spec.hosts if fleet else []
            locks = [p for p in self.home.hosts.glob("*/lock") if p.parent.name not in supervised]
            had_hosts = stop_holders(locks, 30)
            return self._stop_supervisor() or had_hosts

    def restart_scheduler(self) -> None:
        with self._changing():
            if not self.running():
                raise ForemanError("Nothing is up in this home. Run this on the control plane.")
            markers = [self._files.ready_marker(name) for name in SCHEDULER]
            for marker in markers:
                marker.unlink(missing_ok=True)
            signal_holder(self._files.supervisor, RESTART_SIGNAL)
            wait_until(lambda: all(it.exists() for it in markers), _RESTART_SECONDS)
            if stuck := [it.stem for it in markers if not it.exists()]:
                raise ForemanError(f"It did not start. See {self.home.logs / stuck[0]}.log")

    @contextmanager
    def kept_down(self) -> Iterator[bool]:
        """Nothing starts meanwhile. Yields False if a fleet that someone is using is up."""
        with self._changing():
            fleet = self.running()
            idle = fleet and fleet.spec.mode == Mode.IMPLIED and not self.running_hosts()
            if down := fleet is None or bool(idle):
                self._stop_supervisor()
            yield down

    def running_hosts(self) -> list[str]:
        return sorted(lock.parent.name for lock in self.home.hosts.glob("*/lock") if is_held(lock))

    def _check(self, spec: FleetSpec) -> None:
        """Before anything is stopped to make way for it."""
        from foreman.local.ports import check_ports

        check_ports(self.home, spec.ports)

    def _return_borrowed(self, borrowers: FileLock) -> None:
        if not borrowers.take():
            # Another borrower has it, or the supervisor saw that there is none and is stopping.
            borrowers.take(shared=True, within=_PATIENCE_SECONDS)
            return
        with self._changing():
            if (fleet := self.running()) and fleet.spec.mode == Mode.BORROWED:
                self._stop_supervisor()

    @contextmanager
    def _changing(self) -> Iterator[FileLock]:
        with FileLock(self._files.changing) as lock:
            if not lock.take(within=_PATIENCE_SECONDS):
                raise ForemanError("Another command is still starting or stopping this fleet.")
            yield lock

    def _stop_supervisor(self) -> bool:
        stopped = stop_holders([self._files.supervisor], 70)
        with FileLock(self._files.services) as services:
            services.take(within=60)
        return stopped

    def _start_detached(
        self, spec: FleetSpec, announce: Callable[[], None] = lambda: None
    ) -> RunningFleet:
        """Replaces what is running, so that the fleet has this command's environment."""
        self.home.settings()  # so that a bad setting is this command's error
        announce()
        self._stop_supervisor()
        with (self.home.logs / "supervisor.log").open("ab") as log:
            supervisor = subprocess.Popen(
                [*self._daemon, "supervisor", json.dumps(asdict(spec))],
                cwd=self.home.path,
                env={**os.environ, "OPSEE_HOME": str(self.home.path)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        assert supervisor.stdout
        with supervisor.stdout as pipe:
            said = pipe.read().decode(errors="replace").strip()
        if said != READY or (fleet := self.running()) is None:
            raise ForemanError(
                said or f"The fleet did not start. See the logs in {self.home.logs}."
            )
        return fleet
