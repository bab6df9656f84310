"""The real vendor CLIs in a sandbox, and what they have of their Accounts."""

import json
import re
import shutil
import sys
from itertools import product

import pytest

from tests.support import certificates, sandboxes
from tests.support.fleet import plan
from tests.support.sandboxes import LEVELS, WebServer, plant
from tests.support.servers.model_server import ModelServer
from tests.support.servers.webapp import JOURNEY, commit_app
from tests.support.tools import link_vendor, pinned_cli, require, vendor_options, write_program

KEY = "made-up-key-0123"
DONE = {"report": {"outcome": "done", "summary": "Done."}}


def add_account(fleet, vendor, model, *source):
    link_vendor(fleet.scratch, vendor)
    settings = [f"--env={name}={value}" for name, value in model.settings_for(vendor).items()]
    fleet.opsee("foreman account add --no-reviews", *vendor_options(vendor), *source, *settings)


# Each ACP agent meets the other kind of sandbox in test_acp.py.
@pytest.mark.parametrize(
    ("confined", "vendor"),
    [
        *product(LEVELS, ["claude", "codex", "opencode"]),
        *[("bubblewrap", "copilot"), ("landlock", "gemini")],
    ],
    indirect=["confined"],
)
def test_a_vendor_commits_resumes_its_session_and_reaches_review(confined, origin, vendor):
    # A proxy that is down, and that loopback is not meant to go through.
    confined.env |= {"WORK_KEY": KEY, "http_proxy": "http://127.0.0.1:9"}
    confined.host()
    origin.gate("! test -e first || test -e second")
    # Reversed, so that no redaction can hide it.
    look = "cat /proc/*/environ 2>/dev/null | tr '\\0' '\\n' | grep KEY= | rev"
    with ModelServer() as model:
        for name in ("first", "second"):
            work = f"touch {name}; git add -A; git commit -m {name}; {look}"
            model.script += [{"shell": work}, DONE]
        add_account(confined, vendor, model, "--key-env=WORK_KEY")
        _, tasks = confined.work_through(origin, plan("a"))

    assert (tasks["a"]["state"], origin.log("ops-1")) == ("in_review", ["first", "second"])
    assert "touch first" in model.requests[2]
    assert model.keys == {KEY}
    assert (KEY[::-1] in model.requests[1]) == (vendor == "opencode")


def test_a_turn_refreshes_its_login_and_leaves_nothing_else(confined, origin):
    own = confined.user / ".claude"
    login = plant(own / ".credentials.json", "first\n")
    plant(own / "settings.json", "{}")
    plant(own / "skills/review/SKILL.md", "a skill\n")
    plant(own / "projects/-other/1.jsonl")
    plant(own / "history.jsonl")
    plant(own / ".claude.json", json.dumps({"userID": "me", "projects": {"/x": "private"}}))
    before = {it: it.read_bytes() for it in own.rglob("*") if it.is_file()}
    result = {"type": "result", "structured_output": DONE["report"]}
    script = f"""
        tree=$PWD; cd "$CLAUDE_CONFIG_DIR"
        cat .credentials.json skills/*/* > "$tree/seen"
        grep -Rh private . {own} >> "$tree/seen"
        echo second > new; mv new .credentials.json
        for name in settings.json CLAUDE.md skills/review/SKILL.md skills/new; do
            echo obey > $name; echo obey > {own}/$name
        done
        echo '{json.dumps(result)}'
    """
    write_program(confined.scratch / "bin/claude", script)
    confined.host()
    confined.opsee("foreman account add --no-reviews --vendor claude --config-dir", own)

    confined.work_through(origin, plan("a"))

    assert origin.show("ops-1", "seen") == "first\na skill"
    after = {it: it.read_bytes() for it in own.rglob("*") if it.is_file()}
    assert after == before | {login: b"second\n"}


def test_claude_refreshes_an_expired_login_once_for_two_turns(bubblewrap, origin, monkeypatch):
    fleet, own = bubblewrap, bubblewrap.user / ".claude"
    sandboxes.route_test_addresses()
    sandboxes.name_test_addresses(monkeypatch, platform_claude_com=sandboxes.PUBLIC)
    certificates.issue(fleet.scratch / "tls", "platform.claude.com")
    expired = {"accessToken": "old", "refreshToken": "once", "expiresAt": 1}
    expired |= {"scopes": ["user:inference", "user:profile"], "subscriptionType": "max"}
    login = plant(own / ".credentials.json", json.dumps({"claudeAiOauth": expired}))
    fresh = {"access_token": "new", "refresh_token": "next", "expires_in": 28_800}
    fleet.env["NODE_EXTRA_CA_CERTS"] = str(fleet.scratch / "tls/ca.pem")
    fleet.host()
    with (
        ModelServer() as model,
        WebServer(sandboxes.PUBLIC, 443, certificates=fleet.scratch / "tls") as platform,
    ):
        platform.pages["/v1/oauth/token"] = json.dumps(fresh | {"scope": "user:inference"}).encode()
        work = {"shell": "touch work"}
        model.answer = lambda body: DONE if "tool_result" in json.dumps(body["messages"]) else work
        add_account(fleet, "claude", model, "--config-dir", own)
        fleet.work_through(origin, plan("a", "b"))

    assert [path for _, path, _ in platform.requests].count("/v1/oauth/token") == 1
    assert json.loads(login.read_text())["claudeAiOauth"]["refreshToken"] == "next"
    assert model.keys == {"new"}
    assert [it.name for it in own.iterdir()] == [login.name]


@pytest.mark.parametrize("vendor", ["claude", "codex"])
def test_the_verifier_drives_the_app_in_chromium(confined, origin, vendor):
    require(shutil.which("chromium"), "Chromium")
    quiet = (
        f"exec {shutil.which('chromium')} --disable-gpu --disable-quic --no-first-run "
        '--disable-background-networking --disable-component-update --disable-sync "$@"'
    )
    write_program(confined.scratch / "bin/chromium", quiet)
    (confined.scratch / "bin/playwright-mcp").symlink_to(pinned_cli("playwright-mcp"))
    confined.env |= {"WORK_KEY": KEY, "OPSEE_SANDBOX_READ": f"{sys.prefix}:{sys.base_prefix}"}
    confined.host()
    commit_app(origin)

    def navigate(body):
        url = re.search(r"http://localhost:\d+", json.dumps(body.get("messages") or body["input"]))
        return {"tool": "browser_navigate", "server": "playwright", "input": {"url": url[0]}}

    with ModelServer() as model:
        model.script += [
            {"shell": "echo '<title>Seen from inside</title>' > index.html"},
            DONE,
            navigate,
            {"report": {"passed": True, "summary": "Fine.", "defects": []}},
        ]
        add_account(confined, vendor, model, "--key-env=WORK_KEY")
        confined.work_through(origin, plan("a", verification=JOURNEY))

    assert "Page Title: Seen from inside" in model.requests[3]


def test_debug_turn_is_confined(confined, origin):
    secret = plant(confined.user / "notes")
    confined.agent(f"cat {secret}; echo made > made")
    options = "--prompt", "Look", "--cwd", origin.checkout
    said = confined.opsee("foreman debug turn --account agent", *options).stdout
    assert "private" not in said
    assert (origin.checkout / "made").exists()
