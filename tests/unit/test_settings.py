from dataclasses import asdict

import pytest

from foreman.errors import BadInput
from foreman.settings import Settings, load_settings


@pytest.fixture
def load(tmp_path):
    def load(content, **environ):
        (tmp_path / "config.toml").write_bytes(content.encode())
        return load_settings(tmp_path / "config.toml", environ)

    return load


def test_variables_outrank_the_file_which_outranks_the_defaults(load):
    found = load("\ufeffSlots = 3\r\n\r\nlease-seconds = 30\r\n", OPSEE_LEASE_SECONDS="4.5")
    assert found == Settings(slots=3, lease_seconds=4.5)


def test_every_setting_may_be_given_its_default(load):
    given = {f"OPSEE_{name.upper()}": str(value) for name, value in asdict(Settings()).items()}
    assert load("", **given) == Settings()


def test_a_setting_with_several_values_may_be_a_list(load):
    found = load('host_labels = ["gpu", "big"]\nsandbox_read = ["/a", "/b"]\nnotify_urls = []')
    assert found == Settings(host_labels="gpu,big", sandbox_read="/a:/b")


@pytest.mark.parametrize(
    ("content", "environ", "expected"),
    [
        ("slot = 3", {}, 'unknown setting "slot". Did you mean "slots"'),
        ("slots = \n", {}, "line 1"),
        ("slots =\xa03", {}, "line 1.*no-break"),
        ("[foreman]\nslots = 3", {}, "no tables such as .foreman."),
        ("sandbox = true\nSandbox = false", {}, '"Sandbox" is set twice'),
        ('api_token = ["hunter2"]', {}, "api_token takes one value"),
        ("host_labels = [[1]]", {}, "a list of text"),
        ("slots = 1.5", {}, "slots must be a whole number from 1 to 1024"),
        ("", {"OPSEE_LEASE_SECONDS": "nan"}, "OPSEE_LEASE_SECONDS must be a number"),
        ("", {"OPSEE_DATABASE_URL": "mysql://me:hunter2@h"}, "must start with postgresql://"),
    ],
)
def test_a_bad_setting_is_named(load, content, environ, expected):
    with pytest.raises(BadInput, match=expected) as caught:
        load(content, **environ)
    assert "hunter2" not in str(caught.value)
