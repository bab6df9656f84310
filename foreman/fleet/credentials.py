"""Invites, and the credential that a host gets for one. Only their digests are stored."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection, Update, func, insert, select, update

from foreman.db import host_roles
from foreman.db.database import Database
from foreman.db.tables import NOW, host_credentials
from foreman.errors import BadInput, NotAllowed
from foreman.fleet import hosts
from foreman.model.secrets.digest import digest_of
from foreman.text import rfc3339

_row = host_credentials.c
_UNREVOKED = _row.revoked_at.is_(None)
_UNUSED = _row.digest.is_(None)
_ANOTHER = "For a new one, run this on the control plane: opsee foreman host invite"


@dataclass(frozen=True)
class Credential:
    id: int
    name: str
    role: str


def invite(connection: Connection, name: str, by: str, lasting: timedelta) -> tuple[str, datetime]:
    """The secret and when it expires. It takes the place of an unused one for that name."""
    host_roles.take_turn(connection)
    host_roles.prepare(connection)
    named = func.lower(_row.name) == name.lower()
    connection.execute(_revoking().where(named, _UNUSED))
    if connection.scalar(select(_row.id).where(named, _UNREVOKED)):
        raise BadInput(
            f'Host "{name}" has joined already. Choose another name, or first end its access: '
            f"opsee foreman host revoke {name}"
        )
    secret = secrets.token_hex(16)
    row = insert(host_credentials).values(
        name=name, created_by=by, invite_digest=digest_of(secret), expires_at=NOW + lasting
    )
    return secret, connection.execute(row.returning(_row.expires_at)).scalar_one()


def invited(connection: Connection, secret: str) -> tuple[int, str]:
    """The id and the host's name, of an invite that can still be used."""
    found = select(host_credentials, (_row.expires_at <= NOW).label("expired"))
    row = connection.execute(found.where(_row.invite_digest == digest_of(secret))).first()
    if row is None:
        raise NotAllowed(f"The fleet does not know that invite. {_ANOTHER} NAME")
    if row.digest:
        raise NotAllowed(
            f"That invite has been used, and works only once. If it was not you who used it, run "
            f"`opsee foreman host revoke {row.name}`. {_ANOTHER} NAME"
        )
    if row.revoked_at:
        raise NotAllowed(f"That invite was revoked or replaced. {_ANOTHER} {row.name}")
    if row.expired:
        raise NotAllowed(f"That invite expired at {rfc3339(row.expires_at)}. {_ANOTHER} {row.name}")
    return row.id, row.name


def redeem(connection: Connection, invite_secret: str) -> str:
    """Returns the host's own secret."""
    host_roles.take_turn(connection)
    (row_id, name), secret = invited(connection, invite_secret), secrets.token_hex(24)
    given = {"digest": digest_of(secret), "role": host_roles.create(connection, secret)}
    this = update(host_credentials).where(_row.id == row_id, _UNREVOKED)
    if not connection.execute(this.values(given)).rowcount:
        raise NotAllowed(f"That invite was revoked. {_ANOTHER} {name}")
    return secret


def holder_of(connection: Connection, secret: str) -> Credential | None:
    found = select(_row.id, _row.name, _row.role).where(_row.digest == digest_of(secret))
    row = connection.execute(found.where(_UNREVOKED)).first()
    return Credential(*row) if row and host_roles.exists(connection, row.role) else None


def current_among(connection: Connection, ids: Collection[int]) -> set[int]:
    return set(connection.scalars(select(_row.id).where(_row.id.in_(ids), _UNREVOKED)))


def names(connection: Connection) -> list[str]:
    """Of the hosts that have a credential."""
    joined = select(_row.name).where(_UNREVOKED, ~_UNUSED).order_by(_row.id)
    return list(connection.scalars(joined))


def revoke(database: Database, name: str) -> None:
    """Its credential, or its unused invite. That commits first, and no host can hold it up."""
    with database.transaction() as connection:
        named = _revoking().where(func.lower(_row.name) == name.lower())
        if not connection.execute(named).rowcount:
            have = ", ".join(names(connection)) or "None"
            raise BadInput(
                f'No host named "{name}" has an invite or a credential. Those that joined by '
                f"invite: {have}. To shut out a host that has the servers' own passwords, change "
                "those."
            )
    with database.transaction() as connection:
        _drop_revoked(connection)


def bring_up_to_date(connection: Connection) -> None:
    """At each start, since a migration may have added a table, and a restore keeps no rights."""
    _drop_revoked(connection)
    for row in connection.execute(select(_row.id, _row.role).where(_UNREVOKED, ~_UNUSED)).all():
        if host_roles.exists(connection, row.role):
            host_roles.grant(connection, row.role)
        else:  # revoked since the backup was made, or this is another server
            connection.execute(_revoking().where(_row.id == row.id))


def withdraw_invites(connection: Connection) -> None:
    """After a restore, since any may have been used since the backup."""
    connection.execute(_revoking().where(_UNUSED))


def _drop_revoked(connection: Connection) -> None:
    host_roles.take_turn(connection)
    left = select(_row.id, _row.role).where(~_UNREVOKED, _row.role.is_not(None))
    for row_id, role in connection.execute(left).all():
        if host_roles.exists(connection, role):
            host_roles.drop(connection, role)
        hosts.retire(connection, role)
        connection.execute(update(host_credentials).where(_row.id == row_id).values(role=None))


def _revoking() -> Update:
    return update(host_credentials).where(_UNREVOKED).values(revoked_at=NOW)
