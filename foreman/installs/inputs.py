"""What an install depended on, and whether a change to the repository could alter its result. Pure.

A file that the install opened is an input. Nothing shows which files it looked for and did not
find, so a file that is added or deleted is judged by its name and its place.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Set
from dataclasses import dataclass
from pathlib import PurePosixPath

from foreman.git.history import ABSENT, Difference

_LOCK_FILE = re.compile(r".*\.lockb?|.*[-.](lock|shrinkwrap)\.(json|ya?ml)|go(\.work)?\.sum")
_PROSE = re.compile(r"(?i:readme|licen[cs]e|copying|notice|authors|changelog).*")
# A package manager reads these for itself. Any other file is a script or a source.
_MANIFEST = re.compile(
    r"\..*|package\.json|pnpm-workspace\.yaml|(pyproject|uv|poetry|hatch|bunfig|Cargo)\.toml"
    r"|setup\.cfg|MANIFEST\.in|go\.(mod|work)|Gemfile|Pipfile|.*(requirements|constraints).*\.txt"
)
# Tools look for these without being told to.
_SETTINGS = re.compile(
    r".*\.(toml|cfg|ini|json|ya?ml|xml|gyp|gemspec|gradle|kts|patch|mk)"
    r"|(GNUm|M|m)akefile|(setup|__init__|build|hatch_build)\.py|build\.rs"
)
_CHANGES_THE_CHECKOUT = (".gitattributes", ".gitignore", ".gitmodules")
_USES_A_LISTING = re.compile(r"[*?]|\b(ls|find|tree|du|tar|zip|cp|rsync)\b")
_LIFECYCLE_SCRIPT = re.compile(r'"((pre|post)?(install|prepare)|prepublish)"\s*:')
_WORD = re.compile(r"[\w.@+-]+")
_NAME = re.compile(r"\w+")


@dataclass(frozen=True)
class Inputs:
    """Paths are from the repository's root, which is "."."""

    directories: Set[str]
    read: Set[str]
    listed: Set[str]
    # A package manager lists directories only to find manifests. A script may use every name.
    uses_listings: bool
    # Those of the command, and of the scripts and manifests that it read.
    words: Set[str]

    def are_changed_by(self, changes: Iterable[Difference], made: Collection[str]) -> bool:
        """`made` are the paths that the install wrote."""
        return any(self._is_changed_by(it) or _overlaps(it.path, made) for it in changes)

    def _is_changed_by(self, change: Difference) -> bool:
        path, modes = PurePosixPath(change.path), {change.old.mode, change.new.mode}
        is_link_or_submodule = bool(modes & {"120000", "160000"})
        if change.path in self.read or path.name in _CHANGES_THE_CHECKOUT or is_link_or_submodule:
            return True
        if ABSENT not in (change.old, change.new):
            return len(modes) > 1 and path.name in self.words
        holder = next(it for it in path.parents if str(it) in self.directories)
        entry, is_listed = path.relative_to(holder).parts[0], str(holder) in self.listed
        if entry in self.words or (is_listed and self.uses_listings):
            return True
        is_searched = is_listed or any(holder in PurePosixPath(it).parents for it in self.read)
        return (is_searched or not holder.parts) and is_for_tools(change.path)


def is_for_tools(path: str) -> bool:
    """Whether an install might read it, to go by its name alone."""
    return any(it.fullmatch(PurePosixPath(path).name) for it in (_LOCK_FILE, _MANIFEST, _SETTINGS))


def may_name_files(path: str) -> bool:
    """A lock file and a README name a great many, and use none."""
    name = PurePosixPath(path).name
    return not (_LOCK_FILE.fullmatch(name) or _PROSE.fullmatch(name))


def inputs_of(
    command: str,
    texts: Mapping[str, str],
    directories: Set[str],
    read: Set[str],
    listed: Set[str],
    *,
    maps_modules: bool,
) -> Inputs:
    """`texts` are those of the files that were read and `may_name_files`. An editable install
    `maps_modules` if it wrote down which there are, and not only where."""
    runs_scripts = any(
        _LIFECYCLE_SCRIPT.search(text) or not _MANIFEST.fullmatch(PurePosixPath(path).name)
        for path, text in texts.items()
    )
    uses_listings = runs_scripts or maps_modules or bool(_USES_A_LISTING.search(command))
    said = "\n".join([command, *texts.values()])
    words = {*_WORD.findall(said), *_NAME.findall(said)}
    return Inputs(directories, read, listed, uses_listings, words)


def _overlaps(path: str, made: Collection[str]) -> bool:
    return any(f"{path}/".startswith(f"{it}/") or it.startswith(f"{path}/") for it in made)
