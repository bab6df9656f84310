"""After a command has failed: what it named that the host has, and the sandbox kept from it."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from foreman.model.fleet.refusal import Refusal
from foreman.sandbox.files import Access, Files

_PATH = re.compile(r"""(?<![\w./~-])(?:\w+://)?(/[^\s"'`:;,()<>|\[\]]+)""")
_MISSING = re.compile(
    r"no such|not found|not exist|cannot|can't|could not|unable|ENOENT|EACCES", re.I
)
_DENIED = re.compile(r"read-only|permission denied|not permitted|not writable|EROFS|EACCES", re.I)
_EXPANDED = re.compile(r"\$\{?(\w+)")
_SPELT_OUT = re.compile(r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b")
# The sandbox has its own, or the shell sets them.
_NEVER_LENT = re.compile(r"/(proc|dev|sys)(/.*)?|/(tmp|home|root|var|run)?/?")
_THE_SHELLS = ("PWD", "OLDPWD", "SHLVL", "_")


def hidden_paths(output: str, files: Files, home: Path, user_home: Path) -> Iterator[Refusal]:
    """A path under the sandbox's `home` stands for the same one under the user's."""
    for line in output.split("\n"):
        for found in _PATH.findall(line) if _MISSING.search(line) or _DENIED.search(line) else ():
            path = os.path.normpath(found.rstrip("."))
            if Path(path).is_relative_to(home) and not os.path.exists(path):
                path = str(user_home / Path(path).relative_to(home))
            if not _NEVER_LENT.fullmatch(path) and (refusal := _judge(path, line, files)):
                yield refusal


def _judge(path: str, line: str, files: Files) -> Refusal | None:
    real = os.path.realpath(path)
    access = files.access(real)
    if access == Access.WRITE or files.is_masked(real):
        return None
    if os.path.exists(real) and access == Access.HIDDEN:
        return Refusal(path, "sandbox_write" if Path(real).is_socket() else "sandbox_read")
    existing = path if os.path.exists(path) else os.path.dirname(path)
    if (
        _DENIED.search(line)
        and os.access(existing, os.W_OK)
        and not _NEVER_LENT.fullmatch(existing)
    ):
        return Refusal(existing, "sandbox_write")
    return None


def withheld_variables(script: str, output: str, withheld: Collection[str]) -> Iterator[Refusal]:
    named = dict.fromkeys((*_EXPANDED.findall(script), *_SPELT_OUT.findall(output)))
    return (Refusal(it, "pass_env") for it in named if it in withheld and it not in _THE_SHELLS)
