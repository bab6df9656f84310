"""Deleting Workspaces in the background. An install's many files can take a disk half a minute."""

import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from foreman.guard.children import spawn
from foreman.untrusted import remove_tree


class Trash:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._emptying = threading.Lock()

    def take(self, path: Path) -> None:
        """It is gone from its place at once."""
        try:
            self._path.mkdir(exist_ok=True)
            path.rename(self._path / uuid4().hex)
        except OSError:  # it is not there, or the disk is full
            remove_tree(path)
        else:
            threading.Thread(target=self.empty, daemon=True).start()

    def empty(self) -> None:
        with self._emptying:
            for path in list(self._path.glob("*")):
                # In a process of its own, so that it does not slow the host's threads.
                quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
                with suppress(OSError), spawn(["nice", "rm", "-rf", "--", str(path)], **quiet):
                    pass
                remove_tree(path)  # whatever was not writable
