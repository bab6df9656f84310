"""Locks between the processes of one home. The kernel lets go of each when its holder dies."""

import fcntl
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from foreman.errors import ForemanError


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


class FileLock:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.fd)

    def take(self, *, shared: bool = False, within: float = 0) -> bool:
        def taken() -> bool:
            try:
                fcntl.flock(self.fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            return True

        return wait_until(taken, within)

    def release(self) -> None:
        fcntl.flock(self.fd, fcntl.LOCK_UN)

    def own(self) -> bool:
        """Takes the lock as a role, and leaves this process's id for `stop_holders`."""
        # Not at once: someone may only be looking, or a killed holder still going.
        if not self.take(within=1):
            return False
        os.pwrite(self.fd, f"{os.getpid():<16}".encode(), 0)
        return True


def is_held(path: Path) -> bool:
    with FileLock(path) as lock:
        return not lock.take(shared=True)


def signal_holder(path: Path, number: int = signal.SIGTERM) -> int | None:
    """The id is trusted only while the lock is held, so it cannot be a stranger's by now."""
    if not is_held(path) or not (written := path.read_text().strip()):
        return None
    with suppress(ProcessLookupError):
        os.kill(int(written), number)
        os.kill(int(written), signal.SIGCONT)
    return int(written)


def stop_holders(paths: list[Path], seconds: float) -> bool:
    """Whether there was anything to stop."""
    pids = [pid for path in paths if (pid := signal_holder(path))]
    for path in paths:
        with FileLock(path) as lock:
            if not lock.take(shared=True, within=seconds):
                signal_holder(path, signal.SIGKILL)
            if not lock.take(shared=True, within=5):
                raise ForemanError(f"The process that holds {path} will not stop.")
    # The lock goes a moment before its holder does.
    wait_until(lambda: all(map(_has_exited, pids)), 5)
    return bool(pids)


def _has_exited(pid: int) -> bool:
    import psutil  # only stopping needs it, and every command imports this module

    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
