import pytest

SECRETS = {"GH_TOKEN": "made-up-code-host-token", "OTHER_KEY": "made-up-other-key"}


@pytest.fixture
def live(workshop):
    """A workshop with one host and no Account."""
    workshop.env |= {"KEPT": "kept", "OPSEE_PASS_ENV": "KEPT", "OPSEE_GATE_RETRIES": "2", **SECRETS}
    workshop.host()
    return workshop
