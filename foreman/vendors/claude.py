"""Claude Code: `claude -p`, read as stream-json."""

import json
from datetime import UTC, datetime
from typing import Any

from foreman.model.accounts import SourceKind
from foreman.model.reports import answer_schema
from foreman.model.turns import Failure, FailureKind, Usage
from foreman.vendors.protocol import VendorTurn, as_object, as_text, json_object, sum_of

_PROGRESS = ("assistant", "user", "tool_progress", "result")
_API_ERRORS = {
    "rate_limit": FailureKind.RATE_LIMITED,
    "authentication_failed": FailureKind.CREDENTIAL_FAILED,
    "billing_error": FailureKind.UNFUNDED,
    "server_error": FailureKind.VENDOR_UNAVAILABLE,
}
_RESULT_ERRORS = {
    "error_max_turns": FailureKind.MAX_TURNS,
    "error_max_structured_output_retries": FailureKind.INVALID_REPORT,
}
_LATEST_EPOCH = 2**35


class ClaudeTurn(VendorTurn):
    _result: dict[str, Any] | None = None
    _api_error: str | None = None
    _reset_at: datetime | None = None

    def prepare(self) -> tuple[list[str], dict[str, str]]:
        request, account = self.request, self.request.account
        argv = [
            *("claude", "-p", "--output-format", "stream-json", "--verbose"),
            *("--json-schema", json.dumps(answer_schema(request.answer))),
            # acceptEdits alone denies tests and `git commit`, and still exits 0.
            *("--allowedTools", "Bash", "--permission-mode", "acceptEdits"),
            # The Workspace's own settings could run hooks or swap the credential.
            *("--setting-sources", "user"),
        ]
        if account.model:
            argv += ["--model", account.model]
        if request.limits.max_turns:
            argv += ["--max-turns", str(request.limits.max_turns)]
        if request.resume:
            argv += ["--resume", request.resume.id]
        if account.source_kind == SourceKind.CONFIG_DIR:
            return argv, {"CLAUDE_CONFIG_DIR": account.source}
        key = request.key or ""
        oauth = key.startswith("sk-ant-oat") or "OAUTH" in account.source
        return argv, {"CLAUDE_CODE_OAUTH_TOKEN" if oauth else "ANTHROPIC_API_KEY": key}

    def read(self, line: str) -> bool:
        event = json_object(line)
        kind = event.get("type")
        if kind == "system" and event.get("subtype") == "init":
            self.session_id = as_text(event.get("session_id"))
            self.model = as_text(event.get("model"))
            return True
        if kind == "assistant":
            self._api_error = as_text(event.get("error"))
            # A background task can wake the agent after a result; another will follow.
            self._result = None
        elif kind == "rate_limit_event":
            # Healthy turns carry these too, with the status "allowed".
            info = as_object(event.get("rate_limit_info"))
            resets = sum_of(info.get("resetsAt"))
            if info.get("status") == "rejected" and resets and resets < _LATEST_EPOCH:
                self._reset_at = datetime.fromtimestamp(resets, UTC)
        elif kind == "result":
            self._result = event
            self._count(event)
        return kind in _PROGRESS

    def _count(self, result: dict[str, Any]) -> None:
        # `total_cost_usd` and `modelUsage` run on across resumes; this does not.
        models = as_object(result.get("model_usage_since_last_result")).values()

        def total(name: str, so_far: float | None) -> Any:
            return sum_of(so_far, *(as_object(model).get(name) for model in models))

        tokens = (
            total("inputTokens", self.usage.input_tokens),
            total("outputTokens", self.usage.output_tokens),
            total("cacheReadInputTokens", self.usage.cache_read_tokens),
            total("cacheCreationInputTokens", self.usage.cache_write_tokens),
        )
        self.usage = Usage(*tokens, sum_of(*tokens), total("costUSD", self.usage.cost_usd))

    def has_reported(self) -> bool:
        return self._result is not None

    def conclude(self, exit_code: int, stderr_tail: str) -> Failure | str:
        result = self._result
        if result is None:
            message = f"claude exited {exit_code} without a result. {stderr_tail}"
            return Failure(FailureKind.VENDOR_ERROR, message.strip())
        # An API failure also has the subtype "success".
        if result.get("is_error"):
            errors = result.get("errors")
            said = "; ".join(map(str, errors)) if isinstance(errors, list) else result.get("result")
            message = as_text(said) or str(result.get("subtype"))
            return Failure(self._failure_kind(result, message), message, self._reset_at)
        if result.get("structured_output") is None:
            return Failure(FailureKind.INVALID_REPORT, "the turn ended without a report")
        return json.dumps(result["structured_output"])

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
