"""Claude Code: `claude -p`, read as stream-json."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from foreman.model.fleet.account import Account
from foreman.model.turn import Denial, Failure, FailureKind, Usage, Utilisation, answer_schema
from foreman.vendors import api_errors, claude_settings
from foreman.vendors.claude_identity import identity
from foreman.vendors.claude_usage import StreamedUsage
from foreman.vendors.protocol import (
    Launch,
    McpServer,
    TerminalSession,
    TurnRequest,
    VendorTurn,
    as_object,
    as_text,
    json_object,
    mcp_config,
    sum_of,
)

_PROGRESS = ("assistant", "user", "tool_progress", "result")
_PARTIAL_MESSAGES = (
    '{"type":"stream_event"',
    '{"type":"system","subtype":"status","status":"requesting"',
)
_API_ERRORS = {
    "rate_limit": FailureKind.RATE_LIMITED,
    "authentication_failed": FailureKind.CREDENTIAL_FAILED,
    "billing_error": FailureKind.UNFUNDED,
    "oauth_org_not_allowed": FailureKind.UNFUNDED,
    "server_error": FailureKind.VENDOR_UNAVAILABLE,
}
_RESULT_ERRORS = {
    "error_max_turns": FailureKind.MAX_TURNS,
    "error_max_structured_output_retries": FailureKind.INVALID_REPORT,
}
_LATEST_EPOCH = 2**35


def _options(account: Account, servers: Sequence[McpServer]) -> list[str]:
    model = ["--model", account.model] if account.model else []
    return [*model, "--mcp-config", mcp_config(servers)] if servers else model


def _tools_of(server: McpServer) -> list[str]:
    whole = f"mcp__{server.name}"
    return [whole] if server.tools is None else [f"{whole}__{tool}" for tool in server.tools]


def _reset_time(window: object) -> datetime | None:
    epoch = sum_of(as_object(window).get("resetsAt"))
    return datetime.fromtimestamp(epoch, UTC) if epoch and epoch < _LATEST_EPOCH else None


class ClaudeTurn(VendorTurn):
    keeps_to_a_cost = True

    _result: dict[str, Any] | None = None
    _api_error: str | None = None
    _reset_at: datetime | None = None

    def __init__(self, request: TurnRequest, scratch: Path) -> None:
        super().__init__(request, scratch)
        self._reported, self._streamed = Usage(), StreamedUsage()

    def prepare(self) -> Launch:
        request = self.request
        allowed = [tool for server in request.mcp_servers for tool in _tools_of(server)]
        argv = [
            *("claude", "-p", "--output-format", "stream-json", "--verbose"),
            # Nothing else says how much output a request had before the turn ends.
            "--include-partial-messages",
            *("--json-schema", json.dumps(answer_schema(request.answer))),
            *_options(request.account, request.mcp_servers),
        ]
        withheld = [f"mcp__{s.name}__{tool}" for s in request.mcp_servers for tool in s.withheld]
        if withheld:
            argv += ["--disallowedTools", ",".join(withheld)]
        if request.restricted:
            # --allowedTools only approves; it is the empty --tools that removes the built-in ones.
            argv += ["--tools", "", "--strict-mcp-config", "--permission-mode", "dontAsk"]
            argv += claude_settings.sources(request.account)
        else:
            argv += claude_settings.guidance_only(request.account, request.cwd, self.scratch)
            argv += ["--permission-mode", "acceptEdits"]
            allowed += claude_settings.ORDINARY_TOOLS
            if request.confine:
                argv += claude_settings.approving_writes(request.account)
        argv += ["--allowedTools", ",".join(allowed)]
        if request.limits.max_turns:
            argv += ["--max-turns", str(request.limits.max_turns)]
        if request.max_usd:
            argv += ["--max-budget-usd", str(request.max_usd)]
        if request.resume:
            argv += ["--resume", request.resume.id]
        return argv, identity(request.account, request.key, request.env)

    @staticmethod
    def interactive(session: TerminalSession) -> Launch:
        argv = ["claude", *_options(session.account, session.mcp_servers)]
        if session.resume:
            # In a Workspace, whose own settings an agent may have written.
            assert session.scratch
            argv += claude_settings.guidance_only(session.account, session.cwd, session.scratch)
            argv += ["--resume", session.resume]
        else:
            argv += claude_settings.sources(session.account, "project", "local")
        if session.prompt:
            argv += ["--", session.prompt]
        return argv, identity(session.account, session.key, session.env)

    def read(self, line: str) -> bool:
        event = json_object(line)
        kind = event.get("type")
        if kind == "system" and event.get("subtype") == "init":
            self.session_id = as_text(event.get("session_id"))
            self.model = as_text(event.get("model"))
            self._check_servers(event.get("mcp_servers"))
            return True
        if kind in ("assistant", "stream_event"):
            self._streamed.read(event)
        if kind == "assistant":
            self._api_error = as_text(event.get("error"))
            # A background task can wake the agent after a result; another will follow.
            self._result = None
        elif kind == "rate_limit_event":
            self._note_limits(as_object(event.get("rate_limit_info")))
        elif kind == "result":
            self._result = event
            self._count(event)
            self._note_denials(event.get("permission_denials"))
        self.usage = self._reported.plus(self._streamed.total)
        self.cost_estimated = self._streamed.total.cost_usd is not None
        return kind in _PROGRESS

    def is_for_counting(self, line: str) -> bool:
        # These also hold text in pieces, where a secret could not be found to be redacted.
        return line.startswith(_PARTIAL_MESSAGES)

    def _check_servers(self, listed: object) -> None:
        """Claude would go on without a server's tools, and answer all the same."""
        asked_for = [server.name for server in self.request.mcp_servers]
        for server in map(as_object, listed if isinstance(listed, list) else []):
            if server.get("name") in asked_for and server.get("status") == "failed":
                message = f"the MCP server {server['name']} did not start"
                self.hopeless = Failure(FailureKind.LAUNCH_FAILED, message)

    def _note_denials(self, listed: object) -> None:
        for denied in map(as_object, listed if isinstance(listed, list) else []):
            self.denials += (Denial.of(denied.get("tool_name"), denied.get("tool_input")),)

    def _note_limits(self, info: dict[str, Any]) -> None:
        # Healthy turns carry these too, with the status "allowed".
        if info.get("status") == "rejected":
            self._reset_at = _reset_time(info) or self._reset_at
        windows = {str(info.get("rateLimitType")): info} | as_object(info.get("unifiedWindows"))
        reported = tuple(
            Utilisation(name, fraction, _reset_time(window))
            for name, window in windows.items()
            if (fraction := sum_of(as_object(window).get("utilization"))) is not None
        )
        self.utilisation = reported or self.utilisation

    def _count(self, result: dict[str, Any]) -> None:
        # `total_cost_usd` and `modelUsage` run on across resumes; this does not.
        models = as_object(result.get("model_usage_since_last_result")).values()

        def total(name: str) -> Any:
            return sum_of(*(as_object(model).get(name) for model in models))

        names = "inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"
        fresh, output, read, written = tokens = [total(name) for name in names]
        used = Usage(fresh, output, read, written, sum_of(*tokens), total("costUSD"))
        if used != Usage():
            self._reported, self._streamed = self._reported.plus(used), StreamedUsage()

    def has_reported(self) -> bool:
        return self._result is not None

    def conclude(self, exit_code: int, stderr_tail: str) -> Failure | str:
        result = self._result
        if result is None:
            message = f"claude exited {exit_code} without a result. {stderr_tail}"
            return Failure(FailureKind.VENDOR_ERROR, message.strip())
        if result.get("subtype") == "error_max_budget_usd":
            return Failure(FailureKind.OVER_BUDGET, "it used its share of what was left to spend")
        # An API failure also has the subtype "success".
        if result.get("is_error"):
            errors = result.get("errors")
            said = "; ".join(map(str, errors)) if isinstance(errors, list) else result.get("result")
            message = as_text(said) or str(result.get("subtype"))
            return self._failure(result, message)
        if result.get("structured_output") is None:
            return Failure(FailureKind.INVALID_REPORT, "the turn ended without a report")
        return json.dumps(result["structured_output"])

    def _failure(self, result: dict[str, Any], message: str) -> Failure:
        status = sum_of(result.get("api_error_status"))
        if status and (failure := api_errors.about_money(message, status)):
            return failure
        kind = self._failure_kind(result, message)
        if status and kind == FailureKind.VENDOR_ERROR:
            return api_errors.unknown(message, self.usage)
        return Failure(kind, message, self._reset_at)

    def _failure_kind(self, result: dict[str, Any], message: str) -> FailureKind:
        if message.startswith("No conversation found"):
            return FailureKind.SESSION_LOST
        if kind := _RESULT_ERRORS.get(str(result.get("subtype"))):
            return kind
        if kind := _API_ERRORS.get(str(self._api_error)):
            return kind
        if (sum_of(result.get("api_error_status")) or 0) >= 500:
            return FailureKind.VENDOR_UNAVAILABLE
        return FailureKind.VENDOR_ERROR
