"""Hosts as the fleet sees them: their state, and what each has that work may need."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from uuid import UUID

from foreman.errors import BadInput

BROWSER = "browser"
GET_BUBBLEWRAP = (
    "Install bubblewrap (apt install bubblewrap), and let the host's user make user namespaces "
    "(on Ubuntu: sysctl kernel.apparmor_restrict_unprivileged_userns=0)"
)

_LABEL = re.compile(r"[a-z0-9][a-z0-9_.=-]{0,63}")


class SandboxLevel(StrEnum):
    BUBBLEWRAP = "bubblewrap"
    LANDLOCK = "landlock"
    OFF = "off"
    UNAVAILABLE = "unavailable"  # wanted and not to be had, so the host takes no work

    @property
    def label(self) -> str:
        """Stored among the host's labels. No person can write one with a colon."""
        return f"sandbox:{self}"

    @property
    def meaning(self) -> str:
        return {
            SandboxLevel.BUBBLEWRAP: "bubblewrap, which confines files, processes and the network",
            SandboxLevel.LANDLOCK: "Landlock, which confines files and processes, not the network",
            SandboxLevel.OFF: "off, so an agent can do all that the host's user can",
        }.get(self, self)


class HostState(StrEnum):
    UP = "up"
    DRAINING = "draining"  # finishes what it has, because a person said so
    UNFIT = "unfit"  # takes no work, or none of some repository's, until its trouble passes
    LOST = "lost"


class Drained(StrEnum):
    """When a host starts as a draining one."""

    ALWAYS = "always"
    IF_NEW = "if-new"  # for a service, whose restart must not undo `host undrain`


@dataclass(frozen=True)
class HostFault:
    """What has lately gone wrong with a repository's work on one host."""

    repository_id: int
    repository: str
    reason: str


@dataclass(frozen=True)
class Host:
    id: UUID
    name: str
    slots: int = 8
    used: int = 0
    live: bool = True
    draining: bool = False
    unfit: str | None = None
    labels: frozenset[str] = frozenset()
    accounts: tuple[str, ...] = ()
    faults: tuple[HostFault, ...] = ()
    # Silent only since an outage, so its Tasks wait for it a little longer.
    awaited: bool = False
    # It has not said for a few seconds that it hears its queues, though it is not yet lost.
    silent: bool = False
    # Running a Task that must have a host to itself.
    taken: bool = False

    @property
    def state(self) -> HostState:
        if not self.live:
            return HostState.LOST
        if self.draining:
            return HostState.DRAINING
        return HostState.UNFIT if self.unfit or self.faults else HostState.UP

    @property
    def takes_work(self) -> bool:
        """One with a fault still takes other repositories' work."""
        return self.live and not (self.draining or self.unfit)

    @property
    def most_prepared(self) -> int:
        """How many Dispatches it prepares ahead of their Slots, besides those that it runs."""
        return self.slots // 2

    @property
    def sandbox(self) -> SandboxLevel | None:
        return next((level for level in SandboxLevel if level.label in self.labels), None)

    @property
    def needs_person(self) -> bool:
        return self.live and (self.draining or self.sandbox == SandboxLevel.UNAVAILABLE)

    @property
    def shown_labels(self) -> list[str]:
        return sorted(label for label in self.labels if _LABEL.fullmatch(label))

    @property
    def reason(self) -> str | None:
        """Why it takes no work, and what would change that."""
        return {
            HostState.LOST: "it stopped answering. Start it again, or forget it with: "
            f"opsee foreman host remove {self.name}",
            HostState.DRAINING: "it takes no new work until: "
            f"opsee foreman host undrain {self.name}",
            HostState.UNFIT: self.unfit or self._passed_over(),
        }.get(self.state)

    def _passed_over(self) -> str | None:
        if not self.faults:
            return None
        return (
            f"other hosts take the work of {', '.join(it.repository for it in self.faults)}, since "
            f"{self.faults[0].reason.rstrip('.')}. Once that is mended, run this in its checkout: "
            f"opsee foreman check --host {self.name}"
        )

    def has_failed(self, repository_id: int) -> bool:
        return any(fault.repository_id == repository_id for fault in self.faults)

    def lacks(self, needs: frozenset[str]) -> frozenset[str]:
        return needs - self.labels - {f"host:{self.id}"} if needs else needs


@dataclass(frozen=True)
class Incarnation:
    """One start of one host. A later start fences off the earlier."""

    host_id: UUID
    number: int


def without_shared_faults(hosts: Sequence[Host]) -> list[Host]:
    """A fault that every working host has is none of theirs."""

    def own(host: Host) -> tuple[HostFault, ...]:
        working = [it for it in hosts if it.takes_work]
        return tuple(
            fault
            for fault in host.faults
            if not all(it.has_failed(fault.repository_id) for it in working)
        )

    return [replace(host, faults=own(host)) if host.faults else host for host in hosts]


def read_labels(written: Iterable[str]) -> frozenset[str]:
    """Each string may hold several, separated by commas. Letter case means nothing."""
    labels = {label.strip().lower() for text in written for label in text.split(",")} - {""}
    for label in sorted(labels):
        if not _LABEL.fullmatch(label):
            raise BadInput(
                f'"{label}" cannot be a host label. Use up to 64 letters, digits, dots, dashes, '
                "underscores and equals signs, starting with a letter or digit."
            )
    return frozenset(labels)


def read_needs(stored: str) -> frozenset[str]:
    return frozenset(stored.lower().split(",")) - {""}
