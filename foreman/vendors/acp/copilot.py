"""GitHub Copilot CLI."""

import json
import re
from pathlib import Path
from typing import Any

from foreman.model.turn import Failure, Usage
from foreman.vendors.acp.agent import Agent, Request, SessionLog, Start
from foreman.vendors.acp.failures import failure_of
from foreman.vendors.protocol import TurnRequest, as_object, as_text, mcp_config, sum_of

_GATEWAY = "COPILOT_PROVIDER_BASE_URL"
# For an error that comes without a status.
_STATUSES = {"authentication": 401, "quota": 402, "rate_limit": 429}


class Copilot(Agent):
    reserved = re.compile(r"(GITHUB_)?COPILOT_\w+|(GH|GITHUB)_(TOKEN|HOST|ASKPASS)")
    hosts = ("github.com", "api.github.com", "*.githubcopilot.com")
    is_given_the_model = True
    # Over the protocol it takes only those that speak HTTP, and drops the others in silence.
    is_given_the_servers = True
    # And the file holds settings too, which no turn may leave for a later one.
    refreshes = False

    @property
    def key_variable(self) -> str:
        account = self.account
        # A provider's key must not go to GitHub because the provider's address was left out.
        if account.pass_as or account.source.startswith("COPILOT_"):
            return super().key_variable
        return "COPILOT_PROVIDER_API_KEY" if _GATEWAY in account.env else "COPILOT_GITHUB_TOKEN"

    @property
    def server(self) -> tuple[str, str] | None:
        gateway = self.account.env.get(_GATEWAY)
        return (_GATEWAY, gateway) if gateway and "_PROVIDER_" in self.key_variable else None

    @property
    def login(self) -> Path:
        return Path(self.account.source, "config.json")

    def start(self, request: TurnRequest, home: Path) -> Start:
        sessions = self._furnish(home, request, ".copilot", "session-state")
        arguments = [
            *("--no-auto-update", "--no-ask-user", "--no-remote", "--no-remote-export"),
            # GitHub's own server would let it push and merge as the Account.
            "--disable-builtin-mcps",
        ]
        if self.account.model:
            # A resumed session would keep its old model over one in a variable.
            arguments.append(f"--model={self.account.model}")
        if request.mcp_servers:
            arguments.append(f"--additional-mcp-config={mcp_config(request.mcp_servers)}")
        if request.restricted:
            tools = [
                f"{server.name}-{tool}" if tool else server.name
                for server in request.mcp_servers
                for tool in server.tools or [""]
            ]
            arguments.append(f"--available-tools={','.join(tools or ['none'])}")
        env = {
            "COPILOT_HOME": str(home),
            # It would fall back on the login of `gh`.
            "GH_CONFIG_DIR": str(home / "gh"),
            # It unpacks its code and runs that. In a home that is kept, a turn could change it.
            "COPILOT_PKG_CACHE_HOME": self.account.env.get("COPILOT_PKG_CACHE_HOME") or str(home),
        }
        usage, error = (json.dumps(kind) for kind in ("session.usage_record", "session.error"))
        log = SessionLog(str(sessions), "{id}/events.jsonl", f":{usage}", (f":{error}",))
        return Start(arguments, env, log)

    def read_record(self, record: dict[str, Any]) -> Request | Failure | None:
        data = as_object(record.get("data"))
        # Over the protocol, a failure is only a message like any that the model writes.
        if record.get("type") == "session.error":
            status = _STATUSES.get(str(data.get("errorType"))) or data.get("statusCode")
            return failure_of(status, as_text(data.get("message")) or "Copilot failed")
        if record.get("type") != "session.usage_record":
            return None
        used = as_object(data.get("usage"))
        names = "inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens"
        sent, output, read, written = (sum_of(used.get(name)) for name in names)
        usage = Usage(sent, output, read, written, sum_of(sent, output))
        return Request(str(record.get("id")), as_text(used.get("model")), usage)
