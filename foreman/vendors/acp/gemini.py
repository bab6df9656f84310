"""Gemini CLI."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from foreman.model.turn import Usage
from foreman.vendors.acp.agent import Agent, Request, SessionLog, Start
from foreman.vendors.protocol import TurnRequest, as_object, as_text, sum_of

_GATEWAY = "GOOGLE_GEMINI_BASE_URL"
# It takes these from a repository's `.env`, trusted or not, unless they are set already.
_FROM_DOTENV = ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION")
_INSTRUCTIONS = "GEMINI.md", "AGENTS.md"
_GIT_CONFIG = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_CONFIG_COUNT")


def _usual_git(env: Mapping[str, str]) -> str:
    """A script that gives its commands the git configuration that any other agent's have. Gemini
    takes that away, so a commit would have no author and would skip the repository's hooks."""
    return "".join(
        f"export {name}={shlex.quote(env[name])}\n" if name in env else f"unset {name}\n"
        for name in (*_GIT_CONFIG, "BASH_ENV")
    )


class Gemini(Agent):
    reserved = re.compile(
        r"(GEMINI|CODE_ASSIST|GOOGLE_(GENAI|GEMINI|VERTEX|CLOUD))_\w+"
        r"|GOOGLE_(API_KEY|APPLICATION_CREDENTIALS)|CLOUD_SHELL"
    )
    hosts = ("*.googleapis.com",)
    is_given_the_model = True
    sign_in_prompt = "Please visit the following URL to authorize"

    @property
    def _is_on_vertex(self) -> bool:
        return self.account.env.get("GOOGLE_GENAI_USE_VERTEXAI", "").lower() == "true"

    @property
    def key_variable(self) -> str:
        usual = "GOOGLE_API_KEY" if self._is_on_vertex else "GEMINI_API_KEY"
        return self.account.pass_as or usual

    @property
    def server(self) -> tuple[str, str] | None:
        usual = "https://generativelanguage.googleapis.com"
        return None if self._is_on_vertex else (_GATEWAY, usual)

    @property
    def login(self) -> Path:
        """It is in $GEMINI_CLI_HOME/.gemini, and people name either directory."""
        named = Path(self.account.source)
        within = named / ".gemini"
        return (within if within.is_dir() else named) / "oauth_creds.json"

    def start(self, request: TurnRequest, home: Path) -> Start:
        sessions = self._furnish(home / ".gemini", request, ".gemini", "tmp")
        (home / ".gemini" / "settings.json").write_text(json.dumps(self._settings(request)))
        # It starts MCP servers only in a folder that it trusts, and then obeys its settings too.
        is_trusted = bool(request.mcp_servers) and not os.path.lexists(request.cwd / ".gemini")
        env = {name: self.account.env.get(name, "") for name in _FROM_DOTENV} | {
            "GEMINI_CLI_HOME": str(home),
            "GEMINI_CLI_TRUST_WORKSPACE" if is_trusted else "GEMINI_RESTRICTED_MODE": "true",
            # Or it starts itself twice, only to raise its limit on memory.
            "GEMINI_CLI_NO_RELAUNCH": "true",
            "NO_BROWSER": "true",
            "BASH_ENV": str(home / "bash-env"),
        }
        (home / "bash-env").write_text(_usual_git({**request.env, **self.account.env}))
        files = "*/chats/session-*-{short}.jsonl"
        start = Start([], env, SessionLog(str(sessions), files, '"tokens":{', is_overwritten=True))
        if self.account.model:
            start.arguments.append(f"--model={self.account.model}")
        there = [name for name in _INSTRUCTIONS if os.path.lexists(request.cwd / name)]
        if there and not request.restricted:  # which it loads only from a folder that it trusts
            start.note = f"First read this repository's instructions, in {' and '.join(there)}."
        return start

    def _settings(self, request: TurnRequest) -> dict[str, Any]:
        by_key = "vertex-ai" if self._is_on_vertex else "gemini-api-key"
        # With a terminal of their own, its commands' output is missing from the protocol.
        tools: dict[str, Any] = {"shell": {"enableInteractiveShell": False}}
        if request.restricted:
            tools["core"] = [
                f"mcp_{server.name}_{tool}"
                for server in request.mcp_servers
                for tool in server.tools or "*"
            ]
        return {
            "security": {"auth": {"selectedType": "oauth-personal" if self.has_login else by_key}},
            "general": {
                "enableAutoUpdate": False,
                "plan": {"enabled": False},
                # It takes a session that is being resumed for an empty one, and deletes it.
                "sessionRetention": {"enabled": False},
            },
            "advanced": {"ignoreLocalEnv": True},
            # Their tokens are in neither the protocol's count nor the session's.
            "experimental": {"enableAgents": False},
            "privacy": {"usageStatisticsEnabled": False},
            "tools": tools,
        }

    def read_record(self, record: dict[str, Any]) -> Request | None:
        if not (tokens := as_object(record.get("tokens"))):
            return None
        sent = sum_of(tokens.get("input"), tokens.get("tool"))
        output = sum_of(tokens.get("output"), tokens.get("thoughts"))
        usage = Usage(sent, output, sum_of(tokens.get("cached")), None, sum_of(sent, output))
        return Request(str(record.get("id")), as_text(record.get("model")), usage)
