"""Where a code host's token comes from, how long it lasts, and where it may go."""

import json
import subprocess
from dataclasses import replace

import pytest

from foreman.errors import BadInput
from foreman.forges import github_app, http
from foreman.forges.client import connect, require_access
from foreman.forges.errors import NoToken
from foreman.forges.http import Http
from foreman.forges.tokens import git_credentials, token_for
from foreman.model.forge import KNOWN_SERVERS, ForgeKind, Location, Server, declare
from tests.support.servers.code_hosts import APP, LocalServer
from tests.support.servers.github import LocalGitHub
from tests.support.tools import bare_environment, write_program

GITHUB, GITLAB = (Location(server, "acme/shop") for server in KNOWN_SERVERS)


def test_the_login_of_the_vendors_cli_stands_in_for_a_variable(tmp_path):
    write_program(
        tmp_path / "gh", 'test "$*" = "auth token --hostname github.com" && echo logged-in'
    )
    environ = {"PATH": str(tmp_path)}
    assert token_for(GITHUB, environ, None) == "logged-in"
    assert token_for(GITHUB, environ | {"GITHUB_TOKEN": "variable\n"}, None) == "variable"


@pytest.mark.parametrize(
    ("reply", "token"),
    [
        (json.dumps({"type": "success", "token": {"type": "oauth2", "token": "fresh"}}), "fresh"),
        (json.dumps({"type": "error", "message": "failed to refresh token"}), "stored"),
        ("Manage glab authentication state.", "stored"),
    ],
)
def test_glab_is_asked_in_the_way_that_renews_its_login(tmp_path, reply, token):
    write_program(
        tmp_path / "glab",
        f"""case "$*" in
        "auth credential-helper --repo https://gitlab.com/"*) echo '{reply}';;
        "config get token --host gitlab.com") echo stored;; esac""",
    )
    assert token_for(GITLAB, {"PATH": str(tmp_path)}, None) == token


def test_a_token_that_ends_between_two_requests_is_renewed():
    with LocalGitHub() as host:
        environ = {"TOKEN": host.token}
        forge = connect(Location(declare("github", host.url, "TOKEN"), host.path), environ, None)
        environ["TOKEN"] = host.token = "the-next-one"
        assert forge.find("ops-1") is None
        assert [it.status for it in host.requests] == [401, 200]


@pytest.fixture
def app():
    with LocalGitHub() as host:
        server = declare("github", host.url, "KEY", host.app_id)
        yield host, Location(server, host.path), host.install_app()


def test_an_app_keeps_its_token_until_that_nears_its_end_or_is_refused(app, monkeypatch):
    host, location, key = app
    forge = connect(location, {"KEY": key}, None)
    require_access(location, forge)
    assert forge.whoami() == APP
    assert [token_for(location, {"KEY": key}, None)] == host.app_tokens

    host.app_tokens.clear()
    monkeypatch.setattr(github_app, "LIFETIME_SECONDS", 600)
    assert forge.find("ops-1") is None
    [ending] = host.app_tokens
    host.script = [(503, b"Down")]
    assert token_for(location, {"KEY": key}, None) == ending
    assert token_for(location, {"KEY": key}, None) == host.app_tokens[1]


def test_an_apps_key_is_read_however_its_lines_end_and_a_wrong_one_is_named(app):
    host, location, key = app
    for line_end in ("\r\n", "\\n", " ", ""):
        assert token_for(location, {"KEY": key.replace("\n", line_end)}, None) in host.app_tokens
    for wrong in ("/etc/opsee/app.pem", key[:400], "é"):
        with pytest.raises(NoToken, match="KEY does not hold a GitHub App's private key"):
            token_for(location, {"KEY": wrong}, None)
    with pytest.raises(NoToken, match="Check the App's ID"):
        token_for(
            replace(location, server=replace(location.server, app_id="1")), {"KEY": key}, None
        )
    host.script = [(404, {"message": "Not Found"})]
    with pytest.raises(NoToken, match="is installed on acme/shop"):
        token_for(location, {"KEY": key}, None)
    with pytest.raises(BadInput, match="is for a GitHub App"):
        declare("gitlab", host.url, "KEY", "1")


def test_a_stored_http_server_elsewhere_gets_no_token_unless_that_was_allowed():
    server = Server(ForgeKind.GITEA, "http://forge.test", ("TOKEN",))
    with pytest.raises(NoToken, match="unencrypted"):
        token_for(Location(server, "a/b"), {"TOKEN": "made-up"}, None)
    for safe in (replace(server, allow_http=True), replace(server, url="http://[::1]:3000")):
        assert token_for(Location(safe, "a/b"), {"TOKEN": "made-up"}, None) == "made-up"


def test_a_proxy_is_not_handed_the_token_of_a_server_on_this_machine(origin, tmp_path, monkeypatch):
    with LocalGitHub(origin) as host, LocalServer() as proxy:
        proxies = {"http_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""}
        for name, value in proxies.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(http, "_client", http.cache(http._client.__wrapped__))
        Http(host.url, {"Authorization": f"Bearer {host.token}"}, None).get("/user")
        environ = bare_environment(tmp_path) | proxies | {"GIT_ALLOW_PROTOCOL": "http"}
        environ |= git_credentials(declare("github", host.url, "TOKEN"), host.token, environ)
        subprocess.run(["git", "ls-remote", host.git_url], env=environ, check=True)
        assert proxy.requests == []


def test_git_offers_the_token_to_its_own_server_alone_and_never_stores_it(tmp_path):
    environ = bare_environment(tmp_path) | {"GIT_TERMINAL_PROMPT": "0"}
    (tmp_path / "user" / ".gitconfig").write_text("[credential]\nhelper = store\n")
    environ |= git_credentials(KNOWN_SERVERS[0], "made-up-token", environ)

    def credential(action, text):
        argv = ["git", "credential", action]
        return subprocess.run(argv, input=text, env=environ, capture_output=True, text=True).stdout

    filled = credential("fill", "url=https://github.com/acme/shop\n")
    assert "password=made-up-token" in filled
    credential("approve", filled)
    assert not (tmp_path / "user" / ".git-credentials").exists()
    for elsewhere in ("https://example.com", "http://github.com", "https://github.com:8443"):
        assert credential("fill", f"url={elsewhere}/acme/shop\n") == ""
