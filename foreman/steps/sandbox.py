"""What a sandboxed turn or command may see."""

import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from foreman.git.workspace.workspace import Workspace
from foreman.guard.running import Command
from foreman.guard.sandbox import Sandbox, find_bubblewrap
from foreman.guard.toolchain import named_by, toolchain
from foreman.home import Home
from foreman.model.account import Account, SourceKind
from foreman.steps.host_context import HostContext

# What `TurnRequest.confine` is.
Confine = Callable[[Command, Path, Sequence[Sequence[str]]], Command]

_SYSTEM_SECRETS = (
    "ssh ssl/private shadow shadow- gshadow gshadow- letsencrypt opsee postgresql redis"
)


def confine_command(host: HostContext, workspace: Workspace, command: Command) -> Command:
    return _sandbox(host, workspace, None).around(command) if host.settings.sandbox else command


def confine_turn(host: HostContext, where: Workspace | Path, account: Account) -> Confine | None:
    def confine(command: Command, scratch: Path, servers: Sequence[Sequence[str]]) -> Command:
        # Not the command's own words: a model's or a session's name may come from an agent.
        by_command = account.source_kind == SourceKind.COMMAND
        programs = [shlex.split(account.source) if by_command else [account.vendor], *servers]
        search_path = _search_path(host, account)
        files = [path for argv in programs for path in named_by(argv, search_path, _user(host))]
        return _sandbox(host, where, account).around(command, [scratch], files)

    return confine if host.settings.sandbox else None


def _sandbox(host: HostContext, where: Workspace | Path, account: Account | None) -> Sandbox:
    settings, user, fleet_home = host.settings, _user(host), Home(host.directory.parents[1])
    readable = [*toolchain(_search_path(host, account), user), *_paths(host, settings.sandbox_read)]
    writable = _paths(host, settings.sandbox_write)
    if isinstance(where, Workspace):
        # Kept, so that a Gate finds what the install cached, and a turn its session.
        home = where.path / "home"
        home.mkdir(exist_ok=True)
        writable += [where.tree, where.git_dirs[0], home]
        readable += [Path(where.env["GIT_CONFIG_GLOBAL"]), where.mirror.path / "objects"]
    else:
        home = Path("/tmp/home")
        writable.append(where)
    by_directory = account and account.source_kind == SourceKind.CONFIG_DIR
    own = [Path(account.source)] if account and by_directory else []
    hidden = [
        *(fleet_home.path, fleet_home.sockets, user / ".ssh"),
        *(path for path in host.logins if not any(path.resolve() == it.resolve() for it in own)),
        *(Path("/etc", name) for name in _SYSTEM_SECRETS.split()),
        *_paths(host, os.pathsep.join((settings.signing_key, settings.api_tls_key))),
    ]
    return Sandbox(find_bubblewrap(host.environ), readable, [*writable, *own], hidden, home)


def _search_path(host: HostContext, account: Account | None) -> str:
    """The operator's, never the command's: that may lead into a Workspace, and its links out."""
    return (account.env.get("PATH") if account else None) or host.environ.get("PATH", os.defpath)


def _user(host: HostContext) -> Path:
    return Path(host.environ.get("HOME") or Path.home())


def _paths(host: HostContext, written: str) -> list[Path]:
    """A relative one is within the user's home."""
    return [_user(host) / it.removeprefix("~/") for it in written.split(os.pathsep) if it]
