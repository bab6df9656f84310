"""A fleet inside the test's own process, for behaviour that does not turn on Redis or on a crash.

The CLI, the API, the tick, the periodic jobs and the hosts are the real ones, on real Postgres,
git and guards. A thread stands in for beat and for the delivery of wake-ups. Put settings and
secrets in `env` before the first command or host.
"""

import contextlib
import os
import threading
from datetime import timedelta
from functools import cached_property
from subprocess import CompletedProcess
from types import SimpleNamespace

import psycopg
import structlog
from click.testing import CliRunner

from beat import jobs
from cli.main import opsee
from cli.session import Session
from foreman.api.client import Client
from foreman.api.server import start_server
from foreman.db.database import Database
from foreman.errors import ForemanError
from foreman.home import Home
from foreman.periodic import PeriodicJobs
from foreman.plane import ControlPlane
from foreman.pull_requests import ci
from foreman.queue import lifecycle
from foreman.scheduler.tick import tick
from foreman.settings import load_settings
from foreman.worker import host as worker
from tests.support.fleet import Fleet

_BEAT_SECONDS = 0.25


class Workshop(Fleet):
    endpoint = None

    def __init__(self, scratch, url, monkeypatch, hosts_url=None):
        # Unconfined, which is quicker. `flows/sandbox` and the acceptance tests are confined.
        super().__init__(scratch, OPSEE_RETRY_BACKOFF_SECONDS="0.1", OPSEE_SANDBOX="false")
        self.url, self.hosts, self._hosts_url = url, {}, hosts_url or url
        self._patch, self._databases, self._faults = monkeypatch, [], []
        self._wake, self._closing = threading.Event(), False
        self._beat = threading.Thread(target=self._keep_time, daemon=True)
        self._earlier_threads = set(threading.enumerate())
        self._log = (scratch / "workshop.log").open("w")
        plain = [structlog.processors.format_exc_info, structlog.dev.ConsoleRenderer(colors=False)]
        structlog.configure(plain, logger_factory=structlog.WriteLoggerFactory(self._log))
        monkeypatch.setattr(lifecycle, "NEXT_MERGE_SECONDS", 0)
        monkeypatch.setattr(ci, "TIME_TO_START", timedelta(seconds=1))
        # Or a host would take the suite's other children for strays, and kill them.
        monkeypatch.setattr(worker, "adopt_strays", lambda: None)
        monkeypatch.setattr(
            Home, "settings", lambda h: load_settings(h.path / "config.toml", self.env)
        )
        opened, open_database = self._databases, Database.__init__

        def remember(database, url, **options):
            open_database(database, url, **options)
            if url in (self.url, self._hosts_url):
                opened.append(database)

        monkeypatch.setattr(Database, "__init__", remember)

    def __exit__(self, *_):
        self._closing = True
        if "plane" in vars(self):
            self._beat.join()
            for name in list(self.hosts):
                self.stop_host(name)
            self._client.close()
            self._server.stop(0).wait()
            self.query("UPDATE hosts SET incarnation = 0 RETURNING id")  # ends the heartbeats
        structlog.reset_defaults()
        ours = set(threading.enumerate()) - self._earlier_threads
        threading.Thread(target=self._close_after, args=[ours], daemon=True).start()
        assert not self._faults
        assert ".crashed" not in self._logs(whole=True), self._logs()

    @cached_property
    def plane(self):
        home = Home.open(self.home)
        database, wake = Database(self.url), self._wake.set
        plane = ControlPlane(home, home.settings(), self.env, database, wake, self.endpoint)
        self._server = start_server(home.api_address, plane)
        self._client = Client(home.api_address, home.secret("api"))
        self._jobs = PeriodicJobs(jobs.JOBS, plane)
        vars(self)["plane"] = plane
        self._beat.start()
        return plane

    def opsee(self, words, *args, stdin="", expect=0, env=None):
        session = Session(self.plane.home.path)
        session.api = self._client
        session.fleet = SimpleNamespace(borrowed=lambda *_: contextlib.nullcontext())
        argv = [*words.split(), *map(str, args)]
        variables = dict.fromkeys(os.environ) | self.env | (env or {})
        with contextlib.chdir(self.cwd):
            ran = CliRunner().invoke(opsee, argv, stdin, variables, obj=session, prog_name="opsee")
        done = CompletedProcess(argv, ran.exit_code, ran.stdout, ran.stderr)
        if isinstance(ran.exception, ForemanError):
            done.returncode = ran.exception.exit_code
            done.stderr += f"Error: {ran.exception}\n"
        elif not isinstance(ran.exception, SystemExit | None):
            raise ran.exception
        assert done.returncode == expect, f"{done.stdout}\n{done.stderr}\n{self._logs()}"
        return done

    def host(self, name="north", *, slots=8, listed=None, env=None, drained=None, **options):
        environ = self.env | (env or {})
        host = worker.WorkerHost(
            self.plane.home, name, listed, environ, self._hosts_url, self._wake.set, **options
        )
        host.join(slots, drained=drained)
        self.hosts[name] = host
        self._wake.set()
        return host

    def stop_host(self, name):
        """As SIGTERM does. `host(name)` starts it again."""
        host = self.hosts.pop(name)
        host.leave()
        host._role.__exit__()

    def do(self, function, *args, **options):
        """Calls a function of the store in a transaction, and asks for a tick."""
        with self.plane.database.transaction() as connection:
            found = function(connection, *args, **options)
        self._wake.set()
        return found

    def query(self, sql):
        with psycopg.connect(self.url) as connection:
            return connection.execute(sql).fetchall()

    def _keep_time(self):
        try:
            while not self._closing:
                self._wake.clear()
                hosts = list(self.hosts.values())
                for host in hosts:
                    host.keep_up()
                self._jobs.start_due()
                for reservation in tick(self.plane.database, self.plane.settings) or ():
                    self._deliver(reservation, hosts)
                self._wake.wait(_BEAT_SECONDS)
        except Exception as fault:
            self._faults.append(fault)
            raise

    def _deliver(self, reservation, hosts):
        listening = [host for host in hosts if reservation.queue in host.queues]
        for host in sorted(listening, key=lambda host: len(host._leases))[:1]:
            handle = threading.Thread(target=host.handle, args=[reservation.dispatch_id])
            handle.daemon = True
            handle.start()

    def _close_after(self, threads):
        for thread in threads:
            thread.join(3)
        for database in self._databases:
            database.close()
        self._log.close()

    def _logs(self, whole=False):
        text = (self.scratch / "workshop.log").read_text()
        return text if whole else text[-6000:]
