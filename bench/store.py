"""The real store with no process behind it: the measure plays the hosts and calls the tick."""

from typing import Any
from uuid import uuid4

from bench.lab import Lab, plan
from foreman.api.generated import fleet_pb2
from foreman.api.generated import runs_pb2 as pb
from foreman.api.services.fleet import Foreman
from foreman.api.services.runs import Runs
from foreman.db import migrate
from foreman.fleet import accounts, hosts
from foreman.model.fleet.host import Incarnation
from foreman.plane import ControlPlane
from foreman.settings import Settings

LEASE_SECONDS = Settings().lease_seconds
_NO_CALL: Any = None
_NO_HOME: Any = None


class Store:
    def __init__(self, lab: Lab, name: str) -> None:
        self.url = lab.new_database(name)
        self.database = lab.connect(self.url)
        migrate.upgrade(self.database)
        self._autocommit = lab.connect(self.url, autocommit=True)
        self._plane = ControlPlane(_NO_HOME, Settings(), {}, self.database, lambda: None)

    def add_account(self, name: str, cap: int) -> int:
        account = fleet_pb2.Account(
            name=name, vendor="command", source_kind="command", source="true"
        )
        account.cap = cap
        Foreman(self._plane).AddAccount(account, _NO_CALL)
        with self.database.transaction() as connection:
            return accounts.by_name(connection, name).id

    def join(self, name: str, slots: int, offered: list[int]) -> Incarnation:
        """It counts as alive for an hour, or until it first renews."""
        with self.database.transaction() as connection:
            me = hosts.join(connection, uuid4(), name, slots, 3600, all_accounts=False)
            hosts.offer(connection, me.host_id, dict.fromkeys(offered))
        return me

    def submit(self, runs: int, tasks_each: int) -> None:
        for number in range(runs):
            content = plan(f"Run {number}", tasks_each).encode()
            file = pb.PlanFile(content=content, format="markdown", repository="/remote.git")
            Runs(self._plane).Submit(pb.SubmitRequest(plan=file), _NO_CALL)

    def execute(self, statement: str) -> None:
        with self._autocommit.transaction() as connection:
            connection.exec_driver_sql(statement)
