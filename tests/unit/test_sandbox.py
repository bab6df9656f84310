import os
from contextlib import ExitStack, suppress
from ipaddress import ip_address
from pathlib import Path

import pytest

from foreman.errors import BadInput
from foreman.model.fleet.account import Account, SourceKind
from foreman.model.fleet.network import Destination, is_public
from foreman.model.recipe.recipe import read_recipe
from foreman.model.secrets.environment import untrusted_environment
from foreman.sandbox.gateways import with_gateway
from foreman.sandbox.login import Login
from foreman.sandbox.registries import Credential, authorization
from foreman.sandbox.tool_settings import read_tool_settings
from foreman.sandbox.toolchain import SYSTEM, toolchain
from foreman.settings import load_settings
from tests.support.sandboxes import plant
from tests.support.waiting import until


def test_only_harmless_variables_and_those_that_are_named_are_passed_on():
    harmless = "PATH LC_ALL https_proxy SSL_CERT_FILE JAVA_HOME GOFLAGS npm_config_registry"
    withheld = (
        "AWS_SECRET_ACCESS_KEY DATABASE_URL SSH_AUTH_SOCK KUBECONFIG GOOGLE_CREDENTIALS "
        "NODE_AUTH_TOKEN npm_config__authToken UV_PUBLISH_PASSWORD CARGO_REGISTRY_TOKEN"
    )
    environ = dict.fromkeys(f"{harmless} {withheld} SHOP_TOKEN".split(), "x")
    assert list(untrusted_environment(environ, (), ["SHOP_*"])) == [*harmless.split(), "SHOP_TOKEN"]


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('pass_env = ["GH_TOKEN"]', "cannot pass GH_TOKEN"),
        ('pass_env = "KEY=hunter2"', "only the names of variables"),
        ('sandbox_network = ["http://db"]', 'sandbox_network: "http://db" is not like'),
        ("sandbox_network = 5432", "localhost:5432"),
    ],
)
def test_a_bad_setting_is_refused_by_name(tmp_path, line, said):
    with pytest.raises(BadInput, match=said):
        load_settings(plant(tmp_path / "config.toml", line), {})


def test_which_addresses_are_public():
    public = "8.8.8.8 172.32.0.1 2001:4860::1 64:ff9b::808:808"
    others = (
        "127.9.9.9 0.0.0.0 10.0.0.1 172.31.0.1 192.168.1.1 100.100.1.1 169.254.1.1 224.0.0.1 "
        ":: ::1 fd00::1 fe80::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::"
    )
    assert [
        it for it in f"{public} {others}".split() if is_public(ip_address(it))
    ] == public.split()


@pytest.mark.parametrize(
    ("written", "covered", "not_covered"),
    [
        (" DB.Corp.:5432", ("db.corp", 5432), ("db.corp", 5433)),
        ("*.example.com", ("a.b.example.com", 1), ("badexample.com", 1)),
        ("10.1.2.3/16", ("10.1.9.9", 80), ("10.2.0.1", 80)),
        ("localhost:80", ("::1", 80), ("127.0.0.2", 80)),
        ("[fd00::1]:80", ("fd00::1", 80), ("fd00::2", 80)),
    ],
)
def test_what_a_destination_covers(written, covered, not_covered):
    destination = Destination.parse(written)
    assert destination.covers(covered[:1], covered[1])
    assert not destination.covers(not_covered[:1], not_covered[1])


def test_an_empty_network_is_not_the_same_as_none():
    def network(text):
        return read_recipe({".opsee/config.yaml": f"foreman: {{{text}}}".encode()}, ()).network

    assert (network(""), network("network: []")) == (None, [])


@pytest.mark.parametrize(
    ("request_line", "signed"),
    [
        ("GET https://git.corp/api/npm/left-pad", True),
        ("HEAD https://git.corp/api/projects/7/left-pad-1.0.0.tgz", True),
        ("PUT https://git.corp/api/npm/left-pad", False),
        ("GET https://git.corp/api/user", False),
        ("GET https://git.corp/api/npm-other/x", False),
        ("GET https://git.corp/api/npm/%2e%2e/user", False),
        ("GET https://git.corp:8443/api/npm/left-pad", False),
        ("GET http://git.corp:443/api/npm/left-pad", False),
    ],
)
def test_a_registrys_credential_is_only_for_its_reads(request_line, signed):
    credentials = [Credential("https://git.corp/api/npm/", None, "made-up")]
    assert authorization(credentials, *request_line.split()) == (
        "Bearer made-up" if signed else None
    )


