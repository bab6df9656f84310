import pytest

from tests.support.sandboxes import LEVELS, hold_to


def _confined(workshop, level):
    hold_to(level, workshop.scratch)
    workshop.lend_nothing()
    del workshop.env["OPSEE_SANDBOX"]
    workshop.level, workshop.user = level, workshop.scratch / "user"
    return workshop


@pytest.fixture(params=LEVELS)
def confined(request, workshop):
    """A workshop with the default settings and no host yet, under each kind of sandbox."""
    return _confined(workshop, request.param)


@pytest.fixture
def bubblewrap(workshop):
    return _confined(workshop, "bubblewrap")


@pytest.fixture
def landlock(workshop):
    return _confined(workshop, "landlock")


@pytest.fixture(params=[*LEVELS, "off"])
def any_level(request, workshop):
    """The same, and also with the sandbox off."""
    if request.param != "off":
        return _confined(workshop, request.param)
    workshop.level, workshop.user = "off", workshop.scratch / "user"
    return workshop
