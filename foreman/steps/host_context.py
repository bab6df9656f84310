"""What a host lends to each of its Dispatches and periodic jobs."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from uuid import UUID

from foreman.db.database import Database
from foreman.fleet import repositories
from foreman.git.mirror import Mirror
from foreman.git.runner import Git
from foreman.guard.lease import Lease
from foreman.guard.program import now
from foreman.installs.cache import InstallCache
from foreman.model.repository import Repository, parse_repository
from foreman.sandbox.confinement import Confinement
from foreman.settings import Settings
from foreman.steps.full_disk import Disks
from foreman.steps.workspace.trash import Trash

_LONGEST_WAIT_SECONDS = 0.5


@dataclass
class HostContext:
    id: UUID
    name: str
    directory: Path
    environ: Mapping[str, str] = field(repr=False)
    settings: Settings
    database: Database
    git: Git
    confinement: Confinement
    ask_for_tick: Callable[[], None]
    labels: frozenset[str] = frozenset()
    # The leases that this host holds, by their fencing tokens.
    leases: dict[int, Lease] = field(default_factory=dict)
    # The tokens of the Dispatches that it began before their claims.
    preparing: set[int] = field(default_factory=set)
    on_turn_end: Callable[[], None] = lambda: None
    # Until when a prepared turn may be starting.
    next_start: float = 0.0
    # The Gates that it has shown it can pass, each by its repository and its command.
    passed_gates: set[tuple[int, str | None]] = field(default_factory=set)
    _mirrors: dict[int, Mirror] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        self.disks = Disks(self.directory)
        self.trash = Trash(self.directory / "trash")
        self.installs = InstallCache(self.directory / "installs")

    def let_turns_start(self) -> None:
        """For work that holds no Slot, and would take the processor from work that does."""
        latest = now() + _LONGEST_WAIT_SECONDS
        while (seconds := min(self.next_start, latest) - now()) > 0:
            time.sleep(seconds)

    def mirror(self, repository_id: int, url: str, known: Repository | None = None) -> Mirror:
        if known is None:
            with self.database.transaction() as connection:
                known = repositories.find(connection, url)
        with self._lock:
            if repository_id not in self._mirrors:
                # Not named by its id: a home can outlive its database.
                digest = sha256(parse_repository(url).identity.encode()).hexdigest()
                path = self.directory / "mirrors" / f"{digest[:16]}.git"
                self._mirrors[repository_id] = Mirror(self.git, path, url)
            return self._mirrors[repository_id].through(url, known)
