"""What watching costs, counted on a GitHub whose clock is moved on by hand."""

from datetime import timedelta

import pytest
from sqlalchemy import DateTime, text, update

from foreman.db.tables import NOW
from foreman.db.tables import code_hosts as tables
from foreman.fleet import code_hosts
from foreman.forges.client import connect
from foreman.model.forge import Location, declare
from foreman.pull_requests import polling
from foreman.pull_requests import records as pull_requests
from foreman.pull_requests.polling import WatchMethod
from foreman.pull_requests.watcher import watch
from foreman.queue import dispatches
from foreman.settings import Settings
from tests.support.servers.gitea import MAINTAINER
from tests.support.servers.github import LocalGitHub

IN_REVIEW = """
    INSERT INTO repositories (identity, default_branch) VALUES ('shop', 'trunk');
    INSERT INTO initiatives (repository_id, title, idea) VALUES (1, 'Shop', '');
    INSERT INTO runs (id) VALUES (1);
    INSERT INTO branches (repository_id, name, base_sha, head_sha)
        SELECT 1, 'ops-' || n, '', 'ops-' || n FROM generate_series(1, {count}) n;
    INSERT INTO tasks (initiative_id, repository_id, repository_url, key, title, notes, goal,
                       acceptance, verification, boundaries, priority, labels, state, branch_id,
                       attempts)
        SELECT 1, 1, '', name, name, '', '', '', '', '', 2, '{{}}', 'in_review', id, 1
        FROM branches ORDER BY id
"""


class Watched:
    def __init__(self, database, github, count):
        self.database, self.github, self.environ = database, github, {"TOKEN": github.token}
        server = declare("github", github.url, "TOKEN")
        forge = connect(Location(server, github.path), self.environ, database)
        for number in range(1, count + 1):
            github.new_pull(f"ops-{number}", "trunk", "A change", "")
        pulls = list(forge.latest_first())
        with database.transaction() as connection:
            connection.exec_driver_sql(IN_REVIEW.format(count=count))
            code_hosts.add(connection, server)
            polling.start(connection, 1, WatchMethod.API, f"{github.url}/{github.path}.git", 0)
            for pull in pulls:
                pull_requests.keep(connection, pull.number)
                pull_requests.note_opened(connection, pull.number, pull)
        github.requests.clear()

    def run_for(self, seconds, step=10):
        for _ in range(seconds // step):
            watch(self.database, self.environ, Settings())
            with self.database.transaction() as connection:
                for table in (tables.watches, tables.pull_requests, tables.rate_limits):
                    ours = (it for it in table.c if isinstance(it.type, DateTime))
                    earlier = {
                        it.name: it - timedelta(seconds=step)
                        for it in ours
                        if it.name not in ("updated_at", "merged_at")
                    }
                    connection.execute(update(table).values(earlier))

    def state_of(self, number):
        with self.database.transaction() as connection:
            return connection.scalar(text(f"SELECT state FROM tasks WHERE id = {number}"))


@pytest.fixture
def api():
    with LocalGitHub() as server:
        yield server


def test_two_hundred_pull_requests_stay_under_a_fifth_of_the_hourly_quota(database, api):
    """At the worst: all are new, the repository is never still, and no reply has an ETag."""
    api.etags = False
    watched = Watched(database, api, 200)
    for minute in range(60):
        api.touch(minute + 1)
        watched.run_for(60)
    print(f"{len(api.requests)} requests in the hour")
    assert 500 < len(api.requests) < 5000 / 5

    api.merge(200)
    api.say(150, MAINTAINER, "Rename it.")
    # The poll before it is paid for first, which can take 11 requests. In turn it would take hours.
    watched.run_for(2 * round(11 * polling.POLLS.seconds_each))
    assert (watched.state_of(200), watched.state_of(150)) == ("done", "running")


def test_an_idle_pull_request_is_asked_about_less_and_less_and_costs_no_quota(database, api):
    watched = Watched(database, api, 1)
    watched.run_for(600, step=20)
    at_first = len(api.requests)
    watched.run_for(4 * 3600, step=1200)
    api.requests.clear()
    watched.run_for(600, step=20)
    assert {request.status for request in api.requests} == {304}
    assert len(api.requests) < at_first / 4


def test_a_remark_in_the_same_second_as_the_last_change_is_read(database, api):
    watched = Watched(database, api, 1)
    watched.run_for(60)
    api.touch(1)
    stamp = api.pulls[1].updated_at
    for _ in range(3):  # polls that other news brings forward, with the clock held still
        with database.transaction() as connection:
            pull_requests.change(connection, 1, changed_at=NOW, due_at=NOW)
            polling.poll_soon(connection, 1)
        watch(database, watched.environ, Settings())

    api.say(1, MAINTAINER, "Rename it.")
    api.pulls[1].updated_at = stamp

    watched.run_for(30)
    assert watched.state_of(1) == "running"


def test_a_remark_whose_repair_could_not_start_is_read_again(database, api, monkeypatch):
    watched = Watched(database, api, 1)
    api.say(1, MAINTAINER, "Rename it.")
    with monkeypatch.context() as busy:
        busy.setattr(dispatches, "add_follow_up", lambda *_: False)
        watched.run_for(60)
    assert watched.state_of(1) == "in_review"

    watched.run_for(60)

    assert watched.state_of(1) == "running"


def test_a_server_that_is_removed_and_declared_again_is_watched_again(database, api):
    watched = Watched(database, api, 1)
    with database.transaction() as connection:
        server = code_hosts.remove(connection, api.url)
    api.merge(1)
    watched.run_for(30)
    assert api.requests == []
    with database.transaction() as connection:
        code_hosts.add(connection, server)
    watched.run_for(30)
    assert watched.state_of(1) == "done"


def test_a_rate_limit_delays_polling_and_fails_no_task(database, api):
    watched = Watched(database, api, 1)
    api.script = [(403, {"message": "API rate limit exceeded"}, {"Retry-After": 600})]
    api.merge(1)
    watched.run_for(500, step=100)
    assert (len(api.requests), watched.state_of(1)) == (1, "in_review")
    watched.run_for(300, step=100)
    assert watched.state_of(1) == "done"
