"""Tokens, invites, and who a caller is."""

from datetime import timedelta
from importlib.metadata import version

import grpc

from foreman.api import auth
from foreman.api.auth import bearer, role_of, who
from foreman.api.fleet_authority import addresses_of, authority_of
from foreman.api.generated import access_pb2 as pb
from foreman.api.generated.access_pb2_grpc import AccessServicer
from foreman.api.hosts_port import remember_port
from foreman.api.roles import Role, TokenHolder
from foreman.broker import database_number
from foreman.db.migrate import REVISION
from foreman.errors import BadInput, ForemanError
from foreman.fleet import credentials
from foreman.model.fleet.account import check_name
from foreman.model.fleet.endpoint import Endpoint
from foreman.model.fleet.invite import Invite
from foreman.plane import ControlPlane
from foreman.text import clip, one_line, rfc3339, storable, suggest

MAX_DAYS = 3650
_INVITE_SECONDS, _LONGEST_INVITE_DAYS = 3600, 7


class Access(AccessServicer):
    def __init__(self, plane: ControlPlane) -> None:
        self._plane, self._database = plane, plane.database

    def GetCaller(self, request: pb.CallerRequest, context: grpc.ServicerContext) -> pb.Caller:
        return pb.Caller(name=who(context, request.user), role=role_of(context))

    def CreateToken(
        self, request: pb.CreateTokenRequest, context: grpc.ServicerContext
    ) -> pb.NewToken:
        check_name(request.name, "a token")
        if request.role not in list(Role):
            raise BadInput(f'Unknown role "{request.role}". {suggest(request.role, Role)}')
        if request.HasField("days") and not 1 <= request.days <= MAX_DAYS:
            raise BadInput(f"A token lasts from 1 to {MAX_DAYS} days, not {request.days}.")
        holder, by = (
            TokenHolder(request.name, Role(request.role)),
            storable(who(context, request.user)),
        )
        with self._database.transaction() as connection:
            secret = auth.create(connection, holder, by, timedelta(days=request.days) or None)
            return pb.NewToken(token=_token(auth.named(connection, holder.name)), secret=secret)

    def ListTokens(
        self, request: pb.ListTokensRequest, context: grpc.ServicerContext
    ) -> pb.TokenList:
        with self._database.transaction() as connection:
            return pb.TokenList(tokens=map(_token, auth.unrevoked(connection)))

    def RevokeToken(
        self, request: pb.RevokeTokenRequest, context: grpc.ServicerContext
    ) -> pb.Token:
        check_name(request.name, "a token")
        with self._database.transaction() as connection:
            row = auth.named(connection, request.name)
            auth.revoke(connection, row.id)
        return _token(row)

    def InviteHost(self, request: pb.InviteRequest, context: grpc.ServicerContext) -> pb.NewInvite:
        check_name(request.name, "a host")
        seconds = request.seconds if request.HasField("seconds") else _INVITE_SECONDS
        if not 1 <= seconds <= _LONGEST_INVITE_DAYS * 86_400:
            raise BadInput(f"An invite lasts from a second to {_LONGEST_INVITE_DAYS} days.")
        if not (port := self._plane.endpoint):
            raise ForemanError(
                "The fleet has no port for a host to join on. Run `opsee foreman down`, and then: "
                "opsee foreman up --detach --api 0.0.0.0:7443"
            )
        addresses = [_address(request.address, port)] if request.address else addresses_of(port)
        fingerprint, by = authority_of(self._plane.home).digest.hex(), who(context, request.user)
        with self._database.transaction() as connection:
            secret, expires_at = credentials.invite(
                connection, request.name, storable(by), timedelta(seconds=seconds)
            )
        return pb.NewInvite(
            name=request.name,
            invite=Invite(addresses, fingerprint, secret).text,
            expires_at=rfc3339(expires_at),
            fingerprint=fingerprint,
            addresses=map(str, addresses),
        )

    def JoinFleet(
        self, request: pb.JoinRequest, context: grpc.ServicerContext
    ) -> pb.HostCredential:
        if request.schema != REVISION:
            theirs = clip(one_line(f"{request.version} (schema {request.schema})"), 80)
            raise ForemanError(
                f"This machine has opsee {theirs}, which is too "
                f"{'old' if request.schema < REVISION else 'new'} for a fleet that runs "
                f"{version('opsee-foreman')} (schema {REVISION}). Install that release here. "
                "The invite has not been used."
            )
        secret = bearer(context.invocation_metadata())
        number = database_number(self._plane.settings.broker_url)
        with self._database.transaction() as connection:
            _, name = credentials.invited(connection, secret)
            if request.HasField("name") and request.name.lower() != name.lower():
                raise BadInput(f'That invite is for the host "{name}". Leave out --name.')
            own_secret = credentials.redeem(connection, secret)
            remember_port(connection, self._plane.home, self._plane.endpoint)
        return pb.HostCredential(name=name, secret=own_secret, broker_database=number)

    def RevokeHost(
        self, request: pb.RevokeHostRequest, context: grpc.ServicerContext
    ) -> pb.RevokeHostRequest:
        check_name(request.name, "a host")
        credentials.revoke(self._database, request.name)
        with self._database.transaction() as connection:
            remember_port(connection, self._plane.home, self._plane.endpoint)
        self._plane.ask_for_tick()
        return request


def _address(written: str, port: Endpoint) -> Endpoint:
    """HOST:PORT, or a host alone."""
    has_port = written.rpartition(":")[2].isdigit()
    return Endpoint.parse(written if has_port else f"{written}:{port.port}")


def _token(row: auth.TokenRow) -> pb.Token:
    return pb.Token(
        name=row.name,
        role=row.role,
        created_by=row.created_by,
        created_at=rfc3339(row.created_at),
        expires_at=rfc3339(row.expires_at) if row.expires_at else None,
        last_used_at=rfc3339(row.last_used_at) if row.last_used_at else None,
    )
