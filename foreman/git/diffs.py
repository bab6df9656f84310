"""A change between two commits: its files, its patch, and what identifies it."""

from dataclasses import dataclass
from hashlib import sha256

from foreman.git.mirror import Mirror

# So that no attribute chooses a program to run.
_PATCH = ("diff-tree", "-r", "-p", "--no-ext-diff", "--no-textconv", "--no-color")


@dataclass(frozen=True)
class ChangedFile:
    path: str
    added: int
    removed: int


def changed_files(mirror: Mirror, old: str, new: str) -> list[ChangedFile]:
    """A renamed file counts once, and a binary file has no lines."""
    words = iter(mirror.run("diff-tree", "-r", "-z", "-M", "--numstat", old, new).split("\0"))
    found = []
    for word in filter(None, words):
        added, removed, path = word.split("\t", 2)
        if not path:
            _, path = next(words), next(words)
        found.append(ChangedFile(path, *(0 if it == "-" else int(it) for it in (added, removed))))
    return found


def patch_id(mirror: Mirror, old: str, new: str) -> str:
    """The same wherever in its files a change applies. git's own ignores indentation."""
    digest = sha256()
    with mirror.stream(*_PATCH, "-U1", "--binary", "--no-renames", old, new, stdin="") as lines:
        for line in lines:
            if not line.startswith(b"index "):
                digest.update(b"@@" if line.startswith(b"@@") else line)
    return digest.hexdigest()


def patch(mirror: Mirror, old: str, new: str, most_bytes: int) -> tuple[str, bool]:
    """Its beginning, and whether that is all of it."""
    with mirror.stream(*_PATCH, "-M", old, new, stdin="") as output:
        beginning, whole = output.read(most_bytes), True
        while output.read(most_bytes):
            whole = False
    return beginning.decode(errors="replace"), whole
