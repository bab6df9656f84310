"""Lending a login to a turn, without lending the directory that it is in.

A refresh token works once, so a login is never copied. A turn gets another name for the same file,
in a directory of its own beside it. A vendor may refresh by replacing the file, and then the new
one is moved to where the login belongs, and linked for every other turn.
"""

import fcntl
import os
import stat
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from foreman.untrusted import UntrustedDirectory, remove_tree

DIRECTORY = ".opsee-turns"
_EVERY_SECONDS = 0.1


class Login:
    def __init__(self, file: Path, inner: str) -> None:
        """`inner` is the file's name within a turn's directory."""
        self._file, self._inner = Path(os.path.realpath(file)), inner
        self._name = file.name
        self._root = self._file.parent / DIRECTORY
        # The file as it was last seen, by which to tell who has replaced it since.
        self._last = self._root / "last"

    @contextmanager
    def lent(self) -> Iterator[tuple[Path, Path]]:
        """A directory for this turn, and one that all of the Account's turns share."""
        self._file.parent.mkdir(exist_ok=True)
        over = threading.Event()
        follower = threading.Thread(target=self._follow, args=[over], daemon=True)
        with ExitStack() as in_use:
            with self._locked():
                self._tidy()
                (shared := self._root / "shared").mkdir(0o700, parents=True, exist_ok=True)
                own = Path(tempfile.mkdtemp(prefix="turn-", dir=self._root))
                in_use.callback(self._finish)
                in_use.enter_context(_flock(own, fcntl.LOCK_EX))
                self._settle()
            follower.start()
            try:
                yield own, shared
            finally:
                over.set()
                follower.join()

    def _follow(self, over: threading.Event) -> None:
        while not over.wait(_EVERY_SECONDS):
            with suppress(OSError), self._locked():
                self._settle()

    def _finish(self) -> None:
        with self._locked():
            self._tidy()

    def _tidy(self) -> None:
        """Removes the directories of turns that are over, even if their host died."""
        self._settle()
        for directory in self._root.glob("turn-*"):
            with suppress(BlockingIOError), _flock(directory, fcntl.LOCK_EX | fcntl.LOCK_NB):
                remove_tree(directory)
        if not any(self._root.glob("turn-*")):
            remove_tree(self._root)

    def _settle(self) -> None:
        if not (self._root.is_dir() and self._file.is_file()):
            return
        names = [(UntrustedDirectory(it), self._inner) for it in self._root.glob("turn-*")]
        names.append((UntrustedDirectory(self._root / "shared"), f"login/{self._name}"))
        last = self._last.stat() if self._last.exists() else self._file.stat()
        seen = [(directory, name, directory.stat(name)) for directory, name in names]
        for directory, name, found in seen:
            if found and found.st_ino != last.st_ino and _is_newer(found, self._file.stat(), last):
                self._take(directory, name)
        current, are_all_linked = self._file.stat(), True
        for directory, name, found in seen:
            # An empty file is one that is just being written.
            if not found or (found.st_ino != current.st_ino and found.st_size):
                are_all_linked &= self._give(directory, name)
        # Or a name that still had the old file would seem to have a new one.
        if are_all_linked and not (self._last.exists() and self._last.samefile(self._file)):
            self._last.unlink(missing_ok=True)
            os.link(self._file, self._last)

    def _take(self, directory: UntrustedDirectory, name: str) -> None:
        with tempfile.TemporaryDirectory(dir=self._root) as staging:
            directory.link_out(os.path.dirname(name), [self._name], Path(staging))
            if (taken := Path(staging, self._name)).exists():
                taken.chmod(0o600)
                taken.replace(self._file)

    def _give(self, directory: UntrustedDirectory, name: str) -> bool:
        """False if an agent has spoilt that directory."""
        with tempfile.TemporaryDirectory(dir=self._root) as staging:
            Path(staging, name).parent.mkdir(exist_ok=True)
            os.link(self._file, Path(staging, name))
            with suppress(OSError):
                directory.move_in(UntrustedDirectory(Path(staging)), name)
                return True
        return False

    def _locked(self) -> AbstractContextManager[None]:
        """Against the Account's other turns, on any host of this machine."""
        return _flock(self._file.parent, fcntl.LOCK_EX)


def _is_newer(theirs: os.stat_result, real: os.stat_result, last: os.stat_result) -> bool:
    """Times decide only if the real one has been replaced as well."""
    is_written = stat.S_ISREG(theirs.st_mode) and theirs.st_size > 0
    is_later = real.st_ino == last.st_ino or theirs.st_mtime_ns > real.st_mtime_ns
    return is_written and is_later


@contextmanager
def _flock(directory: Path, how: int) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        # Closing is not enough while a child that another thread has forked has yet to exec.
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)
