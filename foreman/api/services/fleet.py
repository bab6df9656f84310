"""The fleet: its status, Accounts, hosts and code hosts."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from grpc import ServicerContext
from sqlalchemy import Connection

from foreman.api import messages
from foreman.api.auth import is_remote
from foreman.api.generated import fleet_pb2 as pb
from foreman.api.generated.fleet_pb2_grpc import ForemanServicer
from foreman.fleet import (
    account_health,
    accounts,
    code_hosts,
    credentials,
    hosts,
    remote_commands,
)
from foreman.model.fleet.account import check_account
from foreman.model.fleet.host import Host
from foreman.model.forge import Server, declare
from foreman.plane import ControlPlane
from foreman.pull_requests import polling
from foreman.queue import reservations, runs
from foreman.scheduler import snapshots
from foreman.views import fleet

_HOSTS_ANSWER_SECONDS = 3


class Foreman(ForemanServicer):
    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane

    def GetStatus(self, request: pb.Nothing, context: ServicerContext) -> pb.Status:
        with self._plane.database.transaction() as connection:
            return messages.status(fleet.now(connection))

    def ListAccounts(self, request: pb.Nothing, context: ServicerContext) -> pb.AccountList:
        with self._plane.database.transaction() as connection:
            return pb.AccountList(accounts=map(messages.account, accounts.statuses(connection)))

    def AddAccount(self, request: pb.Account, context: ServicerContext) -> pb.Account:
        account = messages.account_from(request)
        check_account(account)
        with self._changing_accounts() as connection:
            accounts.add(connection, account)
            added = accounts.by_name(connection, account.name)
            remote_commands.note_origin(connection, added, remote=is_remote(context))
        # So that the reply says whether it works, and a submit that follows finds it offered.
        deadline = time.monotonic() + _HOSTS_ANSWER_SECONDS
        while True:
            with self._plane.database.transaction() as connection:
                if hosts.all_have_answered(connection) or time.monotonic() > deadline:
                    return _status(connection, account.name)
            time.sleep(0.05)

    def UpdateAccount(
        self, request: pb.UpdateAccountRequest, context: ServicerContext
    ) -> pb.Account:
        with self._changing_accounts() as connection:
            old = accounts.by_name(connection, request.name)
            new = replace(
                old,
                cap=request.cap if request.HasField("cap") else old.cap,
                model=(request.model or None) if request.HasField("model") else old.model,
                env={name: value for name, value in {**old.env, **request.env}.items() if value},
                limits=messages.limits_from(request.limits, old.limits),
                reserve=request.reserve if request.HasField("reserve") else old.reserve,
                sharing=messages.sharing_from(request.sharing, old.sharing),
                reports=messages.reports_from(request) if request.reports else old.reports,
                reviews=request.reviews if request.HasField("reviews") else old.reviews,
            )
            if request.reports or new.model != old.model:
                new = replace(new, unreported=())
            check_account(new)
            reservations.cancel_on_account(connection, old.id)
            accounts.save(connection, new)
            return _status(connection, new.name)

    def ResumeAccount(self, request: pb.AccountRequest, context: ServicerContext) -> pb.Account:
        with self._changing_accounts() as connection:
            account = accounts.by_name(connection, request.name)
            account_health.note_resume(connection, account, messages.caller(context, request.who))
            accounts.resume(connection, account)
            return _status(connection, request.name)

    def RemoveAccount(self, request: pb.AccountRequest, context: ServicerContext) -> pb.Account:
        with self._changing_accounts() as connection:
            account = accounts.by_name(connection, request.name)
            reservations.cancel_on_account(connection, account.id)
            removed = _status(connection, account.name)
            accounts.remove(connection, account)
            return removed

    def ListHosts(self, request: pb.Nothing, context: ServicerContext) -> pb.HostList:
        with self._plane.database.transaction() as connection:
            return _host_list(connection, hosts.present(connection))

    def DrainHost(self, request: pb.HostRequest, context: ServicerContext) -> pb.HostList:
        return self._change_host(partial(hosts.set_draining, draining=True), request)

    def UndrainHost(self, request: pb.HostRequest, context: ServicerContext) -> pb.HostList:
        return self._change_host(partial(hosts.set_draining, draining=False), request)

    def RemoveHost(self, request: pb.HostRequest, context: ServicerContext) -> pb.HostList:
        return self._change_host(hosts.remove, request)

    def AddForge(self, request: pb.CodeHost, context: ServicerContext) -> pb.CodeHost:
        server = declare(
            request.kind,
            request.url,
            request.token_env,
            request.app_id,
            allow_http=request.allow_http,
        )
        with self._plane.database.transaction() as connection:
            code_hosts.add(connection, server)
        return _code_host(server)

    def ListForges(self, request: pb.Nothing, context: ServicerContext) -> pb.CodeHosts:
        with self._plane.database.transaction() as connection:
            servers = code_hosts.declared(connection)
            failing = polling.problems(connection)
            located = [(code_hosts.location_of(connection, url), why) for url, why in failing]
        problems = {location.server: problem for location, problem in located if location}
        # One that is known by name is worth a line only when something is wrong with it.
        shown = dict.fromkeys([*servers, *problems])
        return pb.CodeHosts(forges=[_code_host(server, problems.get(server)) for server in shown])

    def RemoveForge(self, request: pb.RemoveForgeRequest, context: ServicerContext) -> pb.CodeHost:
        with self._plane.database.transaction() as connection:
            return _code_host(code_hosts.remove(connection, request.name))

    def _change_host(
        self, change: Callable[[Connection, str], list[Host]], request: pb.HostRequest
    ) -> pb.HostList:
        with self._changing() as connection:
            return _host_list(connection, change(connection, request.name))

    @contextmanager
    def _changing(self) -> Iterator[Connection]:
        """Under the schedule's lock, so that no tick reserves on the old terms afterwards."""
        with self._plane.database.transaction() as connection:
            snapshots.lock(connection)
            yield connection
        self._plane.ask_for_tick()

    @contextmanager
    def _changing_accounts(self) -> Iterator[Connection]:
        with self._changing() as connection:
            yield connection
            runs.wake_those_with_queued_work(connection)


def _status(connection: Connection, name: str) -> pb.Account:
    account = accounts.by_name(connection, name)
    statuses = accounts.statuses(connection)
    return messages.account(next(s for s in statuses if s.account.id == account.id))


def _code_host(server: Server, problem: str | None = None) -> pb.CodeHost:
    variable = server.token_variables[0]
    return pb.CodeHost(
        name=server.name,
        kind=server.kind,
        url=server.url,
        token_env=variable,
        problem=problem,
        app_id=server.app_id,
        allow_http=server.allow_http,
    )


def _host_list(connection: Connection, shown: list[Host]) -> pb.HostList:
    present = {host.name for host in hosts.present(connection)}
    absent = (name for name in credentials.names(connection) if name not in present)
    return pb.HostList(hosts=map(messages.host, shown), absent=absent)
