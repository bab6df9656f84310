import signal

import pytest

from cli.garbage import collect_less_often
from tests.support.network import isolate_network
from tests.support.origin import Origin

# Before anything starts a thread, and so that every child of the suite inherits it.
NETWORK = isolate_network()
collect_less_often()
# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest_plugins = ["tests.support.forge_fixtures", "tests.support.tracker_fixtures"]


def pytest_report_header():
    return f"network: {NETWORK}"


@pytest.fixture
def origin(tmp_path):
    return Origin(tmp_path / "origin")


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    from tests.support.servers.postgres import Postgres

    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="session")
def new_database(postgres):
    """Makes databases with no schema."""
    from foreman.db.database import Database

    return lambda: Database(postgres.create())


@pytest.fixture
def database(postgres):
    from foreman.db.database import Database

    database = Database(url := postgres.create("migrated"))
    yield database
    database.close()
    postgres.release(url)


@pytest.fixture
def workshop(postgres, tmp_path, monkeypatch):
    """A fleet in this process, with no host and no Account yet."""
    from tests.support.workshop import Workshop

    url = postgres.create("migrated")
    with Workshop(tmp_path, url, monkeypatch, postgres.as_a_host(url)) as workshop:
        yield workshop
    postgres.release(workshop.url)


@pytest.fixture(scope="session")
def gitea_server(tmp_path_factory):
    from tests.support.servers.gitea import Gitea

    server = Gitea(tmp_path_factory.mktemp("gitea"))
    yield server
    server.close()


@pytest.fixture
def gitea(gitea_server, tmp_path):
    """A new repository on the session's Gitea, to use as an `origin`."""
    return gitea_server.repository(tmp_path / "checkout")
