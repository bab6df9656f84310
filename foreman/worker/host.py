"""A Worker host: it joins the fleet, offers Accounts, and carries out the Dispatches it claims."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from uuid import UUID, uuid4

import structlog
from sqlalchemy import Connection

from foreman.db import migrate
from foreman.db.database import Database, limit_lock_waits
from foreman.errors import AlreadyRunning, ForemanError, NotAllowed, Unavailable
from foreman.fleet import accounts, assignment, hosts, remote_commands
from foreman.git.config import replace_file
from foreman.git.runner import Git
from foreman.guard.children import adopt_strays, kill_strays
from foreman.guard.lease import Lease, LeaseTerms
from foreman.guard.program import now
from foreman.home import Home
from foreman.local.fleet_files import FleetFiles
from foreman.local.locks import FileLock, wait_until
from foreman.model.dispatch import Assignment
from foreman.model.fleet.account import SourceKind, check_name, check_source
from foreman.model.fleet.host import BROWSER, Drained, read_labels
from foreman.model.fleet.invite import REVOKED
from foreman.model.scheduling.schedule import account_queue, host_queue
from foreman.periodic import PeriodicJobs
from foreman.queue import lifecycle, reservations, runs
from foreman.sandbox import levels
from foreman.steps.host_context import HostContext
from foreman.steps.job import Job
from foreman.steps.verify.browser import find_browser
from foreman.worker.accounts import Listed, as_listed, offers_of
from foreman.worker.fitness import unfitness
from foreman.worker.heartbeat import Heartbeat
from foreman.worker.periodic import JOBS
from foreman.worker.prepared import PreparedDispatches
from foreman.worker.run_dispatch import carry_out, logging_for

log = structlog.get_logger()

_STOP_SECONDS = 15
_DYING_SECONDS = 2
# Or each connection of a frozen host would get the Run's lock in turn, and sit on it.
_LOCK_SECONDS = 2
_STOPPING = "its host was stopped"


class WorkerHost:
    def __init__(
        self,
        home: Home,
        name: str,
        listed: Listed,
        environ: Mapping[str, str],
        database_url: str,
        ask_for_tick: Callable[[], None],
        labels: Iterable[str] = (),
    ) -> None:
        check_name(name, "a host")
        settings = home.settings()
        has = read_labels([*labels, settings.host_labels])
        if find_browser(settings, environ):
            has |= {BROWSER}
        self._role = FileLock(FleetFiles(home).host(name))
        directory = self._role.path.parent
        if not self._role.own():
            raise AlreadyRunning(f'Host "{name}" is already running here. Choose another --name.')
        adopt_strays()
        self.database = Database(database_url, connections=4, lock_seconds=_LOCK_SECONDS)
        git = Git(directory, environ)
        confinement = levels.choose(home, settings, environ)
        self.cannot_confine = levels.why_unavailable(confinement)
        self._context = HostContext(
            _identity(directory),
            name,
            directory,
            environ,
            settings,
            self.database,
            git,
            confinement,
            ask_for_tick,
            labels=has | {confinement.level.label},
        )
        self._database_url = database_url
        self._terms = LeaseTerms(self._context.settings.lease_seconds)
        self._listed = listed
        self._leases = self._context.leases
        self._prepared = PreparedDispatches(self._context, self._terms, self._as_here)
        self._context.on_turn_end = self._prepared.expect_claim
        self._to_prepare: Sequence[int] = ()
        self._stopping = threading.Event()
        self._offered: dict[int, str | None] | None = None
        self._own_key_variables: frozenset[str] = frozenset()
        self._jobs = PeriodicJobs(JOBS, self._context)
        self._unfit: str | None = None
        self._reported_at = now()
        self._account_queues: set[str] = set()
        self.removed = False

    def join(self, slots: int, *, drained: Drained | None = None) -> None:
        with self.database.transaction() as connection:
            limit_lock_waits(connection, 0)
            for name in self._listed or ():
                account = as_listed(accounts.by_name(connection, name), self._listed)
                check_source(account.source_kind, account.source)
                if account.source_kind == SourceKind.KEY_ENV:
                    self._own_key_variables |= {account.source}
            runs.wake_those_with_queued_work(connection)
            # One transaction, so that it is never seen alive with the offers of its last start.
            host = self._context
            self._me = hosts.join(
                connection,
                host.id,
                host.name,
                slots,
                self._terms.seconds,
                all_accounts=self._listed is None,
                labels=host.labels,
                drained=drained,
            )
            [me] = hosts.named(connection, str(host.id))
            # Why it takes no work, as it starts.
            self.idle_because = self.cannot_confine or me.reason
            # The last start's guards stopped with it. A copy elsewhere stops at its next renewal.
            hosts.cut_leases_short(connection, host.id, self._terms.renew_every + _DYING_SECONDS)
            self._report(connection)
        self._heartbeat = Heartbeat(self._database_url, self._me, self._terms, self._leases)
        self._heartbeat.start()
        log.info("host.joined", host=self._context.name, incarnation=self._me.number)

    def keep_up(self, *, consuming: bool = True) -> None:
        """Called twice a second: Accounts, the disk and the fleet's orders change under a host."""
        if self._heartbeat.is_refused:
            raise NotAllowed(f'Host "{self._context.name}" has stopped: {REVOKED}.')
        if not self._heartbeat.is_alive():
            raise ForemanError(
                f'Host "{self._context.name}" can no longer renew its leases: a copy of it has '
                "started elsewhere, or the database was replaced."
            )
        self._context.disks.full()  # noted even while Postgres, perhaps on the same disk, is away
        self._jobs.start_due()
        try:
            with self.database.transaction() as connection:
                migrate.current_revision(connection)  # which refuses a newer release's schema
                self._report(connection, consuming=consuming)
        except Unavailable:
            self._offered = None
        self._prepared.follow(() if self._stopping.is_set() else self._to_prepare)

    def note_listening(self) -> None:
        with suppress(Unavailable), self.database.transaction() as connection:
            hosts.note_listening(connection, self._me)

    @property
    def queues(self) -> set[str]:
        """A host that could not claim must not take the wake-ups meant for any host."""
        able = self._heartbeat.is_getting_through and not self._stopping.is_set()
        return {host_queue(self._context.id), *(self._account_queues if able else ())}

    @property
    def id(self) -> UUID:
        return self._context.id

    @property
    def running(self) -> int:
        return len(self._leases)

    def handle(self, dispatch_id: int) -> None:
        """Takes a wake-up. One that is stale, doubled or forged claims nothing."""
        if self._stopping.is_set():
            return
        asked_at, token = now(), self._prepared.token_for(dispatch_id)
        try:
            with self.database.transaction() as connection:
                claim = lifecycle.claim(
                    connection, dispatch_id, self._me, self._terms.seconds, token
                )
                if claim is None:
                    return
                work = self._as_here(assignment.read(connection, claim))
        except Unavailable as error:
            log.warning("claim.failed", dispatch=dispatch_id, reason=str(error))
            return
        prepared, deadline = self._prepared.take(work), self._terms.deadline(asked_at)
        lease = self._leases[claim.token] = prepared.lease if prepared else Lease(deadline)
        lease.extend(deadline)
        if self._stopping.is_set():
            lease.interrupt(_STOPPING)
        try:
            self._carry_out(work, lease, prepared)
        finally:
            del self._leases[claim.token]

    def _carry_out(self, work: Assignment, lease: Lease, prepared: Job | None) -> None:
        with logging_for(work, self._context):
            log.info("dispatch.claimed", step=str(work.step), stage=str(work.stage))
            if prepared and prepared.preparation:
                prepared.preparation.claim(work)
            self._prepared.clear_away(work.claim.task_id)
            if not prepared or prepared.preparation:
                carry_out(Job(self._context, work, lease))

    def leave(self) -> None:
        """Stops the running turns, and hands their Dispatches back to be resumed."""
        self._stopping.set()
        with suppress(Unavailable), self.database.transaction() as connection:
            hosts.leave(connection, self._me)
            reservations.cancel_on_hosts(connection, [self.id])
        for lease in self._leases.copy().values():
            lease.interrupt(_STOPPING)
        self._prepared.follow(())
        wait_until(lambda: not (self._leases or self._prepared.count), _STOP_SECONDS)
        kill_strays()
        log.info("host.left", host=self._context.name)

    def _report(self, connection: Connection, *, consuming: bool = True) -> None:
        """Writes only what has changed since the last report that is known to have arrived."""
        host, known = self._context, accounts.registered(connection)
        unfit = self.cannot_confine or unfitness(
            host.directory, host.settings.min_free_disk_mb, host.disks.full(), consuming=consuming
        )
        if unfit != self._unfit:
            log.warning("host.unfit" if unfit else "host.fit", reason=unfit)
        if unfit != self._unfit or self._offered is None:
            hosts.set_unfit(connection, self._me, unfit)
        offered = offers_of(known, self._listed, host.environ)
        if self._listed is None:
            offered |= remote_commands.refusals(connection, known)
        here = [as_listed(account, self._listed) for account in known]
        host.confinement.logins = frozenset(
            Path(it.source) for it in (*known, *here) if it.source_kind == SourceKind.CONFIG_DIR
        )
        if offered != self._offered:
            hosts.offer(connection, host.id, offered)
            for account in known:
                if problem := offered.get(account.id):
                    log.warning("account.not_offered", account=account.name, reason=problem)
        if not unfit and (self._unfit or now() - self._reported_at > self._terms.seconds):
            hosts.doubt_red_bases(connection)  # it was not asked while it was unfit or lost
        self._offered, self._unfit, self._reported_at = offered, unfit, now()
        orders = hosts.orders(connection, host.id)
        usable = {key for key, problem in offered.items() if problem is None} - orders.quarantined
        self._account_queues = {account_queue(it) for it in known if it.id in usable}
        self.removed, self._to_prepare = orders.removed, orders.to_prepare

    def _as_here(self, work: Assignment) -> Assignment:
        account = as_listed(work.account, self._listed) if work.account else None
        return replace(
            work, account=account, key_variables=work.key_variables | self._own_key_variables
        )


def _identity(directory: Path) -> UUID:
    file = directory / "id"
    if not file.exists():
        replace_file(file, str(uuid4()).encode())
    return UUID(file.read_text())
