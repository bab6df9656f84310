"""What reaches the terminal. Nothing from the fleet gets there with its control characters."""

import json
import os
import shutil
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import click

from foreman.text import one_line, printable

_SHORTEST_TITLE = 8
_STATE_COLOURS = {
    **dict.fromkeys(("active", "up", "in_review: ready", "done"), "green"),
    **dict.fromkeys(("paused", "draining", "in_review"), "yellow"),
    **dict.fromkeys(("quarantined", "unfunded", "unfit", "lost", "blocked"), "red"),
}


def say(text: str = "") -> None:
    click.echo(printable(text))


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def styled(text: str, style: str | None) -> str:
    """A colour, `bold` or `dim`, for `click.echo`, which drops it from a pipe."""
    text = printable(text)
    if style is None or os.environ.get("NO_COLOR"):
        return text
    if style in ("bold", "dim"):
        return click.style(text, bold=style == "bold" or None, dim=style == "dim" or None)
    return click.style(text, fg=style)


def print_json(value: object) -> None:
    click.echo(json.dumps(value))


def as_data(message: Any) -> dict[str, Any]:
    """An API message with every field, absent ones as null and 64-bit numbers as numbers."""
    data: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            value = dict(value)
        elif field.is_repeated:
            value = [as_data(item) if field.message_type else item for item in value]
        elif field.message_type:
            absent = field.containing_oneof and not message.HasField(field.name)
            value = None if absent else as_data(value)
        elif field.has_presence and not message.HasField(field.name):
            value = None
        data[field.name] = value
    return data


def table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], *, right: Collection[str] = ()
) -> None:
    """`right` names the columns that align to the right. One headed STATE is coloured, and a last
    one headed TITLE is cut to fit a terminal."""
    cells = [list(headings), *([_cell(cell) for cell in row] for row in rows)]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]
    if headings[-1] == "TITLE" and sys.stdout.isatty():
        left = shutil.get_terminal_size().columns - sum(it + 2 for it in widths[:-1])
        for row in cells:
            row[-1] = fit(row[-1], max(left, _SHORTEST_TITLE))

    def padded(cell: str, heading: str, room: int) -> str:
        padding = " " * (room - width(cell))
        if heading == "STATE":
            cell = styled(cell, _STATE_COLOURS.get(cell) or _STATE_COLOURS.get(cell.split(":")[0]))
        return padding + cell if heading in right else cell + padding

    head, *lines = ("  ".join(map(padded, row, headings, widths)).rstrip() for row in cells)
    click.echo("\n".join([styled(head, "dim"), *lines]))


def width(text: str) -> int:
    """In a terminal's columns."""
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth

    return int(wcswidth(text))


def fit(text: str, columns: int) -> str:
    if width(text) <= columns:
        return text
    text = text[:columns]
    while text and width(text) >= columns:
        text = text[:-1]
    return f"{text}…"


def _cell(value: object) -> str:
    return "-" if value in (None, "") else one_line(str(value))
