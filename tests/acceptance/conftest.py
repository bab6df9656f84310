import pytest

from tests.support.fleet import Fleet

SECRETS = {"GH_TOKEN": "made-up-code-host-token", "OTHER_KEY": "made-up-other-key"}


@pytest.fixture
def fleet(tmp_path):
    """A home of its own, with nothing started."""
    with Fleet(tmp_path) as fleet:
        yield fleet


@pytest.fixture(scope="session")
def _standing_fleet(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("standing")
    impatient = {"OPSEE_RETRY_BACKOFF_SECONDS": "0.1", "OPSEE_GATE_RETRIES": "2"}
    with Fleet(scratch, KEPT="kept", **impatient, **SECRETS) as fleet:
        fleet.opsee("foreman up --detach")
        yield fleet


@pytest.fixture
def live(_standing_fleet):
    """A fleet that is up, with one host and no Account. Tests take turns on it."""
    yield _standing_fleet
    _standing_fleet.cwd = _standing_fleet.scratch
    for task in _standing_fleet.json("task list"):
        if task["state"] == "todo":
            _standing_fleet.opsee("task done", task["id"])
    for account in _standing_fleet.json("foreman account list"):
        _standing_fleet.opsee("foreman account remove", account["name"])
