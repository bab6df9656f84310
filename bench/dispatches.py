"""Dispatches a second with no child process, against DBOS queues on the same Postgres."""

import sys
from collections.abc import Iterator

from bench.lab import Lab, plan, until
from bench.results import Line

CAP = 8
QUEUE, WORKFLOW = "bench", "nothing"

_TASKS = 1000
_WORKERS = ("north", "south")


def measure(lab: Lab) -> Iterator[Line]:
    baseline, ours = _by_dbos(lab), _by_foreman(lab)
    what = f"Dispatches with no child under a cap of {CAP}, against DBOS polling at 50 ms"
    yield Line(what, ours, baseline, "a second", "aim: ≥ 0.5x", ours >= baseline / 2)


def _by_foreman(lab: Lab) -> float:
    lab.add_account("true", CAP)
    for name in _WORKERS:
        lab.host(name, sys.executable, "-m", "bench.bare_host", "nothing")
    lab.submit(plan("Work", _TASKS))
    ended = "FROM dispatches WHERE outcome = 'completed'"
    until(lambda: lab.number(f"SELECT count(*) {ended}") == _TASKS, every=1)
    return _TASKS / lab.number(f"SELECT extract(epoch FROM max(ended_at) - min(ended_at)) {ended}")


def _by_dbos(lab: Lab) -> float:
    from dbos import DBOSClient

    url = lab.new_database("peer")
    argv = (sys.executable, "-m", "bench.dbos_worker", url)
    workers = [lab.start(f"dbos-{name}", [*argv, name]) for name in _WORKERS]
    client = DBOSClient(system_database_url=url)
    lab.cleanup.callback(client.destroy)
    # One transaction, so that both sides drain a backlog and neither waits for its producer.
    with lab.connect(url).transaction() as connection:
        for _ in range(_TASKS):
            client.enqueue_in_transaction(
                connection, {"queue_name": QUEUE, "workflow_name": WORKFLOW}
            )
    ended = "FROM dbos.workflow_status WHERE status = 'SUCCESS'"
    until(lambda: lab.number(f"SELECT count(*) {ended}", url) == _TASKS, every=1)
    for worker in workers:
        worker.terminate()
    return 1000 * _TASKS / lab.number(f"SELECT max(updated_at) - min(updated_at) {ended}", url)
