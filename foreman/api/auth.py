"""Who is calling the API, and what a call must pass. On the home's socket that is the home's
secret. Over TCP it is a current token, a role that covers it, and its rate limit. Only a digest of
each token is stored.
"""

import secrets
import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any
from urllib.parse import unquote

import structlog
from grpc import ServicerContext, StatusCode
from sqlalchemy import Connection, Row, func, or_, select, update
from sqlalchemy.dialects.postgresql import insert

from foreman.api.roles import JOIN, CallLimit, Role, TokenHolder, only_reads, role_needed
from foreman.db.rows import typed
from foreman.db.tables import NOW, api_tokens
from foreman.errors import BadInput, ForemanError
from foreman.fleet import credentials
from foreman.model.secrets.digest import digest_of
from foreman.plane import ControlPlane

log = structlog.get_logger()


PREFIX = "opsee_"

_token = api_tokens.c
_UNREVOKED = _token.revoked_at.is_(None)


@dataclass(frozen=True)
class TokenRow:
    id: int
    name: str
    role: Role
    created_by: str
    created_at: datetime
    expires_at: datetime | None
    last_used_at: datetime | None


class CallRefused(ForemanError):
    def __init__(self, code: StatusCode, reason: str) -> None:
        super().__init__(reason)
        self.code = code


class RemoteContext:
    """The context of a call that came with a valid token."""

    def __init__(self, context: ServicerContext, holder: TokenHolder) -> None:
        self._context = context
        self.holder = holder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


class AccessControl:
    def __init__(self, plane: ControlPlane) -> None:
        self._database = plane.database
        self._per_minute = plane.settings.api_calls_per_minute
        self._allowances = defaultdict[str, CallLimit](partial(CallLimit, self._per_minute))
        self._lock = threading.Lock()

    def admit(self, method: str, context: ServicerContext) -> RemoteContext:
        if method == JOIN:  # whose token is an invite's secret, and good for nothing else
            with self._database.transaction() as connection:
                _, name = credentials.invited(connection, bearer(context.invocation_metadata()))
            log.info("api.called", method=method, holder=name, peer=_peer(context))
            return RemoteContext(context, TokenHolder(name, Role.VIEWER))
        holder = self._holder(context)
        with self._lock:
            wait = self._allowances[holder.name].spend(time.monotonic())
        if wait:
            context.set_trailing_metadata((("retry-after", f"{wait:.3f}"),))
            raise CallRefused(
                StatusCode.RESOURCE_EXHAUSTED,
                f'Token "{holder.name}" is over its limit of {self._per_minute:,} calls a minute. '
                "Try again shortly, or raise api_calls_per_minute on the control plane.",
            )
        needed, about = role_needed(method), {"method": method, "holder": holder.name}
        if not holder.role.covers(needed):
            log.warning("api.denied", **about, peer=_peer(context))
            raise CallRefused(
                StatusCode.PERMISSION_DENIED,
                f'{method} needs the {needed} role, and token "{holder.name}" has the '
                f"{holder.role} role. Ask an admin for another token.",
            )
        if not only_reads(method):
            log.info("api.called", **about, peer=_peer(context))
        return RemoteContext(context, holder)

    def _holder(self, context: ServicerContext) -> TokenHolder:
        if secret := bearer(context.invocation_metadata()):
            with self._database.transaction() as connection:
                if holder := holder_of(connection, secret):
                    return holder
        raise CallRefused(
            StatusCode.UNAUTHENTICATED,
            "The token is missing, unknown, expired or revoked. An admin makes one with "
            "`opsee token create`, and `opsee login` takes it.",
        )


def _peer(context: ServicerContext) -> str:
    """The gateway names its end of the connection after the caller."""
    return unquote(context.peer().partition(":")[2])


def bearer(metadata: Any) -> str:
    scheme, _, secret = str(dict(metadata).get("authorization", "")).partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def is_same(offered: str, secret: str) -> bool:
    """In a time that gives nothing away."""
    return secrets.compare_digest(digest_of(offered), digest_of(secret))


def is_remote(context: ServicerContext | None) -> bool:
    return isinstance(context, RemoteContext)


def who(context: ServicerContext | None, claimed: str) -> str:
    """The name for the Run Record. Only the home's owner has its secret, and is believed."""
    return context.holder.name if isinstance(context, RemoteContext) else claimed


def role_of(context: ServicerContext | None) -> Role:
    return context.holder.role if isinstance(context, RemoteContext) else Role.ADMIN


def create(
    connection: Connection, holder: TokenHolder, by: str, lifetime: timedelta | None = None
) -> str:
    """Returns the secret, which cannot be had again."""
    secret = PREFIX + secrets.token_hex(24)
    row = insert(api_tokens).values(
        name=holder.name,
        role=holder.role,
        created_by=by,
        digest=digest_of(secret),
        expires_at=NOW + lifetime if lifetime else None,
    )
    if connection.scalar(row.on_conflict_do_nothing().returning(_token.id)) is None:
        raise BadInput(
            f'A token named "{holder.name}" already exists. Choose another name, or run: '
            f"opsee token revoke {holder.name}"
        )
    return secret


def holder_of(connection: Connection, secret: str) -> TokenHolder | None:
    """None for a token that is unknown, revoked or expired."""
    current = or_(_token.expires_at.is_(None), _token.expires_at > NOW)
    # Noted once a minute, so that a busy token's calls do not queue for its row.
    unnoted = or_(_token.last_used_at.is_(None), _token.last_used_at < NOW - timedelta(minutes=1))
    row = connection.execute(
        select(api_tokens, unnoted.label("unnoted")).where(
            _token.digest == digest_of(secret), _UNREVOKED, current
        )
    ).first()
    if row is None:
        return None
    if row.unnoted:
        connection.execute(update(api_tokens).where(_token.id == row.id).values(last_used_at=NOW))
    return TokenHolder(row.name, Role(row.role))


def unrevoked(connection: Connection) -> list[TokenRow]:
    rows = connection.execute(select(api_tokens).where(_UNREVOKED).order_by(_token.id))
    return [_typed(row) for row in rows]


def named(connection: Connection, name: str) -> TokenRow:
    this = select(api_tokens).where(func.lower(_token.name) == name.lower(), _UNREVOKED)
    if row := connection.execute(this).first():
        return _typed(row)
    raise BadInput(f'No token is named "{name}". See: opsee token list')


def revoke(connection: Connection, token_id: int) -> None:
    connection.execute(update(api_tokens).where(_token.id == token_id).values(revoked_at=NOW))


def _typed(row: Row[Any]) -> TokenRow:
    return typed(TokenRow, row, role=Role(row.role))
