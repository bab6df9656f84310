"""Text with a part of it marked. The rest is escaped as all text is."""

from markupsafe import Markup

from foreman.model.checks.failure_lines import tells_of_failure
from foreman.model.remedies import COMMAND
from foreman.text import printable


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
    lines = printable(output).rstrip().split("\n")
    at = next((at for at, line in enumerate(lines) if tells_of_failure(line)), len(lines) - 1)
    marked = Markup("<mark>{}</mark>").format(lines[at]) if lines[at] else ""
    return Markup("\n").join([*lines[:at], marked, *lines[at + 1 :]])
