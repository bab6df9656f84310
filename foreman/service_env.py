"""The home's `service.env`, which systemd or launchd loads for the service.

It is no dotenv file: python-dotenv would cut a password at ` #`, which systemd keeps.
"""

import re

from foreman.errors import BadInput

_ASSIGNMENT = re.compile(r"""([A-Za-z_]\w*)=(["']?)(.*)\2""", re.ASCII)


def read_secrets(text: str) -> dict[str, str]:
    lines = (_ASSIGNMENT.fullmatch(line.strip()) for line in text.splitlines())
    return {line[1]: line[3] for line in lines if line}


def check_secrets(text: str, file: str) -> None:
    """Refuses a line that systemd or a shell would misread. It is a secret, so it is not quoted."""
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line and not (line.startswith("#") or _ASSIGNMENT.fullmatch(line)):
            raise BadInput(
                f"{file}: line {number} must be NAME=value, with no `export`, no space before "
                "the = and no byte order mark."
            )
