import pytest

from tests.support.fleet import Fleet

SECRETS = {"GH_TOKEN": "made-up-code-host-token", "OTHER_KEY": "made-up-other-key"}


@pytest.fixture
def fleet(tmp_path):
    """A home of its own, with nothing started."""
    with Fleet(tmp_path) as fleet:
        yield fleet


@pytest.fixture(scope="package")
def _shared_fleet(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("standing")
    impatient = {"OPSEE_RETRY_BACKOFF_SECONDS": "0.1", "OPSEE_GATE_RETRIES": "2"}
    with Fleet(scratch, KEPT="kept", OPSEE_PASS_ENV="KEPT", **impatient, **SECRETS) as fleet:
        fleet.opsee("foreman up --detach")
        yield fleet


@pytest.fixture
def live(_shared_fleet):
    """A fleet that is up, with one host and no Account. Tests take turns on it."""
    yield _shared_fleet
    _shared_fleet.cwd = _shared_fleet.scratch
    for task in _shared_fleet.json("task list"):
        if task["state"] == "todo":
            _shared_fleet.opsee("task done", task["id"])
    for account in _shared_fleet.json("foreman account list"):
        _shared_fleet.opsee("foreman account remove", account["name"])
