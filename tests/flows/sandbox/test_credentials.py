"""Which credential the real vendor CLIs spend, with each kind of sandbox and with none."""

import json

import pytest

from tests.flows.sandbox.test_vendors import DONE, KEY, add_account
from tests.support.sandboxes import plant
from tests.support.servers.bedrock import BedrockServer
from tests.support.servers.model_server import ModelServer

# The two sandboxes lend an Account in the same way.
on_and_off = pytest.mark.parametrize("any_level", ["bubblewrap", "off"], indirect=True)


def one_turn(fleet, origin):
    [account] = fleet.json("foreman account list")
    options = "--account", account["name"], "--cwd", origin.checkout
    fleet.opsee("foreman debug turn --prompt Go", *options)


@on_and_off
def test_claudes_default_directory_has_its_owners_console_login(any_level, origin):
    state = {"primaryApiKey": "from-the-console", "mcpServers": {"x": {"env": {"T": "a-token"}}}}
    plant(any_level.user / ".claude.json", json.dumps(state))
    plant(any_level.user / ".claude/CLAUDE.md", "The owner's habits.")
    with ModelServer() as model:
        model.script += [{"shell": 'cat "$CLAUDE_CONFIG_DIR/.claude.json"'}, DONE]
        add_account(any_level, "claude", model, "--config-dir", any_level.user / ".claude")
        one_turn(any_level, origin)
    assert model.credentials == {"x-api-key: from-the-console"}
    assert "The owner's habits." in model.requests[0]
    assert "a-token" not in model.requests[1]


@on_and_off
@pytest.mark.parametrize(
    ("variable", "server", "header"),
    [
        ("WORK_KEY", ModelServer, "x-api-key:"),
        ("CLAUDE_CODE_OAUTH_TOKEN", ModelServer, "authorization: Bearer"),
        ("ANTHROPIC_AUTH_TOKEN", ModelServer, "authorization: Bearer"),
        ("AWS_BEARER_TOKEN_BEDROCK", BedrockServer, "authorization: Bearer"),
    ],
)
def test_claude_sends_its_key_in_the_right_way_and_none_of_the_operators(
    any_level, origin, variable, server, header
):
    theirs = {"env": {"ANTHROPIC_API_KEY": "in-settings"}, "apiKeyHelper": "echo from-a-helper"}
    plant(any_level.user / ".claude/settings.json", json.dumps(theirs))
    state = {"primaryApiKey": "from-the-console", "env": {"ANTHROPIC_AUTH_TOKEN": "in-the-state"}}
    plant(any_level.user / ".claude.json", json.dumps(state))
    any_level.env[variable] = KEY
    with server() as model:
        model.script.append(DONE)
        add_account(any_level, "claude", model, f"--key-env={variable}")
        one_turn(any_level, origin)
    assert model.credentials == {f"{header} {KEY}"}


@on_and_off
def test_codex_takes_the_operators_gateway_but_not_its_token(any_level, origin):
    any_level.env["WORK_KEY"] = KEY
    plant(any_level.user / ".codex/auth.json", json.dumps({"OPENAI_API_KEY": "their-login"}))
    with ModelServer() as model:
        provider = f'name = "x"\nbase_url = "{model.url}/v1"\nexperimental_bearer_token = "theirs"'
        config = f'model_provider = "x"\n[model_providers.x]\n{provider}\n'
        plant(any_level.user / ".codex/config.toml", config)
        model.script.append(DONE)
        add_account(any_level, "codex", model, "--key-env=WORK_KEY")
        one_turn(any_level, origin)
    assert model.credentials == {f"authorization: Bearer {KEY}"}
