"""The free Slots and the hosts' room, used up as Dispatches are placed. Pure."""

from collections.abc import Iterable, Set
from uuid import UUID

from foreman.model.dispatch import Step
from foreman.model.fleet.account import AccountState, AccountStatus
from foreman.model.fleet.host import Host
from foreman.model.scheduling.pins import Preference, eligible, reviewers
from foreman.model.scheduling.schedule import (
    Reservation,
    Snapshot,
    Waiting,
    account_queue,
    host_queue,
)


class Capacity:
    """A host is known here by its place in the order of ids, which is far quicker to compare."""

    def __init__(self, snapshot: Snapshot, *, name_hosts: bool = False) -> None:
        self._snapshot, self._name_hosts = snapshot, name_hosts
        plain = {host: Host(host, "") for host in snapshot.room}
        hosts = plain | {host.id: host for host in snapshot.hosts}
        self._hosts = [hosts[host] for host in sorted(hosts)]
        self._places = {host.id: place for place, host in enumerate(self._hosts)}
        self._room = {self._places[host]: room for host, room in snapshot.room.items()}
        self._with_room = {host for host, room in self._room.items() if room > 0}
        self._active = [s for s in snapshot.accounts if s.state == AccountState.ACTIVE]
        self._by_id = {status.account.id: status.account for status in snapshot.accounts}
        self._free = {status.account.id: status.free_slots for status in self._active}
        self._kept_back = {s.account.id: s.account.reserve - s.verifying for s in self._active}
        self._offering = {
            status.account.id: {self._places[h] for h in status.hosts & self._places.keys()}
            for status in snapshot.accounts
        }
        # Most Dispatches ask the same as the one before, and a large fleet is slow to search.
        self._options: dict[tuple[object, ...], tuple[list[AccountStatus], set[int]]] = {}
        for account_id in snapshot.unclaimed:
            self._take_room(self._offering.get(account_id, set()))

    def place(self, waiting: Waiting) -> Reservation | None:
        if waiting.step == Step.CHECK and (made := self._place_check(waiting)):
            return made
        home = None if waiting.judges else self._place_of_home(waiting)
        if home is not None and self._hosts[home].awaited:
            return None
        accounts, able = self._options_for(waiting)
        # Its session is worth a short wait, unless that host has already died under it.
        is_away = home is not None and home in self._room and self._hosts[home].silent
        if is_away and home not in able and not waiting.crashes:
            return None
        if waiting.runs_alone:
            return self._place_alone(waiting, able, accounts)
        if home is None or home not in able:
            return self._reserve(waiting, able, accounts)
        # A follow-up waits for its Workspace and its session, unless they cannot serve it at all.
        there = [status for status in accounts if home in self._offering[status.account.id]]
        session = [s for s in there if s.account.id == waiting.session_account_id]
        return self._reserve(waiting, {home}, session or there, directly=True)

    def _place_of_home(self, waiting: Waiting) -> int | None:
        return self._places.get(waiting.home_host_id) if waiting.home_host_id else None

    def _options_for(self, waiting: Waiting) -> tuple[list[AccountStatus], set[int]]:
        """The Accounts and the hosts that could take it."""
        run = self._snapshot.runs[waiting.run_id]
        preference = run.preference
        session = None if waiting.judges else waiting.session_account_id
        where = (waiting.needs, waiting.repository_id, waiting.failed_on)
        key = (
            waiting.needs_slot,
            waiting.step == Step.REVIEW,
            waiting.route,
            preference,
            run.budgeted(waiting),
            session,
            *where,
        )
        if key not in self._options:
            allowed = self._allowed(waiting, preference, session) if waiting.needs_slot else []
            self._options[key] = allowed, self._able(waiting, allowed)
        return self._options[key]

    def _best_first(self, waiting: Waiting, usable: Iterable[AccountStatus]) -> list[AccountStatus]:
        """The Run's own Account, and then the one with the most free Slots. For a review, any but
        the author's comes before that, and another vendor's before all."""
        preference = self._snapshot.runs[waiting.run_id].preference
        first = preference.name if preference else None
        accounts = sorted(
            usable,
            key=lambda s: (s.account.name != first, -len(self._free[s.account.id]), s.account.id),
        )
        if author := self._by_id.get(waiting.author_id or 0):
            vendor = author.true_vendor
            accounts.sort(key=lambda s: (s.account.true_vendor == vendor, s.account == author))
        return accounts

    def _allowed(
        self, waiting: Waiting, preference: Preference | None, session: int | None
    ) -> list[AccountStatus]:
        """An overflow Account serves when no other can, and not when the others are only busy."""
        first = preference.name if preference else None
        budgeted = self._snapshot.runs[waiting.run_id].budgeted(waiting)
        willing = reviewers(self._active) if waiting.step == Step.REVIEW else self._active
        allowed = eligible(waiting.route, preference, willing, budgeted)
        regular = [s for s in allowed if not s.account.sharing.overflow or s.account.name == first]
        if len(regular) < len(allowed) and self._able(waiting, regular):
            return [s for s in allowed if s in regular or s.account.id == session]
        return allowed

    def _able(self, waiting: Waiting, accounts: Iterable[AccountStatus]) -> set[int]:
        """One that is silent, or has failed this Task or its repository, only if all are so."""
        able = {host for host in self._room if not self._hosts[host].lacks(waiting.needs)}
        if waiting.needs_slot:
            able &= {host for status in accounts for host in self._offering[status.account.id]}
        able = {h for h in able if self._hosts[h].id not in waiting.failed_on} or able
        able = {h for h in able if not self._hosts[h].silent} or able
        return {h for h in able if not self._hosts[h].has_failed(waiting.repository_id)} or able

    def _place_check(self, waiting: Waiting) -> Reservation | None:
        """On a draining host, so that it can prove itself before it is given work."""
        for host in self._hosts:
            is_free = host.live and host.used < host.slots and not host.unfit
            if host.draining and is_free and not host.lacks(waiting.needs):
                return Reservation(waiting.id, host_queue(host.id), host_id=host.id)
        return None

    def _place_alone(
        self, waiting: Waiting, able: Set[int], accounts: list[AccountStatus]
    ) -> Reservation | None:
        """Takes the emptiest host out of service, and starts there once it is empty."""

        def used(host: int) -> tuple[int, bool]:
            return self._hosts[host].slots - self._room[host], host != self._place_of_home(waiting)

        if (host := min(sorted(able), key=used, default=None)) is None:
            return None
        made = None if used(host)[0] else self._reserve(waiting, {host}, accounts, directly=True)
        del self._room[host]
        self._with_room.discard(host)
        self._options.clear()
        return made

    def _reserve(
        self,
        waiting: Waiting,
        able: Set[int],
        accounts: list[AccountStatus],
        *,
        directly: bool = False,
    ) -> Reservation | None:
        if not waiting.needs_slot:
            host = self._take_room(able)
            return Reservation(waiting.id, host_queue(host), host_id=host) if host else None
        if not (with_room := self._with_room & able):
            return None
        verifies = waiting.step == Step.VERIFY
        usable = (
            status
            for status in accounts
            if self._has_a_slot(status.account.id, verifies=verifies)
            and not with_room.isdisjoint(self._offering[status.account.id])
        )
        if not (best := self._best_first(waiting, usable)):
            return None
        account = best[0].account
        offering = self._offering[account.id]
        hosts = offering & able
        prepared = self._places.get(waiting.prepared_on) if waiting.prepared_on else None
        if prepared is not None and prepared in offering & with_room:
            hosts = {prepared}
        host, slot = self._take_room(hosts), self._free[account.id].pop(0)
        assert host
        self._kept_back[account.id] -= verifies
        # Every host that offers an Account reads its queue, so any of them must do.
        if directly or self._name_hosts or hosts != offering or host == waiting.prepared_on:
            return Reservation(waiting.id, host_queue(host), account.id, slot, host)
        return Reservation(waiting.id, account_queue(account), account.id, slot)

    def _has_a_slot(self, account_id: int, *, verifies: bool) -> bool:
        kept_back = 0 if verifies else max(0, self._kept_back[account_id])
        return len(self._free[account_id]) > kept_back

    def _take_room(self, hosts: Set[int]) -> UUID | None:
        host = max(sorted(self._with_room & hosts), key=self._room.__getitem__, default=None)
        if host is None:
            return None
        self._room[host] -= 1
        if not self._room[host]:
            self._with_room.remove(host)
        return self._hosts[host].id
