"""Keeping what a filter such as git-crypt's encrypts from being pushed in the clear.

git stores a file as it is, and says nothing, when its filter is not configured.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from foreman.git import history
from foreman.git.history import Added
from foreman.git.lfs import pointers
from foreman.git.mirror import Mirror
from foreman.git.workspace.agent import AgentGit, AgentGitFailed
from foreman.git.workspace.attributes import attribute_at, parse_attribute
from foreman.model.secrets import known


@dataclass(frozen=True)
class Unfiltered:
    # The files of the last commit, each with its filter.
    files: dict[str, str]
    # The commits with an earlier version of a filtered file, which nothing is left to check.
    doubtful: set[str]


def find_unfiltered(git: AgentGit, tip: str, commits: Sequence[str], base: str) -> Unfiltered:
    """The Workspace has the files of `tip`. A filter that `base` names counts too, or taking it
    out of `.gitattributes` would be a way around it."""
    workspace, mirror = git.workspace, git.workspace.mirror
    private = workspace.git_files.stat("info/attributes")
    if not (private or mirror.names_filter(base) or mirror.names_filter(tip)):
        return Unfiltered({}, set())
    added = [it for it in history.added_by(mirror, commits) if it.is_file]
    paths = sorted({it.path for it in added})
    applied = filters_of(git, paths)
    wanted = attribute_at(mirror, base, "filter", paths) | applied
    added = [it for it in added if it.path in wanted]
    latest = {it.path: it.new.sha for it in history.differences(mirror, history.EMPTY_TREE, tip)}
    by_filter = defaultdict(list)
    for it in added:
        if latest.get(it.path) == it.blob and it.path in applied:
            by_filter[applied[it.path]].append(it)
    passed = {path for name, group in by_filter.items() for path in _filtered(git, name, group)}
    current = [it for it in added if latest.get(it.path) == it.blob]
    return Unfiltered(
        files={it.path: wanted[it.path] for it in current if it.path not in passed},
        doubtful={it.commit for it in added if latest.get(it.path) != it.blob},
    )


def filters_of(git: AgentGit, paths: Collection[str]) -> dict[str, str]:
    asked = "".join(f"{path}\0" for path in paths)
    return parse_attribute(git.run("check-attr", "-z", "--stdin", "filter", stdin=asked))


def but_large_files(filters: Mapping[str, str]) -> list[str]:
    """The paths whose filter may be one that encrypts."""
    return [path for path, name in filters.items() if name != pointers.FILTER]


def clean(git: AgentGit, both: Mirror, path: str, content: bytes) -> bytes:
    """As a commit would hold it. `both` is from `Workspace.with_mirror`."""
    blob = git.sha("hash-object", "-w", "--stdin", f"--path={path}", stdin=os.fsdecode(content))
    git.workspace.lend_objects(both)
    with both.stream("cat-file", "blob", blob, stdin="") as output:
        return output.read()


def check_out(git: AgentGit, tree: str, paths: Collection[str], prefix: str = "") -> None:
    """Writes those files of `tree` through their filters, as far as those run."""
    with git.workspace.scratch() as scratch:
        index, asked = scratch / "index", "".join(f"{path}\0" for path in paths)
        git.run("read-tree", tree, index=index)
        options = ("--force", f"--prefix={prefix}", "-z", "--stdin")
        git.run("checkout-index", *options, stdin=asked, index=index, allow=(0, 1, 128))


def decrypted_secrets(git: AgentGit, base: str) -> known.Secrets:
    """Those of the files of `base` that a filter changes as they are checked out. A copy under
    another name would not be encrypted again."""
    mirror, found = git.workspace.mirror, known.Secrets()
    if not mirror.names_filter(base):
        return found
    blobs = {it.path: it.new.sha for it in history.differences(mirror, history.EMPTY_TREE, base)}
    if not (paths := but_large_files(attribute_at(mirror, base, "filter", blobs))):
        return found
    # Not the Workspace's own files, which the agent may have moved.
    with git.workspace.scratch() as scratch:
        check_out(git, base, paths, f"{scratch}/")
        for path in paths:
            if (content := git.workspace.git_files.read(f"{scratch.name}/{path}")) is None:
                continue
            whole = known.as_a_whole(path, content)
            if blobs[path] not in whole:
                is_small = len(content) <= known.LARGEST_FILE_BYTES
                found |= whole | (known.in_file(path, content) if is_small else {})
    return found


def _filtered(git: AgentGit, name: str, added: Collection[Added]) -> list[str]:
    """A filter that encrypts may give new bytes each time, so only the unfiltered ones tell."""

    def blobs(*settings: str) -> list[str]:
        options = [word for setting in settings for word in ("-c", f"filter.{name}.{setting}")]
        return git.run(*options, "hash-object", "--", *(it.path for it in added)).split()

    try:
        cleaned, raw = blobs("required=true"), blobs("required=false", "clean=", "process=")
    except AgentGitFailed:
        return []
    versions = zip(added, cleaned, raw, strict=True)
    return [it.path for it, clean, plain in versions if it.blob == clean or it.blob != plain]
