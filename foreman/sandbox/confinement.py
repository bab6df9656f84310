"""How a machine confines its commands, and what it lends to every one."""

import json
import os
import re
import shutil
import stat
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

from cachetools import TTLCache, cachedmethod

from foreman.guard.program import now
from foreman.home import Home
from foreman.model.fleet.host import SandboxLevel
from foreman.model.fleet.network import read_sandbox_network
from foreman.model.secrets.environment import read_pass_env, untrusted_environment
from foreman.sandbox import managers
from foreman.sandbox.files import Access, Files
from foreman.sandbox.network.namespace import Namespaces
from foreman.sandbox.tool_settings import ToolSettings, read_tool_settings
from foreman.sandbox.toolchain import named_in, toolchain
from foreman.settings import Settings

_SERVERS_SETTINGS = ("opsee", "postgresql", "redis", "ssh", "letsencrypt")
# A token may be renewed, or a tool installed, under a running host.
_SECONDS_TO_KEEP = 10


class Confinement:
    def __init__(self, home: Home, settings: Settings, environ: Mapping[str, str]) -> None:
        self.environ = environ
        self.user_home = Path(environ.get("HOME") or Path.home())
        self.bubblewrap = os.path.abspath(shutil.which("bwrap", path=environ.get("PATH")) or "/")
        self.level = SandboxLevel.OFF
        # Why it is not a stronger one.
        self.problems: list[str] = []
        self.namespaces = Namespaces()
        self.pass_env = read_pass_env(settings.pass_env)
        self.lent_network = read_sandbox_network(settings.sandbox_network)
        # The directory of every Account.
        self.logins: frozenset[Path] = frozenset()
        self._lent = Files(self._paths(settings.sandbox_read), self._paths(settings.sandbox_write))
        self.lent_paths = frozenset((*self._lent.readable, *self._lent.writable))
        self.lent_to_write = self._lent.writable
        keys = self._paths(os.pathsep.join((settings.signing_key, settings.api_tls_key)))
        self._hidden = [home.path, home.sockets, self.user_home / ".ssh", *keys]
        self._kept: TTLCache[object, object] = TTLCache(32, _SECONDS_TO_KEEP)
        self._lock, self._refreshed = threading.Lock(), 0.0

    @property
    def user_config(self) -> Path:
        return Path(self.environ.get("XDG_CONFIG_HOME") or self.user_home / ".config")

    def is_lent_to_write(self, path: str) -> bool:
        return self._lent.access(os.path.realpath(path)) == Access.WRITE

    @cachedmethod(lambda self: self._kept, lambda _: None, lambda self: self._lock)
    def tool_settings(self) -> ToolSettings:
        return read_tool_settings(self.environ, untrusted_environment(self.environ, (), ()))

    def fingerprint(self) -> str:
        """It changes when a tool is installed or upgraded, or given other settings."""
        programs = map(Path, self.environ.get("PATH", os.defpath).split(os.pathsep))
        places = (*programs, *managers.installed(self.environ, self.user_home))
        ages = {str(it): it.stat().st_mtime_ns for it in places if os.path.exists(it)}
        facts = self.level, ages, self.tool_settings().copies, sorted(map(str, self.lent_paths))
        return sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()

    def keep_fresh(self) -> None:
        """Looks the toolchain up again before it expires, so that no command waits for that."""
        if self.level != SandboxLevel.OFF and now() - self._refreshed > _SECONDS_TO_KEEP / 2:
            self._refreshed = now()
            with self._lock:
                self._kept.clear()
            self.files()

    def files(self, search_path: str | None = None) -> Files:
        """The PATH is the operator's, never a command's: that may lead into a Workspace."""
        search_path = search_path or self.environ.get("PATH", os.defpath)
        # Looked up each time, since one may only just have been made.
        return self._files(search_path) | Files(hidden=[*self._hidden, *self.logins])

    @cachedmethod(lambda self: self._kept, lock=lambda self: self._lock)
    def _files(self, search_path: str) -> Files:
        tools = (
            *toolchain(search_path, self.user_home),
            *named_in(self.environ, self.user_home),
            *managers.installed(self.environ, self.user_home),
        )
        settings = self.tool_settings().files
        # Unless one is lent by name.
        hidden = {*_system_secrets(), *settings.hidden} - self.lent_paths
        return Files([*tools, *settings.readable], hidden=hidden) | self._lent

    def _paths(self, written: str) -> list[Path]:
        """A relative one is within the user's home."""
        named = filter(None, written.split(os.pathsep))
        return [self.user_home / re.sub(r"^~(/|$)", "", it) for it in named]


@cache
def _system_secrets() -> list[Path]:
    named = (Path("/etc", name) for name in _SERVERS_SETTINGS)
    return [it for it in (*named, *_not_for_everyone("/etc")) if os.access(it, os.R_OK)]


def _not_for_everyone(directory: str) -> Iterator[Path]:
    """Root would read them as their owner."""
    with suppress(OSError), os.scandir(directory) as entries:
        for entry in (it for it in entries if not it.is_symlink()):
            if not entry.stat().st_mode & stat.S_IROTH:
                yield Path(entry.path)
            elif entry.is_dir():
                yield from _not_for_everyone(entry.path)
