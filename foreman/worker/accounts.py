"""Which Accounts this host can run. A credential is looked for, and never opened."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace

from foreman.model.fleet.account import Account, SourceKind

# Lower-case Account names, each with this host's own source for it, if any. None lists them all.
Listed = Mapping[str, str | None] | None

# Read before the host moves to its home, so that a relative source means what its operator meant.
_STARTED_IN = os.getcwd()


def as_listed(account: Account, listed: Listed) -> Account:
    source = listed.get(account.name.lower()) if listed else None
    if source is None:
        return account
    if account.source_kind == SourceKind.CONFIG_DIR:
        source = os.path.normpath(os.path.join(_STARTED_IN, os.path.expanduser(source)))
    return replace(account, source=source)


def offers_of(
    accounts: Sequence[Account], listed: Listed, environ: Mapping[str, str]
) -> dict[int, str | None]:
    """Each listed Account's id, with the reason that it cannot run here, if there is one."""
    problems: dict[int, str | None] = {}
    logins: dict[str, str] = {}
    for account in accounts:
        if listed is not None and account.name.lower() not in listed:
            continue
        account = as_listed(account, listed)
        problem = _problem(account, environ)
        if problem is None and (login := _login(account, environ)):
            first = logins.setdefault(login, account.name)
            if first != account.name:
                problem = f'it is the same login as Account "{first}", whose cap it would double.'
        problems[account.id] = problem
    return problems


def _problem(account: Account, environ: Mapping[str, str]) -> str | None:
    kind, source = account.source_kind, account.source
    if kind == SourceKind.KEY_ENV and not environ.get(source, "").strip():
        return f"{source} is not set. Export it and start the host again."
    if kind == SourceKind.CONFIG_DIR and not (
        os.path.isdir(source) and os.access(source, os.R_OK | os.X_OK)
    ):
        return f"{source} is not a directory that the host can use."
    program = account.argv[0]
    in_workspace = "/" in program and not program.startswith("/")
    search_path = account.env.get("PATH") or environ.get("PATH")
    if not in_workspace and not shutil.which(program, path=search_path):
        return (
            f"the program {program} was not found. Install it, or start the host with it on PATH."
        )
    return None


def _login(account: Account, environ: Mapping[str, str]) -> str | None:
    if account.source_kind == SourceKind.CONFIG_DIR:
        return f"{account.vendor} {os.path.realpath(account.source)}"
    if account.source_kind == SourceKind.KEY_ENV:
        return f"{account.vendor} {environ[account.source].strip()}"
    return None
