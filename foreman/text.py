"""Keeping text from people, agents and repositories as text, wherever it goes."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime

from foreman.errors import BadInput

TAIL_LINES = 40
TAIL_BYTES = 16 * 1024

# Colours and movements; titles and links; a change of character set.
_ANSI = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-Z])")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def decode(data: bytes) -> str:
    """The text of a file that a person saved, with its line ends made uniform."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"line {line} is not UTF-8 text. Save the file as UTF-8.") from None
    if "\0" in text:
        raise BadInput("the file holds NUL bytes, as UTF-16 does. Save it as UTF-8 text.")
    return re.sub(r"\r\n?", "\n", text)


def storable(text: str) -> str:
    """Postgres refuses NUL and lone surrogates, and JSON can spell both."""
    return _UNSTORABLE.sub("\ufffd", text)


def printable(text: str) -> str:
    """Text that cannot repaint a terminal or reorder what it shows. Lines are kept."""
    return "".join(
        char
        for char in _ANSI.sub("", text)
        if char in "\n\t" or unicodedata.category(char) not in ("Cc", "Cf", "Cs")
    )


def one_line(text: str) -> str:
    """Text that cannot start a line of its own, and so cannot open a heading."""
    return printable(" ".join(text.split()))


def caseless(text: str) -> str:
    """For comparing, whatever the letter case and however an accent was typed."""
    return unicodedata.normalize("NFD", text).casefold()


def quote(text: str) -> str:
    """A Markdown block quote that no line of the text can leave."""
    return "\n".join(f"> {line}".rstrip() for line in text.splitlines()) or ">"


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def tail(text: str) -> str:
    lines = "\n".join(text.rstrip().split("\n")[-TAIL_LINES:])
    return storable(lines).encode()[-TAIL_BYTES:].decode(errors="ignore")


def suggest(written: str, known: Iterable[str]) -> str:
    """The remedy for a word that is not one of a few known ones."""
    known = list(known)
    if close := difflib.get_close_matches(written, known, n=1):
        return f'Did you mean "{close[0]}"?'
    return f"Use one of: {', '.join(known)}."


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def dollars(amount: float) -> str:
    """To the cent, unless that would hide most of it."""
    return f"${amount:,.2f}" if amount >= 0.1 else f"${amount:.4f}"


def rfc3339(moment: datetime, timespec: str = "seconds") -> str:
    return moment.astimezone(UTC).isoformat(timespec=timespec).replace("+00:00", "Z")
