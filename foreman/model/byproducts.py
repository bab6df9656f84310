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
    r"/(pyvenv\.cfg|CACHEDIR\.TAG)$|(^|/)(build/CMakeCache\.txt|coverage/(lcov\.info|.+-final\.json))$"
)
# In these, a file is there to look like a tool's.
_FIXTURES = re.compile(r"(^|/)_*(fixtures?|test_?data|snapshots|examples?|samples?)_*/", re.I)


def by_products(new: Collection[str], tracked_directories: Collection[str]) -> dict[str, str]:
    """For each of `new` that is one, the name to report: its own, or its tool's directory."""
    marked = {_parent(name) for name in new if _MARKER.search(name)}
    found = {}
    for name in new:
        tools = (
            directory
            for directory in _directories(name)
            if directory not in tracked_directories
            and (directory in marked or _DIRECTORY.fullmatch(PurePosixPath(directory).name))
        )
        reported = next(tools, name if _FILE.fullmatch(PurePosixPath(name).name) else None)
        is_cache = "__pycache__" in name
        if reported and (is_cache or not _FIXTURES.search(_parent(reported))):
            found[name] = reported
    return found


def virtualenvs(added: Collection[str]) -> list[str]:
    """The directories of real ones. They hold their own path, so none can be of use elsewhere."""
    tops = (_parent(name) for name in added if name.endswith("/pyvenv.cfg"))
    return sorted(
        top for top in tops if f"{top}bin/activate" in added and not _FIXTURES.search(top)
    )


def _parent(name: str) -> str:
    return name[: name.rstrip("/").rfind("/") + 1]


def _directories(name: str) -> Iterator[str]:
    """From the top down, each with its slash."""
    return (name[: slash.end()] for slash in re.finditer("/", name))
