"""git configuration that only the Foreman and the host's operator have written."""

import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

DEFAULT_IDENTITY = {"user.name": "Opsee Foreman", "user.email": "foreman@opsee.invalid"}

Entries = Sequence[tuple[str, str]]


@dataclass(frozen=True)
class PinnedFile:
    """A file whose true content is in memory. Without a sandbox, an agent can reach the disk's."""

    path: Path
    content: bytes

    def restore(self) -> None:
        if not self.path.is_file() or self.path.read_bytes() != self.content:
            replace_file(self.path, self.content)


def replace_file(path: Path, content: bytes) -> None:
    """Atomic, and replaces a symbolic link at `path` instead of writing through it."""
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as fresh:
        fresh.write(content)
    os.replace(fresh.name, path)


def operator_settings(listing: str, environ_email: str | None) -> Entries:
    """From `git config --list --show-scope -z`, with an identity if it had none."""
    words = listing.split("\0")
    identity = DEFAULT_IDENTITY | ({"user.email": environ_email} if environ_email else {})
    entries = list(identity.items())
    for scope, entry in zip(words[::2], words[1::2], strict=False):
        name, has_value, value = entry.partition("\n")
        # Plain includes are already expanded in the listing; conditional ones stay out.
        if scope in ("system", "global") and not name.startswith(("include.", "includeif.")):
            entries.append((name, value if has_value else "true"))
    return entries


def config_file(entries: Entries) -> bytes:
    lines = []
    for name, value in entries:
        section, *middle, key = name.split(".")
        subsection = f" {_quoted('.'.join(middle))}" if middle else ""
        lines.append(f"[{section}{subsection}]\n\t{key} = {_quoted(value)}\n")
    return os.fsencode("".join(lines))


def _quoted(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text).replace("\n", "\\n") + '"'
