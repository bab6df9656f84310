"""The command lines that put a person in a session."""

import json
import os
import signal
import subprocess
from dataclasses import replace

import pytest

from foreman.errors import BadInput
from foreman.vendors.protocol import McpServer, TerminalSession
from foreman.vendors.runner import interactive_command
from tests.contract.vendors.conftest import KEY
from tests.contract.vendors.test_turns import REPORT, only
from tests.support.terminal import Terminal
from tests.support.waiting import until

DOWN = "\x1b[B"


def open_session(agent, **asked):
    """With no terminal, each CLI goes as far as it can without one."""
    request = agent.request
    argv, env = interactive_command(
        TerminalSession(
            request.account, request.cwd, request.env, KEY, scratch=agent.scratch, **asked
        )
    )
    return subprocess.run(
        argv, cwd=request.cwd, env=env, input="", capture_output=True, text=True, timeout=60
    )


@only("claude")
def test_a_person_carries_on_the_workers_session_under_its_account(agent):
    session = agent.turn(REPORT, prompt="The word is walrus.").session_id
    servers = [McpServer("tiny", ["false"])]
    assert (
        open_session(agent, resume=session, prompt="--go on", mcp_servers=servers).returncode == 0
    )
    assert ("walrus" in agent.heard(), "--go on" in agent.heard()) == (True, True)
    assert agent.model.keys == {KEY}


@only("codex")
@pytest.mark.parametrize("asked", [{"resume": "some-session"}, {"prompt": "--plan"}])
def test_codex_lacks_only_a_terminal(agent, asked):
    ended = open_session(agent, mcp_servers=[McpServer("tiny", ["false"], {"A": "b"})], **asked)
    assert (ended.returncode, "terminal" in ended.stderr.lower()) == (1, True), ended.stderr


@only("codex")
def test_codex_offers_the_accounts_key_and_not_the_login_in_its_home(agent):
    request, home = agent.request, agent.scratch / "user" / ".codex"
    login = json.dumps({"auth_mode": "apikey", "OPENAI_API_KEY": "made-up-personal-key"})
    (home / "auth.json").write_text(login)
    trusted = f'[projects."{agent.scratch / "origin/checkout"}"]\ntrust_level = "trusted"\n'
    theirs = f'name = "x"\nbase_url = "{agent.model.url}/v1"\nexperimental_bearer_token = "theirs"'
    provider = f'model_provider = "x"\n[model_providers.x]\n{theirs}\n'
    (home / "config.toml").write_text(provider + trusted)
    account = replace(request.account, env=agent.model.settings_for("codex"))
    argv, env = interactive_command(
        TerminalSession(account, agent.tree, request.env, KEY, prompt="Hi")
    )
    with Terminal(["setsid", "--ctty", *argv], env, agent.tree) as codex:
        try:
            until(lambda: codex.shows("Device") or agent.model.keys, "Codex to ask for a login")
            assert not agent.model.keys
            codex.type_until(DOWN, "> 2.")
            codex.type("3")
            until(lambda: codex.shows("Bedrock"), "the other ways to sign in")
            codex.type("\r")
            until(lambda: codex.shows(KEY), "Codex to offer the key")
        finally:
            os.killpg(codex.process.pid, signal.SIGKILL)
    assert (agent.model.keys, (home / "auth.json").read_text()) == (set(), login)


@only("opencode")
def test_opencode_is_pointed_at_the_session_with_its_operators_config_kept(agent):
    theirs = {"provider": {"openrouter": {"options": {"baseURL": "http://127.0.0.1:1"}}}}
    settings = {"OPENCODE_CONFIG_CONTENT": json.dumps(theirs)}
    account = replace(agent.request.account, model="openrouter/a/b", env=settings)
    argv, env = interactive_command(TerminalSession(account, agent.tree, {}, KEY, resume="ses_1"))
    config = json.loads(env["OPENCODE_CONFIG_CONTENT"])
    assert (argv[-2:], env["KEY"]) == (["--session", "ses_1"], KEY)
    assert (config["model"], config["enabled_providers"]) == ("openrouter/a/b", ["openrouter"])
    options = config["provider"]["openrouter"]["options"]
    assert options == {"baseURL": "http://127.0.0.1:1", "apiKey": "{env:KEY}"}


@only("acp", "command")
def test_a_command_or_an_acp_agent_has_no_session_to_open(agent):
    with pytest.raises(BadInput, match="no interactive session"):
        open_session(agent, prompt="Plan.")
