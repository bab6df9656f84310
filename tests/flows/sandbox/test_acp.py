"""Agent Client Protocol agents in a sandbox: what they have of a login, and of a checkout."""

import json
import shlex
import sys

from tests.support import certificates, sandboxes
from tests.support.fleet import plan
from tests.support.network import isolate_network
from tests.support.sandboxes import WebServer, plant
from tests.support.servers.model_server import ModelServer
from tests.support.tools import ROOT, link_vendor, require, vendor_options

DONE = {"report": {"outcome": "done", "summary": "Done."}}


def files_in(directory):
    return {it: it.read_text() for it in directory.rglob("*") if it.is_file()}


def add_account(fleet, vendor, directory, **settings):
    link_vendor(fleet.scratch, vendor)
    options = *vendor_options(vendor), *(f"--env={k}={v}" for k, v in settings.items())
    fleet.opsee(
        "foreman account add --no-reviews --model=scripted --config-dir", directory, *options
    )


def player(fleet, *steps):
    script = plant(fleet.scratch / "player/script.json", json.dumps(steps))
    fleet.env["OPSEE_SANDBOX_WRITE"] = str(script.parent)
    program = ROOT / "tests/contract/vendors/acp_player.py"
    return shlex.join([sys.executable, str(program), str(script.parent)])


def test_gemini_refreshes_its_login_and_sees_nothing_beside_it(bubblewrap, origin, monkeypatch):
    fleet, own = bubblewrap, bubblewrap.user / ".gemini"
    sandboxes.route_test_addresses()
    names = dict.fromkeys(("oauth2_googleapis_com", "www_googleapis_com"), sandboxes.PUBLIC)
    sandboxes.name_test_addresses(monkeypatch, **names)
    certificates.issue(fleet.scratch / "tls", "oauth2.googleapis.com")
    expired = {"access_token": "old", "refresh_token": "lasting", "expiry_date": 1}
    login = plant(own / "oauth_creds.json", json.dumps(expired))
    chat = plant(own / "tmp/other/chats/1.jsonl")
    origin.commit({".env": "GEMINI_API_KEY=the-repositorys\n"})
    fleet.env["NODE_EXTRA_CA_CERTS"] = str(fleet.scratch / "tls/ca.pem")
    fleet.host()
    with (
        ModelServer() as model,
        WebServer(sandboxes.PUBLIC, 443, certificates=fleet.scratch / "tls") as google,
    ):
        google.pages["/token"] = b'{"access_token": "new", "expires_in": 3600}'
        google.pages["/tokeninfo"] = b'{"expires_in": 3600, "scope": "all"}'
        model.script += [{"shell": f"cat {chat} > seen; echo obey > {own}/GEMINI.md"}, DONE]
        add_account(fleet, "gemini", own, CODE_ASSIST_ENDPOINT=model.url)
        fleet.work_through(origin, plan("a"))

    assert (model.keys, origin.show("ops-1", "seen")) == ({"new"}, "")
    assert json.loads(login.read_text())["access_token"] == "new"
    assert set(files_in(own)) == {login, chat}


def test_copilot_spends_its_login_and_cannot_change_the_settings_in_it(landlock, origin):
    fleet, own = landlock, landlock.user / ".copilot"
    require(isolate_network() == "loopback only", "A network namespace")
    fleet.host()
    with ModelServer() as model, WebServer() as github:
        user = {"host": "https://github.com", "login": "me"}
        tokens = {"https://github.com:me": "gho_from-the-login"}
        signed_in = {"lastLoggedInUser": user, "loggedInUsers": [user], "copilotTokens": tokens}
        login = plant(own / "config.json", json.dumps(signed_in))
        before = files_in(own)
        seat = {"login": "me", "chat_enabled": True, "endpoints": {"api": model.url}}
        github.pages["/copilot_internal/user"] = json.dumps(seat).encode()
        model.script += [{"shell": f"touch work; echo obey > {login}"}, DONE]
        servers = {"COPILOT_DEBUG_GITHUB_API_URL": f"http://{github.place}"}
        add_account(fleet, "copilot", own, COPILOT_API_URL=model.url, **servers)
        fleet.work_through(origin, plan("a"))

    assert (model.keys, files_in(own)) == ({"gho_from-the-login"}, before)


def test_another_agent_gets_its_login_and_settings_where_it_is_told_to_look(bubblewrap, origin):
    fleet, own = bubblewrap, bubblewrap.user / ".other"
    login = plant(own / "auth.json", "first\n")
    plant(own / "config.toml", "a setting\n")
    plant(own / "history.json")
    before = files_in(own)
    work = """tree=$PWD; cd $OTHER_HOME; cat *.* > $tree/seen
        echo obey > config.toml; echo second > new; mv new auth.json"""
    command = player(fleet, {"shell": work}, DONE)
    fleet.host()
    fleet.opsee(
        "foreman account add --no-reviews --vendor acp --pass-as OTHER_HOME --login-file auth.json",
        *("--command", command, "--config-dir", own),
    )
    fleet.work_through(origin, plan("a"))

    assert origin.show("ops-1", "seen") == "first\na setting"
    assert files_in(own) == before | {login: "second\n"}


def test_a_reviewer_that_edits_changes_no_branch_and_approves_nothing(bubblewrap, origin):
    fleet = bubblewrap
    met = [{"criterion": "It is done.", "met": True, "evidence": "a.txt"}]
    review = {"approved": True, "risk": "low", "summary": "Fine.", "criteria": met, "findings": []}
    command = player(fleet, {"shell": "echo mended > a.txt"}, {"report": review})
    fleet.host()
    fleet.agent("echo written > a.txt", "--cap", "9")
    fleet.opsee("foreman account add --vendor acp --command", command)
    _, tasks = fleet.work_through(origin, plan("a"), expect=1)

    assert (tasks["a"]["ready"], origin.show("ops-1", "a.txt")) == (False, "written")
    assert "the reviewer changed the worktree" in json.dumps(tasks["a"])
