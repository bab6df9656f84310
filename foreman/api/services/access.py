"""Tokens, and who a caller is."""

from datetime import timedelta

import grpc

from foreman.api import auth
from foreman.api.auth import role_of, who
from foreman.api.generated import access_pb2 as pb
from foreman.api.generated.access_pb2_grpc import AccessServicer
from foreman.api.roles import Role, TokenHolder
from foreman.errors import BadInput
from foreman.model.fleet.account import check_name
from foreman.plane import ControlPlane
from foreman.text import rfc3339, storable, suggest

MAX_DAYS = 3650


class Access(AccessServicer):
    def __init__(self, plane: ControlPlane) -> None:
        self._database = plane.database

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


def _token(row: auth.TokenRow) -> pb.Token:
    return pb.Token(
        name=row.name,
        role=row.role,
        created_by=row.created_by,
        created_at=rfc3339(row.created_at),
        expires_at=rfc3339(row.expires_at) if row.expires_at else None,
        last_used_at=rfc3339(row.last_used_at) if row.last_used_at else None,
    )
