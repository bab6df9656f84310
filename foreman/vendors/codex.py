"""Codex: `codex exec`, read as JSON lines."""

import json
import re
from datetime import datetime, timedelta
from typing import Any

from foreman.model.fleet.account import Account, SourceKind
from foreman.model.turn import Failure, FailureKind, Usage, answer_schema
from foreman.vendors import api_errors
from foreman.vendors.protocol import (
    Launch,
    TerminalSession,
    TurnRequest,
    VendorTurn,
    as_object,
    as_text,
    json_object,
    sum_of,
)

# Codex names a failure only in prose. These see its own error, never an agent's or a tool's text.
_ERRORS = (
    (FailureKind.RATE_LIMITED, r"hit your usage limit|status:? 429|Rate limit reached"),
    (
        FailureKind.CREDENTIAL_FAILED,
        r"status:? 401|Missing environment variable|access token could not be refreshed",
    ),
    (
        FailureKind.VENDOR_UNAVAILABLE,
        r"status:? 5\d\d|high demand|at capacity|Connection failed|stream disconnected|timed out",
    ),
)
_FALSE_STARTS = {
    "no rollout found": FailureKind.SESSION_LOST,
    "required MCP servers failed": FailureKind.LAUNCH_FAILED,
}
_RESET = re.compile(r"[Tt]ry again at (?:(\w{3} \d+)\w\w, (\d{4}) )?(\d+:\d\d [AP]M)")
# Its JSON has tokens only once a turn has succeeded. This log has them after every request.
_LOG = "codex_otel.trace_safe"
_LOG_LINE = re.compile(rf"\S+ +[A-Z]+ (?:.*?: )?{re.escape(_LOG)}: ")
_REQUEST_ENDED = re.compile(r'event\.name="codex\.sse_event" event\.kind=response\.completed ')
_LOGGED_COUNT = re.compile(r"\b(\w+)_token_count=(\d{1,15})\b")
# Every built-in tool that reads or runs something. The sandbox refuses what `apply_patch` writes.
_WITHHELD = (
    *("shell_tool", "view_image", "multi_agent", "apps", "plugins"),
    *("browser_use", "computer_use", "image_generation"),
)


def _identity(account: Account, key: str | None) -> dict[str, str]:
    if account.source_kind == SourceKind.CONFIG_DIR:
        return {"CODEX_HOME": account.source}
    return {"CODEX_API_KEY": key or ""}


def _has_only_a_key(account: Account) -> bool:
    """Then ~/.codex is not its own, and a provider in there would bring another credential."""
    return account.source_kind == SourceKind.KEY_ENV and "CODEX_HOME" not in account.env


def _options(asked: TurnRequest | TerminalSession, config: dict[str, object]) -> list[str]:
    account = asked.account
    if gateway := account.env.get("OPENAI_BASE_URL") or asked.env.get("OPENAI_BASE_URL"):
        config = config | {"openai_base_url": gateway}
    for server in asked.mcp_servers:
        settings = {"command": server.argv[0], "args": server.argv[1:], "required": True}
        settings |= {f"env.{name}": value for name, value in server.env.items()}
        if server.tools is not None:
            settings["enabled_tools"] = server.tools
        config = config | {f"mcp_servers.{server.name}.{k}": v for k, v in settings.items()}
    argv = ["-m", account.model] if account.model else []
    for name, value in config.items():
        # JSON's strings, lists and booleans are TOML's too, surrogate escapes aside.
        argv += ["-c", f"{name}={json.dumps(value, ensure_ascii=False)}"]
    return argv


def _permissions(request: TurnRequest) -> dict[str, object]:
    # With nobody to ask, a call to a server that is not approved beforehand is refused.
    granted: dict[str, object] = {"approval_policy": "never"} | {
        f"mcp_servers.{server.name}.default_tools_approval_mode": "approve"
        for server in request.mcp_servers
    }
    if request.restricted:
        withheld = {f"features.{feature}": False for feature in _WITHHELD}
        return granted | withheld | {"sandbox_mode": "read-only", "web_search": "disabled"}
    granted["shell_environment_policy.exclude"] = ["CODEX_API_KEY", "RUST_LOG"]
    # Its own sandbox shuts package managers out of their caches, and with no user namespaces it
    # fails every command. Nor would it be a boundary, since the Gates run the agent's code.
    return granted | {"sandbox_mode": "danger-full-access"}


def _usage(*counts: object) -> Usage:
    fresh, output, read, written = map(sum_of, counts)
    # Codex counts cached tokens within its input.
    return Usage(fresh, output, read, written, sum_of(fresh, output))


