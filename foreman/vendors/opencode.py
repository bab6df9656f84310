"""opencode: `opencode run`, read as JSON lines, with its log for what those leave out."""

import json
import os
import re
from pathlib import Path
from typing import Any

from foreman.model.fleet.account import SourceKind
from foreman.model.scheduling.budget import Measure
from foreman.model.turn import Denial, Failure, FailureKind, Usage, answer_schema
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

_CONFIG = "OPENCODE_CONFIG_CONTENT"
# Each provider words these in its own way. They see only the error, never an agent's text.
_LIMITED = re.compile(r"\b429\b|rate.?limit|usage.?limit|too many requests", re.IGNORECASE)
_UNREACHABLE = re.compile(r"timed out|connect|socket|overloaded", re.IGNORECASE)
_STATUSES = {401: FailureKind.CREDENTIAL_FAILED, 429: FailureKind.RATE_LIMITED}
_DENIED = "The user has specified a rule which prevents you"
# The Workspace's own config could load plugins or send the key elsewhere.
_NO_PROJECT_CONFIG = {"OPENCODE_DISABLE_PROJECT_CONFIG": "1"}
_DEAD_SERVER = re.compile(r'message="server unavailable" key=(\S+)')
_RETRIED = re.compile(r'message="stream error" .*?error\.error=(.*)')
_FENCED = re.compile(r"^```(?:json)?\s*\n(.*?)^```", re.MULTILINE | re.DOTALL)


def _merged(theirs: dict[str, Any], ours: dict[str, Any]) -> dict[str, Any]:
    return theirs | {
        name: _merged(as_object(theirs.get(name)), value) if isinstance(value, dict) else value
        for name, value in ours.items()
    }


def _variables(asked: TurnRequest | TerminalSession, config: dict[str, Any]) -> dict[str, str]:
    """The Account's identity, and `config` laid over any that its operator set."""
    account = asked.account
    theirs = json_object(account.env.get(_CONFIG) or asked.env.get(_CONFIG, ""))
    config["mcp"] = {
        server.name: {"type": "local", "command": server.argv, "environment": dict(server.env)}
        for server in asked.mcp_servers
    }
    if account.model:
        config["model"] = account.model
    if account.source_kind == SourceKind.CONFIG_DIR:
        # The login is at $XDG_DATA_HOME/opencode, and people name either directory.
        named = Path(account.source)
        identity = {"XDG_DATA_HOME": str(named.parent if named.name == "opencode" else named)}
    else:
        provider, slash, _ = (account.model or as_text(theirs.get("model")) or "").partition("/")
        if not slash:
            provider = "openai" if "OPENAI" in account.source.upper() else "anthropic"
            if account.model:
                config["model"] = f"{provider}/{account.model}"
        # Left open, opencode could fall back on another login, or on a free hosted model.
        config["enabled_providers"] = [provider]
        config["provider"] = {provider: {"options": {"apiKey": f"{{env:{account.source}}}"}}}
        identity = {account.source: asked.key or "", "OPENCODE_AUTH_CONTENT": "{}"}
    return identity | {_CONFIG: json.dumps(_merged(theirs, config))}


def _guidance(cwd: Path) -> dict[str, Any]:
    """What is lost with the Workspace's config. It still finds nested files and other skills."""

    def found(*names: str) -> list[str]:
        return [str(cwd / name) for name in names if os.path.lexists(cwd / name)]

    skills = found(".opencode/skill", ".opencode/skills")
    config: dict[str, Any] = {"instructions": found("AGENTS.md", "CLAUDE.md")[:1]}
    return config | {"skills": {"paths": skills}} if skills else config


def _permissions(request: TurnRequest) -> dict[str, str]:
    """The last rule that matches a tool decides."""
    rules = {"*": "deny"} if request.restricted else {}
    for server in request.mcp_servers:
        rules[f"{server.name}_*"] = "allow" if server.tools is None else "deny"
        rules |= {f"{server.name}_{tool}": "allow" for tool in server.tools or ()}
    return rules


