"""Text with a part of it marked. The rest is escaped as all text is."""

import re

from markupsafe import Markup, escape

from foreman.model.remedies import COMMAND
from foreman.text import printable

_FAILURE = re.compile(
    r"^.*(?:\bFAIL(?:ED|URE)?\b|Error\b|\berror(?::|\[)|^not ok|^E {2,}|^panic|[✗✕]).*$", re.M
)
_LAST_LINE = re.compile(r"^.+\Z", re.M)


def commands(text: str) -> Markup:
    """Each is copied with a click. Only for the Foreman's own words, and never an agent's."""
    # Text, and then the two forms of a command, over and over.
    parts = COMMAND.split(printable(text))
    button = Markup('<button class="command" title="Copy"><code>{}</code></button>')
    return Markup().join(
        button.format(part) if place % 3 else part for place, part in enumerate(parts) if part
    )


def failure(output: str) -> Markup:
    """The first line that tells of one, or else the last."""
    output = printable(output).rstrip()
    if not (line := _FAILURE.search(output) or _LAST_LINE.search(output)):
        return escape(output)
    return Markup("{}<mark>{}</mark>{}").format(
        output[: line.start()], line[0], output[line.end() :]
    )
