"""The children this process started itself, so that any other can be known for a stray.

A guard that is killed leaves its tree behind. An owner that adopts orphans inherits that tree,
and ends it before giving the Slot back.
"""

import subprocess
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from foreman.guard import program

_lock = threading.Lock()
_started: set["subprocess.Popen[bytes]"] = set()
_adopting = False


def adopt_strays() -> None:
    """From here on, every child of this process must come from `spawn`."""
    global _adopting
    program.adopt_orphans()
    _adopting = True


def spawn(argv: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    """In a session of its own: it has no terminal to prompt on, and Ctrl-C does not reach it."""
    with _lock:
        _started.difference_update([child for child in _started if child.returncode is not None])
        child = subprocess.Popen(argv, start_new_session=True, **options)
        _started.add(child)
    return child


def output_of(argv: Sequence[str], environ: Mapping[str, str], seconds: float) -> str:
    """Of one of the operator's own programs. Empty if it fails or takes too long."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with spawn(argv, env=environ, cwd="/", **pipes) as process:
        try:
            said, _ = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            process.kill()
            return ""
    return "" if process.returncode else said.decode(errors="replace").strip()


def kill_strays() -> None:
    if _adopting:
        with _lock:
            program.kill_children({child.pid for child in _started if child.returncode is None})
