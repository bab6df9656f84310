import pytest


@pytest.fixture
def live(workshop):
    """A workshop with one host and no Account, which watches branches closely."""
    workshop.env |= {"OPSEE_WATCH_SECONDS": "0.1", "OPSEE_RED_BASE_SECONDS": "0"}
    workshop.host()
    return workshop
