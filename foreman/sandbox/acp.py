"""What a confined Agent Client Protocol agent has of its Account: a login, and its own sessions."""

import shlex
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from foreman.guard.running import LaunchFailed
from foreman.model.fleet.account import Account, SourceKind
from foreman.model.fleet.network import Destination
from foreman.sandbox.accounts import Loan
from foreman.sandbox.files import Files
from foreman.sandbox.login import Login
from foreman.sandbox.sandbox import Site
from foreman.vendors.acp.agent import SESSIONS
from foreman.vendors.acp.turn import agent_of

# Of an agent that is not known. Anything else in its directory may be a secret or a conversation.
_SETTINGS = ("config.*", "settings.*", "AGENTS.md")


def servers_of(account: Account) -> list[Destination]:
    return [Destination(host, 443) for host in agent_of(account).hosts]


@contextmanager
def lend(account: Account, site: Site, search_path: str) -> Iterator[Loan]:
    agent, kept = agent_of(account), site.private / "sessions" / "acp"
    kept.mkdir(parents=True, exist_ok=True)
    inside = replace(_by_full_name(account, search_path), env={**account.env, SESSIONS: str(kept)})
    loan = Loan(inside, Files(writable=[kept]))
    with ExitStack() as stack:
        if agent.has_login and not agent.refreshes:
            loan.files |= Files([agent.login])
        elif agent.has_login:
            name = account.login_file or agent.login.name
            own, _ = stack.enter_context(Login(agent.login, name).lent())
            if not account.known_agent:
                _furnish(own, Path(account.source), agent.login, kept)
            loan.account = replace(inside, source=str(own))
            loan.files |= Files(writable=[own])
        yield loan


def _by_full_name(account: Account, search_path: str) -> Account:
    """So that no program which an agent has installed is taken for it."""
    name, *arguments = account.argv
    if not (program := shutil.which(name, path=search_path)):
        raise LaunchFailed(f"{name} could not be started: there is no such program")
    command = shlex.join([program, *arguments])
    if account.source_kind == SourceKind.COMMAND:
        return replace(account, source=command)
    return replace(account, command=command)


def _furnish(own: Path, theirs: Path, login: Path, kept: Path) -> None:
    for file in (it for pattern in _SETTINGS for it in theirs.glob(pattern)):
        if file.is_file() and file != login:
            shutil.copyfile(file, own / file.name)
    (own / "sessions").symlink_to(kept)
