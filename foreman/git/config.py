"""git configuration that only the Foreman and the host's operator have written."""

import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from shlex import quote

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


def fallback_identity(environ_email: str | None) -> Entries:
    """For the operator's configuration to overrule."""
    return list(
        (DEFAULT_IDENTITY | ({"user.email": environ_email} if environ_email else {})).items()
    )


def lfs_filter(program: str | None) -> Entries:
    """As `git lfs install` would set it, but by a path that no Workspace can supply."""
    if program is None:
        return []
    commands = {"clean": "clean -- %f", "smudge": "smudge -- %f", "process": "filter-process"}
    filters = [(f"filter.lfs.{name}", f"{quote(program)} {it}") for name, it in commands.items()]
    return [*filters, ("filter.lfs.required", "true")]


def config_file(entries: Entries) -> bytes:
    lines = []
    for name, value in entries:
        section, *middle, key = name.split(".")
        subsection = f" {_quoted('.'.join(middle))}" if middle else ""
        lines.append(f"[{section}{subsection}]\n\t{key} = {_quoted(value)}\n")
    return os.fsencode("".join(lines))


def _quoted(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text).replace("\n", "\\n") + '"'
