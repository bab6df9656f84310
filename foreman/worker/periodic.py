"""A Worker host's periodic jobs."""

from foreman.maintenance import doctor, gc_requests
from foreman.maintenance.retention import GC_SECONDS
from foreman.periodic import Jobs
from foreman.pull_requests.watcher import watch
from foreman.queue import stop_requests
from foreman.steps.host_context import HostContext
from foreman.steps.workspace.teardown import settle_abandoned
from foreman.worker.base_watcher import watch_red_bases
from foreman.worker.branch_watcher import watch_branches
from foreman.worker.cleanup import GarbageCollection
from foreman.worker.doctor import diagnose


def obey_stop_requests(host: HostContext) -> None:
    """Stops the Dispatches that a person has cancelled, steered or attached."""
    if not (leases := host.leases.copy()):
        return
    with host.database.transaction() as connection:
        asked = stop_requests.among(connection, leases)
    for token, stop in asked.items():
        leases[token].interrupt(f"a person asked to {stop} it")


def answer_doctor(host: HostContext) -> None:
    with host.database.transaction() as connection:
        asked = doctor.owed_by(connection, host.id)
    if asked:
        findings = diagnose(host, asked.repositories)
        with host.database.transaction() as connection:
            doctor.answer(connection, asked.id, host.id, findings)


def answer_gc(host: HostContext) -> None:
    with host.database.transaction() as connection:
        requests = gc_requests.asked_of(connection, host.id)
    for request in requests:
        findings = GarbageCollection(host, request.dry_run, request.older_than_days).run()
        with host.database.transaction() as connection:
            gc_requests.answer(connection, request.id, host.id, findings)


def watch_pull_requests(host: HostContext) -> None:
    """Those on the code hosts that the control plane has no token for."""
    watch(host.database, host.environ, host.settings, on_host=True)


def collect_garbage(host: HostContext) -> None:
    GarbageCollection(host).run()


JOBS: Jobs[HostContext] = {
    obey_stop_requests: 0.2,
    watch_branches: 1,
    watch_red_bases: 1,
    answer_doctor: 1,
    answer_gc: 1,
    watch_pull_requests: 2,
    settle_abandoned: 30,
    collect_garbage: GC_SECONDS,
}
