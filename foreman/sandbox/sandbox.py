"""One Dispatch's sandbox. Its commands share a network, and each sees only its own files."""

import secrets
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from foreman.guard.running import Command
from foreman.model.fleet.host import SandboxLevel
from foreman.model.fleet.network import NetworkRules
from foreman.model.fleet.refusal import Refusal
from foreman.sandbox import bubblewrap, hints
from foreman.sandbox.confinement import Confinement
from foreman.sandbox.files import Files
from foreman.sandbox.home import SandboxHome
from foreman.sandbox.landlock.entry import Landlock
from foreman.sandbox.network.own import OwnNetwork
from foreman.sandbox.network.shared import Network


@dataclass(frozen=True)
class Site:
    """Where commands work. `private` is a directory of the host's, for their home and sessions."""

    private: Path
    files: Files = field(default_factory=Files)


class Sandbox:
    """With the sandbox off, it leaves each command as it is."""

    def __init__(self, confinement: Confinement, on_refusal: Callable[[Refusal], object]) -> None:
        self.confinement = confinement
        self.is_on = confinement.level != SandboxLevel.OFF
        self._on_refusal = on_refusal
        self._landlock = Landlock()
        self._network: Network | None = None
        self._homes: dict[Path, tuple[SandboxHome, str]] = {}
        self._lock, self._cleanup = threading.RLock(), ExitStack()

    @property
    def network(self) -> Network:
        """Not made before it is needed."""
        with self._lock:
            if self._network is None:
                self._network = self._new_network()
                self._cleanup.callback(self._network.close)
            return self._network

    def close(self) -> None:
        self._cleanup.close()

    def prepare(self, site: Site) -> None:
        """Makes its home and its network. Otherwise its first command does."""
        if self.is_on:
            self._home(site)
            _ = self.network

    def hidden_in(self, output: str, site: Site) -> Iterator[Refusal]:
        """The paths that a failed command complained of, and that a setting would lend it."""
        if self.is_on:
            home, user_home = self._home(site)[0].path, self.confinement.user_home
            yield from hints.hidden_paths(output, self._files_at(site), home, user_home)

    def _files_at(self, site: Site, search_path: str | None = None) -> Files:
        return self.confinement.files(search_path) | site.files | self._home(site)[0].files

    def confine(self, command: Command, site: Site, search_path: str | None = None) -> Command:
        if not self.is_on:
            return command
        (home, tmp), files = self._home(site), self._files_at(site, search_path)
        command = replace(command, env=home.environment(command.env, tmp, command.cwd))
        if not isinstance(network := self.network, OwnNetwork):
            return replace(command, enter=partial(self._landlock.enter, files))
        options = bubblewrap.options(files, home.tmp, home.resolver, command.cwd)
        argv = [self.confinement.bubblewrap, *options, *command.argv]
        return replace(command, argv=argv, enter=network.enter)

    @contextmanager
    def running(self, command: Command, site: Site, *, installs: bool) -> Iterator[Command]:
        """Landlock cannot add a registry's credential on the way out, so an install is given it."""
        is_given_them = installs and self.confinement.level == SandboxLevel.LANDLOCK
        if not (is_given_them and self.confinement.tool_settings().credentials):
            yield self.confine(command, site)
            return
        with tempfile.TemporaryDirectory(dir=site.private) as directory:
            added = self._home(site)[0].write_credentials(Path(directory))
            site = replace(site, files=site.files | Files([Path(directory)]))
            yield self.confine(replace(command, env={**command.env, **added}), site)

    def _new_network(self) -> Network:
        if self.confinement.level != SandboxLevel.BUBBLEWRAP:
            return Network()
        tools = self.confinement.tool_settings()
        private = [credential.place for credential in tools.credentials]
        lent = (*self.confinement.lent_network, *tools.destinations, *private)
        return OwnNetwork(
            self.confinement.namespaces.make(), NetworkRules(lent), tools, self._on_refusal
        )

    def _home(self, site: Site) -> tuple[SandboxHome, str]:
        """With the name by which its commands know its `tmp`."""
        with self._lock:
            if not ((known := self._homes.get(site.private)) and known[0].is_made()):
                home = SandboxHome(self.confinement, site.private)
                home.make()
                known = self._homes[site.private] = home, self._short_name(home.tmp)
            return known

    def _short_name(self, tmp: Path) -> str:
        """A socket's path must be short, and Landlock cannot put a directory at /tmp."""
        if self.confinement.level == SandboxLevel.BUBBLEWRAP:
            return "/tmp"
        link = Path(f"/tmp/opsee-{secrets.token_hex(6)}")
        link.symlink_to(tmp)
        self._cleanup.callback(link.unlink, missing_ok=True)
        return str(link)
