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
# A package manager's own install, or a command that looks at no directory.
_PLAIN = re.compile(
    r"(\S*/)?((npm|pnpm|yarn|bun|uv|poetry|pipenv|pdm|bundle|composer|cargo)"
    r" (ci|i|install|sync|fetch)"
    r"|(uv |python\S* -m )?(pip3? install|venv)|go mod download|corepack enable|yarn$"
    r"|cd|echo|printf|date|sleep|mkdir|touch|export|true)( [^*?`]*)?|(\.|source) \S*/activate"
)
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
    # The same without the manifests', which name source files that no install needs.
    script_words: Set[str]

    def are_changed_by(self, changes: Iterable[Difference], made: Collection[str]) -> bool:
        """`made` are the paths that the install wrote."""
        return any(self._is_changed_by(it) or _overlaps(it.path, made) for it in changes)

    def _is_changed_by(self, change: Difference) -> bool:
        path, modes = PurePosixPath(change.path), {change.old.mode, change.new.mode}
        is_link_or_submodule = bool(modes & {"120000", "160000"})
        if change.path in self.read or path.name in _CHANGES_THE_CHECKOUT or is_link_or_submodule:
            return True
        if ABSENT not in (change.old, change.new):
            return path.name in self.script_words  # which may ask only for its size or its age
        holder = next(it for it in path.parents if str(it) in self.directories)
        entry, *below = path.relative_to(holder).parts
        if entry in self.words or (str(holder) in self.listed and self._uses(holder, path, below)):
            return True
        is_above_an_input = any(holder in PurePosixPath(it).parents for it in self.read)
        if not holder.parts and _PROSE.fullmatch(path.name):
            return "." in self.listed  # a package's metadata takes these in
        is_searched = str(holder) in self.listed or is_above_an_input or not holder.parts
        return is_searched and is_for_tools(change.path)

    def _uses(self, listed: PurePosixPath, path: PurePosixPath, below: list[str]) -> bool:
        """Whether a new name in a listed directory counts, as a workspace's or a module's does."""
        if self.uses_listings or (listed.name == "src" and path.suffix == ".py" and not below):
            return True
        has_projects = any(listed in PurePosixPath(it).parents[1:2] for it in self.read)
        return bool(below) and (has_projects or listed.name in self.words)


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
    scripts = [
        it for path, it in texts.items() if not _MANIFEST.fullmatch(PurePosixPath(path).name)
    ]
    is_plain = all(
        _PLAIN.fullmatch(it) for part in re.split(r"[;&|()\n]", command) if (it := part.strip())
    )
    has_hooks = any(map(_LIFECYCLE_SCRIPT.search, texts.values()))
    uses_listings = bool(scripts) or has_hooks or maps_modules or not is_plain
    words = _words(command, *texts.values())
    # What a manifest's own scripts name counts only if one may be run.
    script_words = words if has_hooks or "run" in _words(command) else _words(command, *scripts)
    return Inputs(directories, read, listed, uses_listings, words, script_words)


def _words(*texts: str) -> set[str]:
    said = "\n".join(texts)
    return {*_WORD.findall(said), *_NAME.findall(said)}


def _overlaps(path: str, made: Collection[str]) -> bool:
    return any(f"{path}/".startswith(f"{it}/") or it.startswith(f"{path}/") for it in made)
