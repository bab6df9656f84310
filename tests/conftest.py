import pytest

from tests.support.network import isolate_network
from tests.support.origin import Origin

# Before anything starts a thread, and so that every child of the suite inherits it.
NETWORK = isolate_network()


def pytest_report_header():
    return f"network: {NETWORK}"


@pytest.fixture
def origin(tmp_path):
    return Origin(tmp_path / "origin")
