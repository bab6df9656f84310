"""Watching an install in a fresh Workspace: which files it reads, and which it writes."""

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISDIR

from inotify_simple import INotify, flags

# All that a confined command can write, within its Workspace.
PARTS = ("tree", "clone.git", "home", "tmp")
_POLL_MS = 50


class Watch:
    """Paths are from the Workspace's directory, such as `tree/package.json`."""

    def __init__(self, root: Path) -> None:
        self._root, self.began = root, time.time()
        self.directories: set[str] = set()
        self._files: dict[str, tuple[int, ...]] = {}
        waiting = list(PARTS)
        while waiting:
            self.directories.add(directory := waiting.pop())
            for path, found in self._entries(directory):
                if S_ISDIR(found.st_mode):
                    waiting.append(path)
                else:
                    self._files[path] = _version(found)
        self.read: set[str] = set()
        self.listed: set[str] = set()
        # False until a whole run has been seen.
        self.is_complete = False

    @contextmanager
    def reading(self) -> Iterator[None]:
        """The system may have no watches to spare, and then the install runs unwatched."""
        try:
            notifier = INotify()
        except OSError:
            yield
            return
        with notifier:
            places, done = self._watch_each(notifier), threading.Event()
            reader = threading.Thread(target=self._follow, args=(notifier, places, done))
            reader.start()
            try:
                yield
            finally:
                done.set()
                reader.join()

    def changes(self) -> tuple[list[str], list[str]]:
        """What is new or altered, with a new directory as one path; and what is gone."""
        made, kept = [], set(PARTS)
        for directory in sorted(self.directories):
            for path, found in self._entries(directory) if directory in kept else ():
                kept.add(path)
                if S_ISDIR(found.st_mode) != (path in self.directories):
                    made.append(path)
                    kept.remove(path)
                elif path not in self.directories and self._files.get(path) != _version(found):
                    made.append(path)
        return made, sorted((self.directories | self._files.keys()) - kept)

    def _watch_each(self, notifier: INotify) -> dict[int, str] | None:
        of_the_commit = (it for it in self.directories if it.startswith(("tree", "clone.git")))
        events = flags.OPEN | flags.ACCESS | flags.ATTRIB | flags.MOVED_FROM
        with suppress(OSError):
            return {notifier.add_watch(self._root / it, events): it for it in of_the_commit}
        return None

    def _follow(
        self, notifier: INotify, places: dict[int, str] | None, done: threading.Event
    ) -> None:
        while places is not None:
            is_last = done.is_set()
            for event in notifier.read(0 if is_last else _POLL_MS, read_delay=_POLL_MS):
                if event.mask & flags.Q_OVERFLOW:
                    return
                path = f"{places[event.wd]}/{event.name}".removesuffix("/")
                if path in self._files:
                    self.read.add(path)
                elif path in self.directories and event.mask & flags.ACCESS:
                    self.listed.add(path)
            if is_last:
                self.is_complete = True
                return

    def _entries(self, directory: str) -> list[tuple[str, os.stat_result]]:
        with os.scandir(self._root / directory) as entries:
            return [(f"{directory}/{it.name}", it.stat(follow_symlinks=False)) for it in entries]


def in_tree(paths: Iterable[str]) -> set[str]:
    """Those that are the repository's, from its root."""
    return {it.partition("/")[2] or "." for it in paths if it.partition("/")[0] == "tree"}


def _version(found: os.stat_result) -> tuple[int, ...]:
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_mode
