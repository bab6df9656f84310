"""Telling what a tool left behind from what an agent wrote, among files that git does not track."""

import re
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

_DIRECTORY = re.compile(
    r"node_modules|__pycache__|htmlcov|.+\.egg-info|\.(mypy|pytest|ruff)_cache|\.nyc_output"
    r"|\.(tox|nox|venv|hypothesis|ipynb_checkpoints|gradle|next|nuxt|turbo|parcel-cache|terraform)"
)
_FILE = re.compile(
    r".+\.(py[co]|orig|rej|tsbuildinfo)|\..+\.sw[op]|\.coverage(\..+)?|coverage\.(xml|out)"
    r"|junit([-.].+)?\.xml|lcov\.info|\.eslintcache|\.DS_Store|nohup\.out"
    r"|(npm|yarn|pnpm)-(debug|error)\.log"
)
# A tool puts one of these at the top of a directory that is all its own.
_MARKER = re.compile(
    r"/CACHEDIR\.TAG$|(^|/)(build/CMakeCache\.txt|coverage/(lcov\.info|.+-final\.json))$"
)
_OF_A_VIRTUALENV = re.compile(
    r"(bin|etc|include|lib|lib64|share)/|(pyvenv\.cfg|\.gitignore|\.lock|CACHEDIR\.TAG|lib64)$"
)
# In these, a file is there to look like a tool's.
_FIXTURES = re.compile(
    r"(^|/)_*(fixtures?|test_?data|snapshots|expected|golden|examples?|samples?)_*/", re.I
)


def by_products(new: Collection[str], tracked_directories: Collection[str]) -> dict[str, str]:
    """For each of `new` that is one, the name to report: its own, or its tool's directory."""
    marked = {_parent(name) for name in new if _MARKER.search(name)}
    environments = set(_virtualenv_parts(new))
    marked |= {it for it in environments if it.endswith("/")}
    found = {}
    for name in new:
        tools = (
            directory
            for directory in _directories(name)
            if directory not in tracked_directories
            and (directory in marked or _DIRECTORY.fullmatch(PurePosixPath(directory).name))
        )
        is_scrap = name in environments or _FILE.fullmatch(PurePosixPath(name).name)
        reported = next(tools, name if is_scrap else None)
        is_cache = "__pycache__" in name
        if reported and (is_cache or not _FIXTURES.search(_parent(reported))):
            found[name] = reported
    return found


def virtualenvs(added: Collection[str]) -> list[str]:
    """What belongs to a real one. It holds its own path, so it can be of no use elsewhere."""
    parts = _virtualenv_parts(added, sign="bin/activate")
    return sorted({part for part in parts if not _FIXTURES.search(part)})


def _virtualenv_parts(names: Collection[str], sign: str = "pyvenv.cfg") -> Iterator[str]:
    """Each one's whole directory, unless it was made among source files."""
    for top in (_parent(name) for name in names if PurePosixPath(name).name == "pyvenv.cfg"):
        if f"{top}{sign}" in names:
            parts = [_OF_A_VIRTUALENV.match(it, len(top)) for it in names if it.startswith(top)]
            yield from [top] if top and all(parts) else (top + it[0] for it in parts if it)


def _parent(name: str) -> str:
    return name[: name.rstrip("/").rfind("/") + 1]


def _directories(name: str) -> Iterator[str]:
    """From the top down, each with its slash."""
    return (name[: slash.end()] for slash in re.finditer("/", name))
