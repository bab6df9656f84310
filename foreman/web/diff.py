"""Lays out a patch by file and line, with each finding at the line that it is about. Pure."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from foreman.model.checks.finding import Finding

MOST_LINES = 3000

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")

_KINDS = {"+": "added", "-": "removed", " ": "same"}
_NOTES = ("Binary files", "rename from", "new file", "deleted file", "new mode")


@dataclass(frozen=True)
class Line:
    kind: str  # added, removed, same or note
    text: str
    # In the new file, or in the old one for a line that was removed.
    number: int | None = None
    findings: list[Finding] = field(default_factory=list)


@dataclass
class File:
    path: str
    lines: list[Line] = field(default_factory=list)
    # Those that are about none of the lines that are shown.
    findings: list[Finding] = field(default_factory=list)

    def count(self, kind: str) -> int:
        return sum(line.kind == kind for line in self.lines)


def lay_out(patch: str, findings: Sequence[Finding], *, at_lines: bool) -> list[File]:
    """Without `at_lines`, the findings are of a commit whose lines may have moved since."""
    files = _files(patch.split("\n")[:MOST_LINES])
    by_path = {it.path: it for it in files}
    for finding in findings:
        if file := by_path.get(finding.path or ""):
            shown = (it for it in file.lines if at_lines and it.kind in ("added", "same"))
            next((it for it in shown if it.number == finding.line), file).findings.append(finding)
    return files


def _files(lines: Sequence[str]) -> list[File]:
    files: list[File] = []
    old = new = 0
    in_hunk = False
    for line in lines:
        if line.startswith("diff --git "):
            # Both names are the same here unless a later line gives the new one.
            both = line.removeprefix("diff --git ")
            files.append(File(_unquoted(both[len(both) // 2 + 1 :]).removeprefix("b/")))
            in_hunk = False
        elif hunk := _HUNK.match(line):
            old, new, in_hunk = int(hunk[1]), int(hunk[2]), True
            files[-1].lines.append(Line("note", line))
        elif in_hunk and (kind := _KINDS.get(line[:1])):
            files[-1].lines.append(Line(kind, line[1:], old if kind == "removed" else new))
            old, new = old + (kind != "added"), new + (kind != "removed")
        elif line.startswith(("rename to ", "copy to ")):
            files[-1].path = _unquoted(line.partition(" to ")[2])
        elif line.startswith(_NOTES):
            files[-1].lines.append(Line("note", line))
    return files


def _unquoted(path: str) -> str:
    """git writes an unusual name as C would."""
    if not (len(path) > 1 and path[0] == path[-1] == '"'):
        return path
    return codecs.escape_decode(path[1:-1].encode())[0].decode(errors="replace")
