"""A change must not be able to tell its own Reviewer what to say."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import PurePosixPath

from foreman.git import history
from foreman.git.history import TreeEntry
from foreman.git.mirror import Mirror

# What a vendor's CLI takes as instructions from the directory that it runs in.
_INSTRUCTIONS = {"agents.md", "agents.override.md", "claude.md", "claude.local.md", "context.md"}
_INSTRUCTIONS |= {"gemini.md"}
_NAMES = _INSTRUCTIONS | {".agents", ".claude", ".codex", ".gemini", ".opencode"}
_COPILOTS = re.compile(r"(^|/)\.github/(copilot[^/]*|agents|hooks|instructions|skills)(/|$)", re.I)
_IMPORT = re.compile(r"(?<![\w`@])@([\w./-]*\w)")
_PROSE = (".md", ".mdx", ".markdown", ".rst")
_LINK = "120000"


def with_the_defaults_guidance(mirror: Mirror, default_sha: str, sha: str) -> str:
    """The commit to check out: `sha`, with the guidance as it was when it left the default branch.

    That also undoes the edits of the branches that it is stacked on, which nobody has merged.
    """
    base = mirror.run("merge-base", default_sha, sha, allow=(0, 1)) or default_sha
    if not (changed := {it.path: it.old for it in history.differences(mirror, base, sha)}):
        return sha
    guidance = _Guidance(mirror, base)
    edits = {path: old for path, old in changed.items() if guidance.includes(path)}
    edits |= guidance.without_imports_of(changed.keys() - edits.keys())
    if not edits:
        return sha
    subject = "Keep the default branch's guidance for agents during the review\n"
    commit = history.Commit(history.edit_tree(mirror, sha, edits), (sha,), subject)
    return history.write(mirror, commit)


class _Guidance:
    """The files that have such a name, and all that they link to or import as `@docs/style.md`."""

    def __init__(self, mirror: Mirror, sha: str) -> None:
        self._mirror, self._entries = mirror, dict(_listing(mirror, sha))
        self._reached: set[str] = set()
        self._texts: dict[str, str] = {}
        waiting = [path for path in self._entries if _is_named(path)]
        while waiting:
            for target in self._targets(waiting.pop()) - self._reached:
                self._reached.add(target)
                waiting += [it for it in self._entries if f"{it}/".startswith(f"{target}/")]

    def includes(self, path: str) -> bool:
        within = map(str, (path, *PurePosixPath(path).parents))
        return _is_named(path) or not self._reached.isdisjoint(within)

    def without_imports_of(self, paths: Collection[str]) -> Mapping[str, TreeEntry]:
        """A file such as package.json must stay as the change has it, so it is only mentioned."""
        edits = {}
        for name, text in self._texts.items():
            if (edited := _mentioning(paths, name, text)) != text:
                blob = self._mirror.run("hash-object", "-w", "--stdin", stdin=f"{edited}\n")
                edits[name] = TreeEntry(self._entries[name].mode, blob)
        return edits

    def _targets(self, path: str) -> set[str]:
        entry = self._entries[path]
        if entry.mode == _LINK:
            return {_beside(path, self._mirror.run("cat-file", "blob", entry.sha))} - {"."}
        # Each read is a process, and a repository may have hundreds of skills.
        is_file = entry.mode.startswith("100")
        if not (is_file and path.lower().endswith(_PROSE)) or "skills" in path.split("/"):
            return set()
        text = self._texts[path] = self._mirror.run("cat-file", "blob", entry.sha)
        return {_beside(path, it) for it in _IMPORT.findall(text) if it.lower().endswith(_PROSE)}


def _listing(mirror: Mirror, sha: str) -> Iterator[tuple[str, TreeEntry]]:
    for row in filter(None, mirror.run("ls-tree", "-r", "-z", sha).split("\0")):
        about, _, path = row.partition("\t")
        mode, _, blob = about.split()
        yield path, TreeEntry(mode, blob)


def _is_named(path: str) -> bool:
    return not _NAMES.isdisjoint(path.lower().split("/")) or bool(_COPILOTS.search(path))


def _beside(path: str, target: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), target))


def _mentioning(paths: Collection[str], name: str, text: str) -> str:
    return _IMPORT.sub(lambda it: it[1] if _beside(name, it[1]) in paths else it[0], text)
