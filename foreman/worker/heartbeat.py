"""Renewing all of a host's leases, in one statement on a connection of its own."""

import threading
import time

import structlog

from foreman.db.database import Database
from foreman.errors import Unavailable
from foreman.fleet import hosts
from foreman.guard.lease import Lease, LeaseTerms
from foreman.guard.program import now
from foreman.model.fleet.host import Incarnation
from foreman.model.fleet.invite import REVOKED

log = structlog.get_logger()

_RETRY_SECONDS = 0.2


class Heartbeat(threading.Thread):
    """Ends only when the host is revoked, or a later start of it has taken over."""

    def __init__(
        self, database_url: str, me: Incarnation, terms: LeaseTerms, leases: dict[int, Lease]
    ) -> None:
        super().__init__(name="heartbeat", daemon=True)
        # Not the shared pool: after a restart, each of its connections would cost a beat.
        self._database = Database(database_url, connections=1, autocommit=True)
        self._me = me
        self._terms = terms
        self._leases = leases
        self._failing = self.is_refused = False
        self._renewed_at = now()

    @property
    def is_getting_through(self) -> bool:
        """A request that hangs raises no error, so silence counts too."""
        return not self._failing and now() - self._renewed_at < self._terms.seconds / 2

    def run(self) -> None:
        while True:
            try:
                if not self._renew():
                    return
                self._failing, self._renewed_at = False, now()
            except Unavailable as error:
                if not self._failing:
                    log.warning("heartbeat.failing", reason=str(error))
                self._failing, self.is_refused = True, REVOKED in str(error)
            if self.is_refused:  # for good, so no write is worth trying again
                for lease in self._leases.copy().values():
                    lease.lose()
                return
            time.sleep(_RETRY_SECONDS if self._failing else self._terms.renew_every)

    def _renew(self) -> bool:
        leases = {token: lease for token, lease in self._leases.copy().items() if lease.held}
        asked_at = now()
        with self._database.transaction() as connection:
            renewed = hosts.renew(connection, self._me, leases, self._terms.seconds)
        for token, lease in leases.items():
            if renewed and token in renewed:
                lease.extend(self._terms.deadline(asked_at))
            else:
                lease.lose()
        return renewed is not None