def test_settings_are_copied_without_credentials_wherever_those_were(tmp_path):
    plant(tmp_path / ".npmrc", "@a:registry=https://npm.corp/\n//npm.corp/:_auth = bWU6b25l\n")
    plant(tmp_path / ".pip/pip.conf", "[global]\ntimeout = 9\nindex-url = https://old.corp/simple")
    urls = "\n  https://me:t%40o@two.corp/simple\n  https://three.corp/simple"
    plant(tmp_path / ".config/pip/pip.conf", f"[global]\nextra-index-url = {urls}")
    logins = "machine three.corp login me password three\nmachine code.corp login me password no"
    plant(tmp_path / ".config/mise/config.toml", '[plugins]\nx = "https://code.corp/x.git"')
    plant(tmp_path / ".netrc", logins)

    found = read_tool_settings({"HOME": str(tmp_path)}, {})

    secrets = {it.place.host: it.secret for it in found.credentials}
    assert secrets == {"npm.corp": "one", "two.corp": "t@o", "three.corp": "three"}
    assert found.copies[".npmrc"].split() == ["@a:registry=https://npm.corp/"]
    for words in ("timeout = 9", "https://two.corp/simple"):
        assert words in found.copies[".config/pip/pip.conf"]


def test_the_toolchain_is_what_path_leads_to_and_never_the_users_home(tmp_path):
    for name in ("lib", ".local/lib", ".local/share", "venv/lib", "venv/bin", "bin"):
        plant(tmp_path / name / "x")
    (tmp_path / ".local/bin").mkdir()
    (tmp_path / ".local/bin/tool").symlink_to(plant(tmp_path / "npm/node_modules/tool/cli.js"))
    path = f"{tmp_path}:{tmp_path}/bin:{tmp_path}/.local/bin:{tmp_path}/venv/bin:.:/usr/bin"

    found = {it.relative_to(tmp_path) for it in toolchain(path, tmp_path) - SYSTEM}

    wanted = "bin lib .local/bin .local/lib venv npm/node_modules npm/node_modules/tool/cli.js"
    assert found == set(map(Path, wanted.split()))


@pytest.mark.parametrize(
    ("vendor", "file", "text"),
    [
        ("claude", ".claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": "https://gate.corp"}}'),
        ("codex", ".codex/config.toml", 'openai_base_url = "https://gate.corp"'),
        (
            "codex",
            ".codex/config.toml",
            'model_provider = "x"\nmodel_providers.x.base_url = "https://gate.corp"',
        ),
    ],
)
def test_a_key_goes_to_the_gateway_in_the_users_own_settings(tmp_path, vendor, file, text):
    plant(tmp_path / file, text)
    account = with_gateway(Account("a", vendor, SourceKind.KEY_ENV, "KEY"), {"HOME": str(tmp_path)})
    assert list(account.env.values()) == ["https://gate.corp"]


def replace(file, text):
    plant(file.with_name("new"), text).replace(file)


def test_a_login_stays_one_file_whoever_replaces_it(tmp_path):
    real = plant(tmp_path / "auth.json", "first")
    with Login(real, real.name).lent() as (one, _), Login(real, real.name).lent() as (two, _):
        names = real, one / real.name, two / real.name
        for writer, text in zip(names, ("the user's", "one's", "two's"), strict=True):
            replace(writer, text)
            until(lambda: len({it.stat().st_ino for it in names}) == 1, "one file")
            assert real.read_text() == text
    assert list(tmp_path.iterdir()) == [real]


def test_a_turns_directory_goes_though_a_child_that_is_starting_shares_its_lock(tmp_path):
    real = plant(tmp_path / "auth.json")
    with ExitStack() as child:
        with Login(real, real.name).lent() as (turn, _):
            # Between fork and exec, a child has a copy of every descriptor.
            [lock] = [it for it in map(int, os.listdir("/dev/fd")) if is_open_on(it, turn)]
            child.callback(os.close, os.dup(lock))
        assert list(tmp_path.iterdir()) == [real]


def is_open_on(descriptor, path):
    with suppress(OSError):
        return os.path.samestat(os.fstat(descriptor), path.stat())


def test_a_link_is_never_taken_for_a_login(tmp_path):
    real, other = plant(tmp_path / "own/auth.json", "mine"), plant(tmp_path / "other")
    with Login(real, real.name).lent() as (turn, _):
        (turn / "new").symlink_to(other)
        (turn / "new").replace(turn / real.name)
    assert (real.is_symlink(), real.read_text()) == (False, "mine")


def test_a_login_that_was_refreshed_as_its_host_died_is_recovered(tmp_path):
    real = plant(tmp_path / "auth.json", "spent")
    (tmp_path / ".opsee-turns").mkdir()
    (tmp_path / ".opsee-turns/last").hardlink_to(real)
    plant(tmp_path / ".opsee-turns/turn-1/auth.json", "fresh")
    with Login(real, real.name).lent() as (turn, _):
        assert real.read_text() == (turn / real.name).read_text() == "fresh"
