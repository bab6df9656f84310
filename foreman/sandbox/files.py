"""Which files a confined command may read and write."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from pathlib import Path


class Access(Enum):
    HIDDEN = "hidden"
    READ = "read"
    WRITE = "write"


@dataclass(frozen=True)
class Files:
    """Of the paths that contain a file, the longest decides. At a tie, `hidden` does."""

    readable: Collection[Path] = ()
    writable: Collection[Path] = ()
    hidden: Collection[Path] = ()

    def __or__(self, other: "Files") -> "Files":
        both = Files(
            (*self.readable, *other.readable),
            (*self.writable, *other.writable),
            (*self.hidden, *other.hidden),
        )
        # Or each command would look up the whole toolchain again.
        vars(both)["_real"] = [*self._real, *other._real]
        return both

    @cached_property
    def rules(self) -> dict[str, Access]:
        """By real path, parents first, and only where the access changes."""
        named = {
            path: access for it in _WEAKEST_FIRST for path, access in self._real if access == it
        }
        rules: dict[str, Access] = {}
        for path in sorted(named):
            if named[path] != _access(rules, path):
                rules[path] = named[path]
        return rules

    def access(self, real_path: str) -> Access:
        return _access(self.rules, real_path)

    def is_masked(self, real_path: str) -> bool:
        """Whether it is hidden on purpose, and not merely because nothing lends it."""
        masks = {path: access for path, access in self._real if access == Access.HIDDEN}
        return any(f"{real_path}/".startswith(f"{mask}/") for mask in masks)

    @cached_property
    def _real(self) -> list[tuple[str, Access]]:
        lists = self.readable, self.writable, self.hidden
        return [
            (path, access)
            for paths, access in zip(lists, _WEAKEST_FIRST, strict=True)
            for path in _existing(paths)
        ]


_WEAKEST_FIRST = (Access.READ, Access.WRITE, Access.HIDDEN)


def _existing(paths: Iterable[Path]) -> Iterable[str]:
    return (os.path.realpath(path) for path in paths if os.path.exists(path))


def _access(rules: dict[str, Access], path: str) -> Access:
    while path and path not in rules:
        path = path.rpartition("/")[0]
    return rules.get(path or "/", Access.HIDDEN)
