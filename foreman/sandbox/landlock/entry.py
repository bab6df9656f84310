"""The way in under Landlock: a ruleset for files, and a filter for what Landlock does not cover."""

import os
import socket
from functools import cache, partial

from foreman.sandbox import seccomp
from foreman.sandbox.files import Files
from foreman.sandbox.landlock import paths, ruleset, signals, sockets


class Landlock:
    """One Dispatch's. Its commands may signal each other, and use each other's sockets."""

    def __init__(self) -> None:
        self._guards: set[int] = set()
        self._abstract_sockets: set[bytes] = set()

    def enter(self, files: Files) -> socket.socket:
        rules = ruleset.create(files)
        handlers: dict[str, seccomp.Handler] = {
            "socket": sockets.create,
            "connect": partial(sockets.connect, files, self._abstract_sockets),
            "bind": partial(sockets.bind, rules, self._abstract_sockets),
            "ioctl": paths.open_terminal,
        }
        handlers |= dict.fromkeys(paths.MODE_CALLS, partial(paths.change_mode, files))
        handlers |= dict.fromkeys(paths.ACCESS_CALLS, partial(paths.may_write, files))
        handlers |= dict.fromkeys(signals.CALLS, partial(signals.send, self._guards))

        def on_end(guard: int) -> None:
            self._guards.discard(guard)
            os.close(rules)

        return seccomp.open_entry(_filter(), [rules], handlers, self._guards.add, on_end)


@cache
def _filter() -> bytes:
    rules = (*seccomp.COMMON_RULES, *paths.RULES, *sockets.RULES, *signals.RULES)
    return seccomp.compile_filter(rules)