class OpencodeTurn(VendorTurn):
    _error: dict[str, Any] | None = None
    _last_text: str | None = None
    _stopped = False
    _steps = 0

    def prepare(self) -> Launch:
        request = self.request
        config = {
            # An agent's own rules outrank the user's, which may allow what a turn must not have.
            "agent": {"foreman": {"mode": "primary", "permission": _permissions(request)}},
            **({} if request.restricted else _guidance(request.cwd)),
            "snapshot": False,
            "autoupdate": False,
            "share": "disabled",
        }
        argv = [
            *("opencode", "run", "--format", "json", "--dir", str(request.cwd)),
            # A question that nobody answers would end the turn, with exit 0 and no report.
            *("--agent", "foreman", "--auto"),
            *("--print-logs", "--log-level", "WARN"),
        ]
        # Without a title it pays the model to make one up.
        title = request.about.get("FOREMAN_TASK", "Opsee Foreman")
        argv += ["--session", request.resume.id] if request.resume else ["--title", title]
        return argv, _variables(request, config) | _NO_PROJECT_CONFIG

    def prompt(self) -> str:
        # opencode has no flag for a schema.
        return (
            f"{self.request.prompt}\n\nYour last message must be one JSON object and nothing else, "
            f"valid against this JSON Schema:\n{json.dumps(answer_schema(self.request.answer))}\n"
        )

    @staticmethod
    def interactive(session: TerminalSession) -> Launch:
        argv = ["opencode", str(session.cwd)]
        if session.resume:
            argv += ["--session", session.resume]
        if session.prompt:
            argv.append(f"--prompt={session.prompt}")
        if session.resume:  # in a Workspace
            return argv, _variables(session, _guidance(session.cwd)) | _NO_PROJECT_CONFIG
        return argv, _variables(session, {})

    def read(self, line: str) -> bool:
        event = json_object(line)
        kind, part = event.get("type"), as_object(event.get("part"))
        self.session_id = self.session_id or as_text(event.get("sessionID"))
        if kind == "step_start":
            self._stopped, self._error, self._last_text, self.waiting_out = False, None, None, None
        elif kind == "text":
            self._last_text = as_text(part.get("text"))
        elif kind == "step_finish":
            self._finish_step(part)
        elif kind == "tool_use":
            state = as_object(part.get("state"))
            if str(state.get("error")).startswith(_DENIED):
                self.denials += (Denial.of(part.get("tool"), state.get("input")),)
        elif kind == "error":
            self._error = as_object(event.get("error"))
        return bool(part)

    def read_stderr(self, line: str) -> bool:
        asked_for = [server.name for server in self.request.mcp_servers]
        if (dead := _DEAD_SERVER.search(line)) and dead[1] in asked_for:
            message = f"the MCP server {dead[1]} did not start"
            self.hopeless = Failure(FailureKind.LAUNCH_FAILED, message)
        elif (retried := _RETRIED.search(line)) and _LIMITED.search(retried[1]):
            self.waiting_out = Failure(FailureKind.RATE_LIMITED, retried[1].strip('"'))
        return False

    def _finish_step(self, step: dict[str, Any]) -> None:
        tokens = as_object(step.get("tokens"))
        cache = as_object(tokens.get("cache"))
        output = sum_of(tokens.get("output"), tokens.get("reasoning"))
        counts = (tokens.get("input"), output, cache.get("read"), cache.get("write"))
        # A cost of 0 stands for a model whose price opencode does not know.
        used = Usage(*map(sum_of, (*counts, sum_of(*counts), step.get("cost") or None)))
        self.usage = self.usage.plus(used)
        if used.total_tokens and used.cost_usd is None:
            self.unreported = frozenset({Measure.COST})
        self._stopped = step.get("reason") == "stop"
        self._steps += 1
        if not self._stopped and self._steps == self.request.limits.max_turns:
            self.hopeless = Failure(FailureKind.MAX_TURNS, f"stopped after {self._steps} steps")

    def has_reported(self) -> bool:
        return self._stopped

    def conclude(self, exit_code: int, stderr_tail: str) -> Failure | str:
        if self._error is not None:
            return _failure(self._error, self.usage)
        if exit_code and not self._stopped:
            lost = "Session not found" in stderr_tail
            message = f"opencode exited {exit_code} without finishing its turn. {stderr_tail}"
            kind = FailureKind.SESSION_LOST if lost else FailureKind.VENDOR_ERROR
            return Failure(kind, message.strip())
        if not self._last_text:
            return Failure(FailureKind.INVALID_REPORT, "the turn ended without a report")
        # Whatever they are told, models wrap the object in a fence or a sentence.
        text: str = (_FENCED.findall(self._last_text) or [self._last_text])[-1]
        return text[text.find("{") : text.rfind("}") + 1] or text


def _failure(error: dict[str, Any], usage: Usage) -> Failure:
    data = as_object(error.get("data"))
    said = as_text(data.get("message")) or str(error.get("name"))
    status = sum_of(data.get("statusCode")) or 0
    if failure := api_errors.about_money(said, status, str(data.get("responseBody"))):
        return failure
    if error.get("name") == "ProviderAuthError":
        return Failure(FailureKind.CREDENTIAL_FAILED, said)
    if status >= 500 or (not status and _UNREACHABLE.search(said)):
        return Failure(FailureKind.VENDOR_UNAVAILABLE, said)
    if status and status not in _STATUSES:
        return api_errors.unknown(said, usage)
    return Failure(_STATUSES.get(status, FailureKind.VENDOR_ERROR), said)
