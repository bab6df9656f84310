"""Reading and rewriting commits in the mirror. Only unpushed commits are ever rewritten."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from foreman.git.mirror import Mirror

# Everything that the remote has been seen to hold.
UPSTREAM = "--glob=refs/upstream/*"
EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

_IDENTITY = re.compile(r"^(author|committer) (.+) <(.*)> (\d+ [-+]\d{4})$", re.MULTILINE)


@dataclass(frozen=True)
class Commit:
    tree: str
    parents: tuple[str, ...]
    message: str
    # The variables that give a rewritten commit its author and its dates.
    stamps: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class TreeEntry:
    mode: str
    sha: str


ABSENT = TreeEntry("000000", "0" * 40)


@dataclass(frozen=True)
class Difference:
    path: str
    old: TreeEntry
    new: TreeEntry


@dataclass(frozen=True)
class Added:
    """A version of a file or a link that none of its commit's parents has."""

    commit: str
    path: str
    blob: str
    is_file: bool


def between(mirror: Mirror, tips: Iterable[str], bases: Iterable[str], *more: str) -> list[str]:
    """The commits under `tips` and not under `bases`, oldest first."""
    if not (span := [f"{sha}\n" for sha in tips]):
        return []
    span += [f"^{sha}\n" for sha in bases]
    options = ("--topo-order", "--reverse", "--ignore-missing", "--stdin")
    return mirror.run("rev-list", *options, *more, stdin="".join(span)).split()


def unpushed(mirror: Mirror, tips: Iterable[str], pushed: Iterable[str] = ()) -> list[str]:
    return between(mirror, tips, pushed, "--not", UPSTREAM)


def parents_outside(mirror: Mirror, commits: Sequence[str]) -> list[str]:
    """What `commits` are built on, less any commit that another of those holds."""
    query = ("rev-list", "--no-walk=unsorted", "--parents", "--stdin")
    listed, inside = mirror.run(*query, stdin="\n".join([*commits, ""])).split(), set(commits)
    parents = [sha for sha in listed if sha not in inside]
    needed = mirror.run("merge-base", "--independent", *parents).split() if parents else []
    return [sha for sha in dict.fromkeys(parents) if sha in needed]


def differences(mirror: Mirror, old: str, new: str) -> list[Difference]:
    words = mirror.run("diff-tree", "-r", "-z", "--no-renames", old, new).split("\0")
    rows = ((about[1:].split(), path) for about, path in zip(words[::2], words[1::2], strict=False))
    return [Difference(path, TreeEntry(it[0], it[2]), TreeEntry(it[1], it[3])) for it, path in rows]


