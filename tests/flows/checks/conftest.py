import pytest


@pytest.fixture
def live(workshop):
    """One host and no Account. A `command` Verifier needs a browser to be there, and no more."""
    workshop.env["OPSEE_BROWSER"] = "true"
    workshop.host()
    return workshop
