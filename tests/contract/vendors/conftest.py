import json
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from foreman.guard.lease import Lease
from foreman.model.fleet.account import Account, SourceKind
from foreman.vendors.protocol import TurnRequest
from foreman.vendors.runner import run_turn
from tests.support.origin import git
from tests.support.servers.model_server import ModelServer
from tests.support.tools import bare_environment, link_vendor, pinned_cli, write_program

KEY = "made-up-key-0123"
# Codex's own retries would make each scripted failure take up to half a minute.
IMPATIENT_CODEX = """
model_provider = "scripted"
[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "CODEX_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""
# And Gemini's, minutes.
IMPATIENT_GEMINI = """
sed -i 's/"general": {/&"maxAttempts": 1, /' "$GEMINI_CLI_HOME/.gemini/settings.json"
exec {real}
"""


class Agent:
    """One vendor in a linked worktree, playing the same scripts as the others."""

    def __init__(self, vendor, scratch, origin, model, unpacked):
        self.vendor, self.scratch, self.model = vendor, scratch, model
        self.tree = scratch / "tree"
        self.lines, self.sessions = [], []
        git(origin.checkout, "worktree", "add", "-b", "task", str(self.tree))
        git(self.tree, "config", "user.name", "Agent")
        git(self.tree, "config", "user.email", "agent@example.com")
        env = bare_environment(scratch)
        if vendor == "command":
            player = Path(__file__).with_name("script_player.py")
            self._real = shlex.join([sys.executable, str(player), str(scratch)])
            account = Account("a", vendor, SourceKind.COMMAND, str(scratch / "bin" / vendor))
            self.wrap("exec {real}")
        elif vendor == "acp":
            player = Path(__file__).with_name("acp_player.py")
            self._real = shlex.join([sys.executable, "-IS", str(player), str(scratch)])
            account = Account("a", vendor, SourceKind.KEY_ENV, "KEY", command="acp")
            self.wrap("exec {real}")
        else:
            self._real = f'{shlex.quote(str(pinned_cli(vendor)))} "$@"'
            link_vendor(scratch, vendor)
            account = Account(
                "a", vendor, SourceKind.KEY_ENV, "KEY", env=model.settings_for(vendor)
            )
            codex_home = Path(env["HOME"], ".codex")
            codex_home.mkdir()
            (codex_home / "config.toml").write_text(IMPATIENT_CODEX.format(url=model.url))
            account = replace(account, env=account.env | {"CODEX_HOME": str(codex_home)})
        if vendor in ("copilot", "gemini"):
            settings = {**account.env, "COPILOT_PKG_CACHE_HOME": str(unpacked)}
            account = replace(account, vendor="acp", command=f"{vendor} --acp", env=settings)
        if vendor == "gemini":
            self.wrap(IMPATIENT_GEMINI)
        self.request = TurnRequest("Do the Task.", self.tree, account, env, KEY, (KEY,))

    def wrap(self, script):
        """Puts a shell script between the Foreman and the real program."""
        write_program(self.scratch / "bin" / self.vendor, script.replace("{real}", self._real))

    def turn(self, *steps, meter=lambda _: None, **changes):
        self.model.script[:] = steps
        (self.scratch / "script.json").write_text(json.dumps(steps))
        return run_turn(replace(self.request, **changes), Lease(float("inf")), self, meter)

    def heard(self):
        if self.vendor == "command":
            return (self.scratch / "prompt").read_text()
        return self.model.requests[-1]

    def line(self, text):
        self.lines.append(text)

    def session(self, session_id):
        self.sessions.append(session_id)

    def poll(self):
        pass


@pytest.fixture(params=["claude", "codex", "opencode", "copilot", "gemini", "command"])
def agent(request, tmp_path, tmp_path_factory, origin):
    """`acp` is for tests that name it: an agent of which only the protocol is known."""
    unpacked = tmp_path_factory.getbasetemp() / "copilot"  # once, which saves each turn a second
    with ModelServer() as model:
        yield Agent(request.param, tmp_path, origin, model, unpacked)
