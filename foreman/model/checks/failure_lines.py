"""Finding the line of a command's output that tells of its failure."""

import re

from foreman.text import printable, tail

_TELLS = re.compile(r"\bFAIL(?:ED|URE)?\b|Error\b|\berror(?::|\[)|^not ok|^E {2,}|^panic|[✗✕]")
_LINES_KEPT = 20
_MOST_CHARS = 800


def tells_of_failure(line: str) -> bool:
    coloured = "\x1b" in line
    return _TELLS.search(printable(line) if coloured else line) is not None


class FirstFailure:
    """The first such line of a stream and those after it, which the stream's tail may lack."""

    def __init__(self) -> None:
        self._lines: list[str] = []

    def add(self, line: str) -> None:
        if len(self._lines) < _LINES_KEPT and (self._lines or tells_of_failure(line)):
            self._lines.append(line[:_MOST_CHARS])

    def missing_from(self, kept: str) -> str:
        """Empty if there was none, or if the tail has the first one."""
        first = tail(self._lines[0]) if self._lines else ""
        return "" if first in kept else tail("\n".join(self._lines))
