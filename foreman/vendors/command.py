"""Any program as the agent: the prompt on stdin, the answer in a file, the rest by exit code."""

import json
import os
import shlex
import stat
from dataclasses import astuple, fields
from pathlib import Path

from foreman.model.turn import CompletionReport, Failure, FailureKind, Usage, answer_schema
from foreman.vendors.protocol import Launch, VendorTurn, json_object, mcp_config, sum_of

MAX_REPORT_BYTES = 16 * 1024 * 1024
_MAX_USAGE_BYTES = 64 * 1024

# The summary of a command that wrote no report.
UNREPORTED = "The command exited 0."
_EXIT_CODES = {75: FailureKind.RATE_LIMITED, 77: FailureKind.CREDENTIAL_FAILED}


class CommandTurn(VendorTurn):
    @property
    def _report(self) -> Path:
        return self.scratch / "report.json"

    @property
    def _usage(self) -> Path:
        return self.scratch / "usage.json"

    def prepare(self) -> Launch:
        schema = self.scratch / "schema.json"
        schema.write_text(json.dumps(answer_schema(self.request.answer)))
        files = {"FOREMAN_SCHEMA": str(schema), "FOREMAN_REPORT": str(self._report)}
        files["FOREMAN_USAGE"] = str(self._usage)
        if self.request.mcp_servers:
            servers = self.scratch / "mcp.json"
            servers.write_text(mcp_config(self.request.mcp_servers))
            files["FOREMAN_MCP_CONFIG"] = str(servers)
        return shlex.split(self.request.account.source), {**self.request.about, **files}

    def read(self, line: str) -> bool:
        return True

    def read_stderr(self, line: str) -> bool:
        return True

    def read_files(self) -> None:
        """Running totals. They only grow, so a file that is caught half written loses nothing."""
        said = json_object(_read(self._usage, _MAX_USAGE_BYTES) or "")
        *parts, total, cost = (sum_of(said.get(field.name)) for field in fields(Usage))
        tokens = (*parts, sum_of(*parts) if total is None else total)
        now = (*(count and int(count) for count in tokens), cost)
        pairs = zip(astuple(self.usage), now, strict=True)
        self.usage = Usage(*(new if old is None else max(old, new or 0) for old, new in pairs))

    def has_reported(self) -> bool:
        # A shell's `>` makes the file long before anything is in it.
        return bool(json_object(_read(self._report, MAX_REPORT_BYTES) or ""))

    def conclude(self, exit_code: int, stderr_tail: str) -> Failure | str:
        if exit_code:
            kind = _EXIT_CODES.get(exit_code, FailureKind.VENDOR_ERROR)
            return Failure(kind, f"the command exited {exit_code}. {stderr_tail[-500:]}".strip())
        if (written := _read(self._report, MAX_REPORT_BYTES)) is not None:
            return written
        if os.path.lexists(self._report):
            said = "FOREMAN_REPORT must be a plain file that can be read, and not a link or a pipe"
            return Failure(FailureKind.INVALID_REPORT, said)
        if self.request.answer is CompletionReport:
            report = CompletionReport(outcome="done", summary=UNREPORTED)
            return report.model_dump_json()
        return Failure(FailureKind.INVALID_REPORT, "the command wrote nothing to FOREMAN_REPORT")


def _read(path: Path, most_bytes: int) -> str | None:
    """Only a plain file. The agent is confined and the host is not, so a link could show it any
    file of the host's, and a pipe could keep the host waiting for ever."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return None
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            return None
        with open(descriptor, "rb", closefd=False) as file:
            return file.read(most_bytes).decode("utf-8-sig", "replace")
    finally:
        os.close(descriptor)
