"""What reaches the terminal. Nothing from the fleet gets there with its control characters."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import click

from foreman.model.text import one_line, printable


def say(text: str = "") -> None:
    click.echo(printable(text))


def note(text: str) -> None:
    click.echo(printable(text), err=True)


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
            value = as_data(value)
        elif field.has_presence and not message.HasField(field.name):
            value = None
        data[field.name] = value
    return data


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [list(headings), *([_cell(cell) for cell in row] for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = (
        "  ".join(
            cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)
        )
        for row in cells
    )
    click.echo("\n".join(line.rstrip() for line in lines))


def _cell(value: object) -> str:
    return "-" if value in (None, "") else one_line(str(value))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth

    return int(wcswidth(text))
