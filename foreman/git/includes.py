"""git's conditional includes, judged for a repository that is not where its checkout is.

git would judge them by a mirror or a Workspace, which no person's `includeIf` names.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from foreman.git.config import Entries

# As deep as git itself goes.
_DEEPEST = 10
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_PART = re.compile(r"(?<![^/])\*\*(?:/|$)|\[[!^]?[\w-]+\]|.", re.DOTALL)


@dataclass(frozen=True)
class Place:
    """What a condition is judged by: a person's `.git`, and the URLs of its remotes."""

    git_dir: str | None = None
    urls: Sequence[str] = ()


@dataclass(frozen=True)
class Setting:
    name: str
    value: str
    # Each `includeIf` that leads to it, with its pattern spelt out in full.
    conditions: Sequence[str] = ()


def read_settings(git_config: Callable[..., str], home: Path) -> list[Setting]:
    """The system's and the user's, in order. `git_config` is run outside any checkout."""

    def read(source: Sequence[str], conditions: Sequence[str]) -> Iterator[Setting]:
        options = ("--includes", "--list", "--show-scope", "--show-origin", "-z")
        words = git_config(*source, *options).split("\0")
        for scope, origin, entry in zip(words[::3], words[1::3], words[2::3], strict=False):
            name, has_value, value = entry.partition("\n")
            # Plain includes are already expanded in the listing.
            if not (source or scope in ("system", "global")) or name.startswith("include."):
                continue
            if not name.startswith("includeif."):
                yield Setting(name, value if has_value else "true", conditions)
                continue
            beside = Path(origin.removeprefix("file:")).parent
            file = beside / _at_home(value, home)
            if len(conditions) < _DEEPEST and os.path.isfile(file):
                condition = name.removeprefix("includeif.").removesuffix(".path")
                within = (*conditions, _in_full(condition, beside, home))
                yield from read(("--file", str(file)), within)

    return list(read((), ()))


def settings_at(settings: Sequence[Setting], place: Place) -> Entries:
    return [
        (it.name, it.value)
        for it in settings
        if all(_holds(condition, place) for condition in it.conditions)
    ]


def _at_home(path: str, home: Path) -> str:
    return f"{home}{path[1:]}" if path.startswith("~/") else path


def _in_full(condition: str, beside: Path, home: Path) -> str:
    kind, _, pattern = condition.partition(":")
    if kind not in ("gitdir", "gitdir/i"):
        return condition
    pattern += "**" if pattern.endswith("/") else ""
    pattern = f"{beside}{pattern[1:]}" if pattern.startswith("./") else _at_home(pattern, home)
    # A checkout is named by its real path, and `~/work` may be a link.
    return f"{kind}:{os.path.realpath(pattern) if pattern.startswith('/') else f'**/{pattern}'}"


def _holds(condition: str, place: Place) -> bool:
    kind, _, pattern = condition.partition(":")
    if kind in ("gitdir", "gitdir/i") and place.git_dir:
        return _matches(pattern, place.git_dir, re.IGNORECASE if kind == "gitdir/i" else re.NOFLAG)
    key, _, pattern = pattern.partition(":")
    by_url = (kind, key) == ("hasconfig", "remote.*.url")
    return by_url and any(_matches(pattern, url, re.NOFLAG) for url in place.urls)


def _matches(glob: str, text: str, flags: re.RegexFlag) -> bool:
    def translated(part: str) -> str:
        if part.startswith("[") and len(part) > 1:
            return part.replace("!", "^")
        return _WILDCARDS.get(part) or re.escape(part)

    try:
        return bool(re.fullmatch("".join(map(translated, _PART.findall(glob))), text, flags))
    except re.error:  # a range that runs backwards, which git never matches either
        return False
