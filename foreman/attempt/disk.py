"""Whether a host's disks are full, or have lately been."""

import os
import tempfile
from pathlib import Path

from foreman.guard.program import now

# With less, any write may fail.
_FULL_BYTES = 4 * 1024 * 1024


class Disks:
    """The one with the Workspaces, and the one for temporary files."""

    def __init__(self, directory: Path) -> None:
        self._directories = directory, Path(tempfile.gettempdir())
        self._last_full = float("-inf")

    def full(self) -> Path | None:
        """Asked twice a second, so that a short spell is remembered."""
        for directory in self._directories:
            disk = os.statvfs(directory)
            if disk.f_bavail * disk.f_frsize < _FULL_BYTES or (disk.f_files and not disk.f_favail):
                self._last_full = now()
                return directory
        return None

    def were_full_since(self, moment: float) -> bool:
        return self.full() is not None or self._last_full >= moment
