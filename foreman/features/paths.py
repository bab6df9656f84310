"""The paths that a slice owns.

`*` and `?` match within a name and `**` matches any directories. A pattern that names a directory
owns all that is under it. Brackets are literal, since web frameworks put them in file names.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache

MAX_PATTERN_CHARS = 300


def is_pattern(pattern: str) -> bool:
    names = _names(pattern)
    inside = not pattern.startswith("/") and not {"..", ".git"} & set(names)
    return bool(names) and inside and len(pattern) <= MAX_PATTERN_CHARS


def strays(files: Iterable[str], patterns: Sequence[str]) -> list[str]:
    return [file for file in files if not any(_owns(pattern, file) for pattern in patterns)]


def overlap(one: str, other: str) -> bool:
    """Whether some file could belong to both. In doubt, it could."""
    return _meet([*_names(one), "**"], [*_names(other), "**"], _could_agree, either=True)


def _owns(pattern: str, file: str) -> bool:
    return _meet([*_names(pattern), "**"], file.split("/"), _matches, either=False)


def _names(pattern: str) -> list[str]:
    return [name for name in pattern.split("/") if name not in ("", ".")]


def _meet(
    left: list[str], right: list[str], agree: Callable[[str, str], bool], *, either: bool
) -> bool:
    """Walks both lists of names to their ends. With `either`, `right` is a pattern too."""

    @cache
    def rest(i: int, j: int) -> bool:
        if left[i : i + 1] == ["**"]:
            return rest(i + 1, j) or (j < len(right) and rest(i, j + 1))
        if either and right[j : j + 1] == ["**"]:
            return rest(i, j + 1) or (i < len(left) and rest(i + 1, j))
        if i == len(left) or j == len(right):
            return (i, j) == (len(left), len(right))
        return agree(left[i], right[j]) and rest(i + 1, j + 1)

    return rest(0, 0)


def _matches(pattern: str, name: str) -> bool:
    return fnmatchcase(name, pattern.replace("[", "[[]"))


def _could_agree(one: str, other: str) -> bool:
    ours, theirs = re.split(r"[*?]", one), re.split(r"[*?]", other)
    if len(ours) == 1 or len(theirs) == 1:
        return _matches(one, other) or _matches(other, one)
    starts = ours[0].startswith(theirs[0]) or theirs[0].startswith(ours[0])
    return starts and (ours[-1].endswith(theirs[-1]) or theirs[-1].endswith(ours[-1]))
