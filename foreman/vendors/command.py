"""Any program as the agent: the prompt on stdin, the answer in a file, the rest by exit code."""

import json
import shlex
from pathlib import Path

from foreman.model.turn import CompletionReport, Failure, FailureKind, answer_schema
from foreman.vendors.protocol import Launch, VendorTurn, json_object, mcp_config

MAX_REPORT_BYTES = 16 * 1024 * 1024

# The summary of a command that wrote no report.
UNREPORTED = "The command exited 0."
_EXIT_CODES = {75: FailureKind.RATE_LIMITED, 77: FailureKind.CREDENTIAL_FAILED}


class CommandTurn(VendorTurn):
    @property
    def _report(self) -> Path:
        return self.scratch / "report.json"

    def prepare(self) -> Launch:
        schema = self.scratch / "schema.json"
        schema.write_text(json.dumps(answer_schema(self.request.answer)))
        files = {"FOREMAN_SCHEMA": str(schema), "FOREMAN_REPORT": str(self._report)}
        if self.request.mcp_servers:
            servers = self.scratch / "mcp.json"
            servers.write_text(mcp_config(self.request.mcp_servers))
            files["FOREMAN_MCP_CONFIG"] = str(servers)
        return shlex.split(self.request.account.source), {**self.request.about, **files}

    def read(self, line: str) -> bool:
        return True

    def read_stderr(self, line: str) -> bool:
        return True

    def has_reported(self) -> bool:
        # A shell's `>` makes the file long before anything is in it.
        return bool(json_object(self._written() or ""))

    def conclude(self, exit_code: int, stderr_tail: str) -> Failure | str:
        if exit_code:
            kind = _EXIT_CODES.get(exit_code, FailureKind.VENDOR_ERROR)
            return Failure(kind, f"the command exited {exit_code}. {stderr_tail[-500:]}".strip())
        if (written := self._written()) is not None:
            return written
        if self.request.answer is CompletionReport:
            report = CompletionReport(outcome="done", summary=UNREPORTED)
            return report.model_dump_json()
        return Failure(FailureKind.INVALID_REPORT, "the command wrote nothing to FOREMAN_REPORT")

    def _written(self) -> str | None:
        if not self._report.is_file():
            return None
        with self._report.open(encoding="utf-8-sig", errors="replace") as report:
            return report.read(MAX_REPORT_BYTES)
