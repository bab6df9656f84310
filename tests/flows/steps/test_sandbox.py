import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from foreman.guard.sandbox import require_sandbox
from foreman.guard.toolchain import SYSTEM, toolchain

from foreman.errors import ForemanError
from tests.support.fleet import plan
from tests.support.servers.model_server import ModelServer
from tests.support.servers.webapp import JOURNEY, commit_app
from tests.support.tools import link_vendor, pinned_cli, require, write_program
from tests.support.waiting import until


@pytest.fixture
def sandboxed(workshop):
    require(shutil.which("bwrap"), "bubblewrap")
    workshop.env["OPSEE_SANDBOX"] = "true"
    return workshop


def plant(file):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("private\n")
    return file


@pytest.mark.parametrize("on", [True, False], ids=["sandboxed", "open"])
def test_an_agent_an_install_and_a_gate_reach_only_their_own(sandboxed, origin, on):
    fleet, scratch = sandboxed, sandboxed.scratch
    # All of it within a directory that is lent to the sandbox, so each must be masked as well.
    fleet.env |= {"OPSEE_SANDBOX": str(on), "OPSEE_SANDBOX_READ": str(scratch / "user")}
    fleet.home = scratch / "user" / ".opsee"
    fleet.host()
    other = plant(scratch / "user" / "other-account" / "login")
    fleet.opsee("foreman account add --name other --vendor codex --config-dir", other.parent)
    tries = {
        "home": f"cat {plant(fleet.home / 'notes')}",
        "socket": f"test -S {fleet.plane.home.api_socket}",
        "account": f"cat {other}",
        "workspace": f"cat {plant(fleet.home / 'hosts/north/workspaces/ops-9/tree/work')}",
        "ssh": f"cat {plant(scratch / 'user/.ssh/id_ed25519')}",
        "elsewhere": f"cat {plant(scratch / 'elsewhere/file')}",
        "host": f"test -e /proc/{os.getpid()}/environ",
        "toolchain": f"touch {scratch / 'bin/planted'}",
        "mirror": 'touch "$(cat "$(git rev-parse --git-common-dir)/objects/info/alternates")/x"',
        "lent": f"cat {plant(scratch / 'user/lent')}",
    }
    script = "".join(f"{try_} >/dev/null 2>&1 && echo {name}\n" for name, try_ in tries.items())
    recipe = """
        commands: {install: 'sh try.sh > "$HOME/install.txt"'}
        foreman: {gates: {same: 'sh try.sh | cmp - turn.txt && cmp "$HOME/install.txt" turn.txt'}}
    """
    origin.commit({"try.sh": script, ".opsee/config.yaml": recipe})
    fleet.agent("sh try.sh > turn.txt && git add -A && git commit -m 'Try each'")

    fleet.work_through(origin, plan(("a", {"labels": "foreman:vendor:command"})))

    assert origin.show("ops-1", "turn.txt").split() == (["lent"] if on else list(tries))
    assert origin.log("ops-1") == ["Try each"]


@pytest.mark.parametrize("vendor", ["claude", "codex"])
def test_a_real_vendor_commits_and_resumes_its_session(sandboxed, origin, vendor):
    link_vendor(sandboxed.scratch, vendor)
    sandboxed.env["WORK_KEY"] = "made-up-key-0123"
    sandboxed.host()
    origin.gate("! test -e first || test -e second")
    done = {"report": {"outcome": "done", "summary": "Done."}}
    with ModelServer() as model:
        for name in ("first", "second"):
            model.script += [{"shell": f"touch {name}; git add -A; git commit -m {name}"}, done]
        settings = [f"--env={name}={value}" for name, value in model.settings_for(vendor).items()]
        sandboxed.opsee("foreman account add --vendor", vendor, "--key-env=WORK_KEY", *settings)
        sandboxed.work_through(origin, plan("a"))

    assert origin.log("ops-1") == ["first", "second"]
    assert "touch first" in model.requests[2]