class CodexTurn(VendorTurn):
    _has_total = False
    _ending: dict[str, Any] | None = None
    _last_message: str | None = None

    def prepare(self) -> Launch:
        request = self.request
        schema = self.scratch / "schema.json"
        schema.write_text(json.dumps(answer_schema(request.answer, strict=True)))
        # -C must come before `resume`, which would otherwise go back to the session's old cwd.
        argv = ["codex", "exec", "-C", str(request.cwd)]
        if request.resume:
            argv += ["resume", request.resume.id]
        argv += ["--json", "--skip-git-repo-check", "--output-schema", str(schema)]
        if _has_only_a_key(request.account):
            argv.append("--ignore-user-config")
        argv += _options(request, {"analytics.enabled": False} | _permissions(request))
        logging = {"RUST_LOG": f"error,{_LOG}=info"}
        return [*argv, "-"], _identity(request.account, request.key) | logging

    @staticmethod
    def interactive(session: TerminalSession) -> Launch:
        argv = ["codex", "resume", session.resume] if session.resume else ["codex"]
        env = _identity(session.account, session.key)
        config: dict[str, object] = {}
        if "CODEX_API_KEY" in env:
            # The interface ignores that variable, and would spend on the login in ~/.codex. With
            # no stored login it offers this one, and keeps it only in memory.
            env["OPENAI_API_KEY"] = env["CODEX_API_KEY"]
            config["cli_auth_credentials_store"] = "ephemeral"
            config["shell_environment_policy.exclude"] = list(env)
        if _has_only_a_key(session.account):
            config["model_provider"] = "openai"
        argv += _options(session, config)
        if session.prompt:
            argv += ["--", session.prompt]
        return argv, env

    def read(self, line: str) -> bool:
        event = json_object(line)
        kind = as_text(event.get("type")) or ""
        item = as_object(event.get("item"))
        if kind == "thread.started":
            self.session_id = as_text(event.get("thread_id"))
        elif kind == "item.completed" and item.get("type") == "agent_message":
            self._last_message = as_text(item.get("text"))
        elif kind in ("turn.completed", "turn.failed"):
            self._ending = event
            self._count(as_object(event.get("usage")))
        return kind.startswith(("thread.", "turn.", "item.")) and item.get("type") != "error"

    def read_stderr(self, line: str) -> bool:
        if (log := _LOG_LINE.match(line)) and _REQUEST_ENDED.match(line, log.end()):
            counts = {name: int(count) for name, count in _LOGGED_COUNT.findall(line)}
            used = _usage(*map(counts.get, ("input", "output", "cached", "cache_write")))
            # The two streams can be read out of order.
            if not self._has_total:
                self.usage = self.usage.plus(used)
        return False

    def is_for_counting(self, line: str) -> bool:
        return not line.startswith("{") and _LOG in line and bool(_LOG_LINE.match(line))

    def _count(self, usage: dict[str, Any]) -> None:
        names = "input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens"
        if (total := _usage(*map(usage.get, names))) != Usage():
            resumed = self.request.resume
            self.usage, self._has_total = total.since(resumed.used) if resumed else total, True

    def has_reported(self) -> bool:
        return self._ending is not None

    def conclude(self, exit_code: int, stderr_tail: str) -> Failure | str:
        if self._ending is None:
            message = f"codex exited {exit_code} without finishing its turn. {stderr_tail}"
            causes = (kind for words, kind in _FALSE_STARTS.items() if words in stderr_tail)
            return Failure(next(causes, FailureKind.VENDOR_ERROR), message.strip())
        if self._ending["type"] == "turn.failed":
            said = as_text(as_object(self._ending.get("error")).get("message"))
            return self._failure(said or "turn.failed")
        return self._last_message or Failure(
            FailureKind.INVALID_REPORT, "the turn ended without a report"
        )

    def _failure(self, said: str) -> Failure:
        # A usage limit's message also suggests an upgrade.
        if "hit your usage limit" not in said and (failure := api_errors.about_money(said)):
            return failure
        if kind := next((kind for kind, pattern in _ERRORS if re.search(pattern, said)), None):
            return Failure(kind, said, reset_in(said, datetime.now().astimezone()), True)
        return api_errors.unknown(said, self.usage)


def reset_in(message: str, now: datetime) -> datetime | None:
    """Codex prints the host's local time, to the minute, and leaves out today's date."""
    if not (match := _RESET.search(message)):
        return None
    day = f"{match[1]} {match[2]}" if match[1] else f"{now:%b %d %Y}"
    try:
        minute = datetime.strptime(f"{day} {match[3]} {now:%z}", "%b %d %Y %I:%M %p %z")
    except ValueError:
        return None
    return minute + timedelta(minutes=1)
