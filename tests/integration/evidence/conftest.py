import pytest

from tests.support.changes import Changes


@pytest.fixture(scope="module")
def changes(tmp_path_factory):
    return Changes(tmp_path_factory.mktemp("changes"))
