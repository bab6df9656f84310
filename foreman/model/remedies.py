"""The commands that views suggest. Each works as it stands, so none has a word to fill in."""

import re
from collections.abc import Iterable

from foreman.text import one_line

ADD_AN_ACCOUNT = "opsee foreman account add --name mine --vendor claude --config-dir ~/.claude"
START_A_HOST = "opsee foreman worker --all-accounts"
RESTART_BEAT = "Start it again: opsee foreman restart"
INSTRUCTIONS = '-m "your instructions"'

_MOST_CHARS = 600

# Between backticks, or after a colon and to the end. It has nothing that a shell would act on.
_COMMAND = r'opsee(?: [\w~/:.,=@-]+| "[\w ]+")+'
COMMAND = re.compile(rf"`({_COMMAND})`|(?<=: )({_COMMAND})$")


def commands_in(text: str) -> list[str]:
    return [quoted or last for quoted, last in COMMAND.findall(text)]


def closed(text: str) -> str:
    """So that more can follow. A full stop right after a command would be copied with it."""
    text = COMMAND.sub(lambda it: it[0] if it[1] else f"`{it[2]}`", text)
    return text if text.endswith((".", "?", "!")) else f"{text}."


def joined(texts: Iterable[str]) -> str:
    *earlier, last = [*texts] or [""]
    return " ".join([*map(closed, earlier), last])


def split_remedy(text: str) -> tuple[str, str | None]:
    """The cause, and the rest from the first sentence that has a command."""
    found = COMMAND.search(text)
    at = text.rfind(". ", 0, found.start()) if found else -1
    return (text[: at + 1], text[at + 2 :]) if at > 0 else (text, None)


def abridged(reason: str) -> str:
    """On one line. A long one keeps its end too, which says what the Task waits for."""
    said = one_line(reason)
    return said if len(said) <= _MOST_CHARS else f"{said[: _MOST_CHARS - 153]} … {said[-150:]}"
