import os
import re
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest


def until(condition, what="the condition", seconds=120):
    """The condition's first true value. It outwaits a watcher's claim that a stall left behind."""
    asked_at = time.monotonic()
    deadline = asked_at + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"Gave up after {seconds}s waiting for {what}.")
        # A costly condition would otherwise take a core from the work that it waits for.
        time.sleep(min(0.03 + time.monotonic() - asked_at, 0.5))
        asked_at = time.monotonic()
    return value


# What a shell writes for `pid_in`. Under bubblewrap, its pid means nothing without its namespace.
PID = "$$ $(readlink /proc/self/ns/pid)"


def pid_in(file):
    written = until(lambda: file.exists() and file.read_text().split(), f"a pid in {file.name}")
    for pid in psutil.pids() if written[1:] else ():
        with suppress(OSError):
            inside = re.search(r"NSpid:.*\s(\d+)\n", Path(f"/proc/{pid}/status").read_text())[1]
            if [inside, os.readlink(f"/proc/{pid}/ns/pid")] == written:
                return pid
    [pid] = written
    return int(pid)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
