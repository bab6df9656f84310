"""Accounts whose command was defined over the network, and so by no host's own operator."""

from collections.abc import Sequence

from sqlalchemy import Connection, delete, insert, select

from foreman.db.tables import remote_commands
from foreman.model.fleet.account import Account


def note_origin(connection: Connection, account: Account, *, remote: bool) -> None:
    connection.execute(delete(remote_commands).where(remote_commands.c.account_id == account.id))
    if remote and account.own_command:
        connection.execute(insert(remote_commands).values(account_id=account.id))


def refusals(connection: Connection, accounts: Sequence[Account]) -> dict[int, str]:
    """For a host that names no Account: why it will not run each of these that is one."""
    if not any(account.own_command for account in accounts):
        return {}
    remote = set(connection.scalars(select(remote_commands.c.account_id)))
    return {
        account.id: "its command was set over the network, so a host must ask for it by name: "
        f"opsee foreman worker --account {account.name}"
        for account in accounts
        if account.id in remote
    }