def added_by(mirror: Mirror, commits: Sequence[str], globs: Sequence[str] = ()) -> list[Added]:
    if not commits:
        return []
    options = (
        "--stdin",
        "-r",
        "-z",
        "-c",
        "--raw",
        "--root",
        "--no-renames",
        "--",
        *pathspecs(globs),
    )
    words = iter(mirror.run("diff-tree", *options, stdin="\n".join([*commits, ""])).split("\0"))
    found, commit = [], ""
    for word in words:
        if not word.startswith(":"):
            commit = word
            continue
        # Each parent's mode and then its own, each parent's blob and then its own, and a status.
        fields, path = word.lstrip(":").split(), next(words)
        mode, blob = fields[len(fields) // 2 - 1], fields[-2]
        if mode.startswith(("100", "120")):
            found.append(Added(commit, path, blob, mode.startswith("100")))
    return found


def pathspecs(globs: Iterable[str]) -> list[str]:
    """From a recipe's patterns."""
    return [f":(glob,exclude){it[1:]}" if it[0] == "!" else f":(glob){it}" for it in globs]


def edit_tree(mirror: Mirror, tree: str, entries: Mapping[str, TreeEntry]) -> str:
    # Removals first, since a file may take the place of a directory.
    ordered = sorted(entries.items(), key=lambda item: item[1] != ABSENT)
    lines = "".join(f"{entry.mode} {entry.sha}\t{name}\0" for name, entry in ordered)
    with mirror.index_of(tree) as env:
        mirror.git.local("update-index", "--replace", "-z", "--index-info", env=env, stdin=lines)
        return mirror.git.local("write-tree", env=env)


def read(mirror: Mirror, sha: str) -> Commit:
    header, _, message = mirror.run("cat-file", "commit", sha).partition("\n\n")
    stamps = {}
    for role, name, email, date in _IDENTITY.findall(header):
        stamps[f"GIT_{role.upper()}_DATE"] = f"@{date}"
        if role == "author":
            stamps |= {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email}
    parents = tuple(re.findall(r"^parent (\w+)$", header, re.MULTILINE))
    return Commit(header.split()[1], parents, f"{message}\n", stamps)


def write(mirror: Mirror, commit: Commit, signing_key: str | None = None) -> str:
    """An empty `signing_key` signs with the key in the operator's git configuration."""
    parents = [word for parent in dict.fromkeys(commit.parents) for word in ("-p", parent)]
    sign = "--no-gpg-sign" if signing_key is None else f"-S{signing_key}"
    env = mirror.env | commit.stamps
    if signing_key:
        kind = "ssh" if "/" in signing_key else "openpgp"
        env |= {"GIT_CONFIG_PARAMETERS": f"'gpg.format={kind}'"}
    args = ("commit-tree", sign, *parents, "--", commit.tree)
    return mirror.git.local(*args, env=env, stdin=commit.message)


def rewrite(
    mirror: Mirror,
    tip: str,
    edit: Callable[[Commit], Commit],
    *,
    pushed: Collection[str] = (),
    signing_key: str | None = None,
) -> str:
    """The new tip. A commit that neither changes nor needs signing keeps its SHA."""
    became: dict[str, str] = {}
    for sha in unpushed(mirror, [tip], pushed):
        old = read(mirror, sha)
        new = edit(replace(old, parents=tuple(became.get(it, it) for it in old.parents)))
        if new != old or signing_key is not None:
            became[sha] = write(mirror, new, signing_key)
    return became.get(tip, tip)


def without_files(
    mirror: Mirror, tip: str, names: Collection[str], pushed: Collection[str] = ()
) -> str:
    """`tip`, as if no unpushed commit had touched these files. A directory ends in a slash."""
    files, directories = set(names), tuple(name for name in names if name.endswith("/"))

    def is_named(path: str) -> bool:
        return path in files or path.startswith(directories)

    added = added_by(mirror, unpushed(mirror, [tip], pushed)) if names else []
    if not any(is_named(it.path) for it in added):
        return tip

    def undo(commit: Commit) -> Commit:
        changed = differences(mirror, (*commit.parents, EMPTY_TREE)[0], commit.tree)
        before = {it.path: it.old for it in changed if is_named(it.path)}
        return replace(commit, tree=edit_tree(mirror, commit.tree, before)) if before else commit

    return rewrite(mirror, tip, undo, pushed=pushed)


def as_one(commits: Sequence[Commit]) -> Commit:
    """The first, with the messages of them all."""
    return replace(commits[0], message="\n".join(dict.fromkeys(it.message for it in commits)))


def squash(
    mirror: Mirror, commits: Sequence[str], unwanted: Collection[str], edit: Callable[[str], str]
) -> str:
    """The last of `commits`, with the `unwanted` ones and all that follow them made into one.

    `commits` is oldest first. Each text that is kept goes through `edit`.
    """
    merged: dict[str, Commit] = {}
    for sha in commits:
        commit = read(mirror, sha)
        if sha in unwanted or merged.keys() & commit.parents:
            merged[sha] = commit
    one = as_one(list(merged.values()))
    parents = tuple(parents_outside(mirror, list(merged)))
    stamps = {name: edit(value) for name, value in one.stamps.items()}
    return write(mirror, Commit(merged[commits[-1]].tree, parents, edit(one.message), stamps))
