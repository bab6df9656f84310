"""What a turn has in its sandbox besides a Workspace: its programs, its Account and its gateway."""

import errno
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from foreman.guard.running import Command, LaunchFailed
from foreman.model.fleet.account import Account
from foreman.sandbox import accounts, acp
from foreman.sandbox.files import Files
from foreman.sandbox.keys import kept_outside
from foreman.sandbox.network.relay import Outside
from foreman.sandbox.sandbox import Sandbox, Site
from foreman.sandbox.tool_settings import authorities_in, proxies_in
from foreman.sandbox.toolchain import named_by
from foreman.vendors.acp.turn import BRIDGE
from foreman.vendors.protocol import Confine, Confined, McpServer


def confine_turn(sandbox: Sandbox, site: Site, account: Account, key: str | None) -> Confine | None:
    return partial(_confined, sandbox, site, account, key) if sandbox.is_on else None


@contextmanager
def _confined(
    sandbox: Sandbox,
    site: Site,
    account: Account,
    key: str | None,
    scratch: Path,
    servers: Sequence[McpServer],
) -> Iterator[Confined]:
    host, user_home = sandbox.confinement.environ, sandbox.confinement.user_home
    search_path = account.env.get("PATH") or host.get("PATH", os.defpath)
    # Not the command's own words: a model's or a session's name may come from an agent.
    programs = [account.argv, *(server.argv for server in servers)]
    if account.vendor == "acp":
        programs.append(BRIDGE)
        lending = acp.lend(account, site, search_path)
    else:
        lending = accounts.lend(account, site, sandbox.confinement)
    named = [path for argv in programs for path in named_by(argv, search_path, user_home)]
    named = [path for path in named if not sandbox.confinement.is_lent_to_write(str(path))]
    variables = [*host.items(), *account.env.items()]
    outside = Outside(proxies_in(variables), authorities_in(variables, user_home))
    with ExitStack() as stack:
        loan = _borrow(stack, lending)
        stack.enter_context(sandbox.network.lending([*loan.destinations, *acp.servers_of(account)]))
        inside = stack.enter_context(kept_outside(loan.account, key, sandbox.network, outside))
        wider = replace(site, files=site.files | loan.files | Files(named, [scratch]))
        yield Confined(*inside, partial(_around, sandbox, wider, search_path))


def _borrow(stack: ExitStack, lending: AbstractContextManager[accounts.Loan]) -> accounts.Loan:
    try:
        return stack.enter_context(lending)
    except OSError as error:
        if error.errno == errno.ENOSPC:
            raise
        raise LaunchFailed(f"the Account's directory cannot be lent to a turn: {error}") from None


def _around(sandbox: Sandbox, site: Site, search_path: str, command: Command) -> Command:
    """By its full name, so that no program which an agent has installed is taken for it."""
    name, *arguments = command.argv
    if not (
        program := shutil.which(str(command.cwd / name) if "/" in name else name, path=search_path)
    ):
        raise LaunchFailed(f"{name} could not be started: there is no such program")
    return sandbox.confine(replace(command, argv=[program, *arguments]), site, search_path)
