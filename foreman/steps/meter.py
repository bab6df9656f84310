"""A running turn's usage, stored as it grows, and held against the limits on it."""

from collections.abc import Sequence
from functools import partial
from typing import Self
from uuid import UUID

from sqlalchemy import Connection

from foreman.errors import Unavailable
from foreman.fleet import accounts, allowances
from foreman.guard.program import now
from foreman.model.fleet.account import Account
from foreman.model.scheduling.budget import Balance, Measure, Spent, why_stop
from foreman.model.turn import Usage
from foreman.queue.record import turns
from foreman.steps.job import Job
from foreman.vendors.protocol import VendorTurn
from foreman.vendors.runner import TURNS

_RETRY_SECONDS = 1.0


class Meter:
    def __init__(self, job: Job, account: Account, turn_id: UUID) -> None:
        self.held_usd: float | None = None
        self._job, self._account, self._turn_id = job, account, turn_id
        self._left: Sequence[Balance] = ()
        self._turn: VendorTurn | None = None
        self._stored = Usage()
        self._retry_at = 0.0

    def admit(self, connection: Connection) -> str | None:
        """Why the turn may not start. Others may have spent since the tick gave it its Slot."""
        account = accounts.by_id(connection, self._account.id)
        which = self._job.claim.run_id, account, self._turn_id
        if TURNS[account.vendor].keeps_to_a_cost:
            self.held_usd = allowances.set_aside(connection, *which)
        self._left = allowances.left_for(connection, *which)
        return why_stop(self._left, Spent(), {it for it in Measure if account.blind_to(it)})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if (turn := self._turn) and turn.usage != self._stored and self._job.lease.held:
            self._job.record(partial(self._store, turn))

    def read(self, turn: VendorTurn) -> str | None:
        """Why the turn must stop. During an outage, the limits are as they were last seen."""
        self._turn, usage = turn, turn.usage
        if usage != self._stored and now() >= self._retry_at:
            try:
                with self._job.host.database.transaction() as connection:
                    self._store(turn, connection)
                # Only once that is committed, or two turns could each miss the other's spend.
                with self._job.host.database.transaction() as connection:
                    account = accounts.by_id(connection, self._account.id)
                    which = self._job.claim.run_id, account, self._turn_id
                    self._left = allowances.left_for(connection, *which)
                self._stored = usage
            except Unavailable:
                self._retry_at = now() + _RETRY_SECONDS
        used = Spent(usage.cost_usd or 0, usage.total_tokens or 0)
        return why_stop(self._left, used, turn.unreported, self.held_usd)

    def _store(self, turn: VendorTurn, connection: Connection) -> None:
        model, claim = turn.model or self._account.model, self._job.claim
        turns.count(connection, claim, self._turn_id, model, turn.usage, turn.cost_estimated)