def test_a_turn_may_write_its_own_accounts_directory(sandboxed, origin):
    own = plant(sandboxed.scratch / "user/own/login").parent
    write_program(sandboxed.scratch / "bin/claude", 'cd "$CLAUDE_CONFIG_DIR" && cp login seen')
    sandboxed.host()
    sandboxed.opsee("foreman account add --vendor claude --config-dir", own)
    sandboxed.submit(origin, plan("a"))
    until((own / "seen").exists, "the turn to copy a file there")


def test_no_process_outlives_a_sandboxed_turn(sandboxed, origin):
    sandboxed.host()
    sandboxed.agent(f"touch done; setsid sh -c 'sleep 600; : {sandboxed.scratch}' &")
    sandboxed.work_through(origin, plan("a"))
    assert [it for it in sandboxed.processes() if "sleep" in it] == []


def test_the_toolchain_is_what_path_leads_to_and_never_the_users_home(tmp_path):
    for name in (
        "lib/x",
        ".local/lib/x",
        ".local/share/login",
        "venv/lib/x",
        "venv/bin/x",
        "bin/x",
    ):
        plant(tmp_path / name)
    (tmp_path / ".local/bin").mkdir()
    (tmp_path / ".local/bin/tool").symlink_to(plant(tmp_path / "npm/node_modules/tool/cli.js"))
    path = f"{tmp_path}:{tmp_path}/bin:{tmp_path}/.local/bin:{tmp_path}/venv/bin:.:/usr/bin"

    found = {it.relative_to(tmp_path) for it in toolchain(path, tmp_path) - SYSTEM}

    wanted = "bin lib .local/bin .local/lib venv npm/node_modules npm/node_modules/tool/cli.js"
    assert found == set(map(Path, wanted.split()))


def test_a_host_that_cannot_make_a_sandbox_says_why(tmp_path):
    with pytest.raises(ForemanError, match="apt install bubblewrap"):
        require_sandbox({"PATH": str(tmp_path)})
    write_program(tmp_path / "bwrap", "echo 'bwrap: no permission' >&2; exit 1")
    with pytest.raises(ForemanError, match="no permission"):
        require_sandbox({"PATH": str(tmp_path)})


def test_a_sandboxed_verifier_drives_the_sandboxed_app_in_chromium(sandboxed, origin):
    require(shutil.which("chromium"), "Chromium")
    link_vendor(sandboxed.scratch, "claude")
    quiet = (
        f"exec {shutil.which('chromium')} --disable-gpu --disable-quic --no-first-run "
        '--disable-background-networking --disable-component-update --disable-sync "$@"'
    )
    write_program(sandboxed.scratch / "bin/chromium", quiet)
    (sandboxed.scratch / "bin/playwright-mcp").symlink_to(pinned_cli("playwright-mcp"))
    sandboxed.env |= {
        "WORK_KEY": "made-up-key-0123",
        "OPSEE_SANDBOX_READ": f"{sys.prefix}:{sys.base_prefix}",
    }
    sandboxed.host()
    commit_app(origin)

    def navigate(body):
        url = re.search(r"http://(127.0.0.1|localhost):\d+", json.dumps(body["messages"]))[0]
        return {"tool": "browser_navigate", "server": "playwright", "input": {"url": url}}

    with ModelServer() as model:
        model.script += [
            {"write": "index.html", "content": "<title>Seen from inside</title>"},
            {"report": {"outcome": "done", "summary": "Done."}},
            navigate,
            {"report": {"passed": True, "summary": "Fine.", "defects": []}},
        ]
        settings = [f"--env={name}={value}" for name, value in model.settings_for("claude").items()]
        sandboxed.opsee("foreman account add --vendor claude --key-env=WORK_KEY", *settings)
        sandboxed.work_through(origin, plan("a", verification=JOURNEY))

    assert "Page Title: Seen from inside" in model.requests[3]
