"""Whether files went through their clean filters, such as git-crypt's.

git stores a file as it is, and says nothing, when its filter is not configured.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from foreman.git import history
from foreman.git.agent import AgentGit, AgentGitFailed
from foreman.git.attributes import attribute_at, parse_attribute
from foreman.git.history import Added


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
    private = (workspace.clone / "info" / "attributes").exists()
    if not (private or mirror.names_filter(base) or mirror.names_filter(tip)):
        return Unfiltered({}, set())
    added = [it for it in history.added_by(mirror, commits) if it.is_file]
    paths = sorted({it.path for it in added})
    asked = "".join(f"{path}\0" for path in paths)
    applied = parse_attribute(git.run("check-attr", "-z", "--stdin", "filter", stdin=asked))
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
