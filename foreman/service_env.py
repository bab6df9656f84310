"""The home's `service.env`, which systemd or launchd loads for the service.

It is no dotenv file: python-dotenv would cut a password at ` #`, which systemd keeps.
"""

import os
import re
import sys
from pathlib import Path

from foreman.errors import BadInput

_ASSIGNMENT = re.compile(r"""([A-Za-z_]\w*)=(["']?)(.*)\2""", re.ASCII)


def read_secrets(text: str) -> dict[str, str]:
    lines = (_ASSIGNMENT.fullmatch(line.strip()) for line in text.splitlines())
    return {line[1]: line[3] for line in lines if line}


def check_secrets(text: str, file: str) -> None:
    """Refuses a line that systemd would misread. It is a secret, so it is not quoted."""
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line and not (line.startswith("#") or _ASSIGNMENT.fullmatch(line)):
            raise BadInput(
                f"{file}: line {number} must be NAME=value, with no `export`, no space before "
                "the = and no byte order mark."
            )
        if (found := _ASSIGNMENT.fullmatch(line)) and found[2] != "'" and _is_unsafe(found):
            raise BadInput(
                f"{file}: line {number} has a backslash or a quote that systemd would drop. Put "
                "the value in single quotes."
            )


def _is_unsafe(line: re.Match[str]) -> bool:
    return "\\" in line[3] or ('"' in line[3] if line[2] else line[3].startswith(("'", '"')))


def _run_with(file: Path, argv: list[str]) -> None:
    text = file.read_text("utf-8", "replace") if file.exists() else ""
    os.execvpe(argv[0], argv, os.environ | read_secrets(text))


if __name__ == "__main__":
    _run_with(Path(sys.argv[1]), sys.argv[2:])
