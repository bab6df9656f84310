"""Ignore patterns for what an install leaves in a Workspace."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

# Past this many files, a directory that the install made is ignored whole.
_MOST_FILES_LISTED = 200


def ignore_patterns(
    made: Iterable[str], untracked_dirs: Collection[str], others: Iterable[str]
) -> str:
    """File by file where it can, so that a Worker's file beside a generated one is still work."""
    directories = set(untracked_dirs)

    def top(name: str) -> str:
        parents = (f"{parent}/" for parent in Path(name).parents)
        return next((parent for parent in parents if parent in directories), name)

    groups: dict[str, list[str]] = defaultdict(list)
    for name in made:
        groups[top(name)].append(name)
    shared = set(map(top, others))
    names = (
        name
        for directory, files in groups.items()
        for name in (
            files if len(files) <= _MOST_FILES_LISTED or directory in shared else [directory]
        )
    )
    return "".join("/" + re.sub(r"([\\*?\[ ])", r"\\\1", name) + "\n" for name in names)
