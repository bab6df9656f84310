import time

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


def pid_in(file):
    return int(until(lambda: file.exists() and file.read_text().strip(), f"a pid in {file.name}"))


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
