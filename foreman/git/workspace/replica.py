"""A repository of the host's own, with the refs and objects of an agent's.

git follows whatever it finds in a repository: links, alternates, `commondir`, included
configuration. So the host's git never opens an agent's, and is given only its plain files.
"""

import os
import re
from pathlib import Path

from foreman.untrusted import UntrustedDirectory

# The Workspace's own part of its repository.
WORKTREE = "worktrees/tree"
# Each file besides those under `refs`, with its name in the replica.
REF_FILES = {
    "packed-refs": "packed-refs",
    "logs/refs/stash": "logs/refs/stash",
    f"{WORKTREE}/HEAD": "HEAD",
    f"{WORKTREE}/MERGE_HEAD": "MERGE_HEAD",
}
_LARGEST_REF_FILE = 256 * 1024 * 1024
_FAN_OUT = re.compile(r"[0-9a-f]{2}")
# Not `info/alternates` or a multi-pack-index, which name other files.
_OBJECT_FILE = re.compile(r"[0-9a-f]{38}|[^.].*\.(pack|idx)")


def copy_refs(clone: UntrustedDirectory, replica: Path) -> None:
    """Loose ones first, so that none is missed while git packs them."""
    (replica / "refs").mkdir()
    loose = {name: name for name, _ in clone.walk("refs") if not name.endswith(".lock")}
    for name, copy in (loose | REF_FILES).items():
        if (content := clone.read(name, _LARGEST_REF_FILE)) is not None:
            (replica / copy).parent.mkdir(parents=True, exist_ok=True)
            (replica / copy).write_bytes(content)


def link_objects(clone: UntrustedDirectory, objects: Path) -> None:
    """Those that `objects` lacks. Loose ones first, for the same reason."""
    for directory in (*filter(_FAN_OUT.fullmatch, clone.entries("objects")), "pack"):
        if names := set(filter(_OBJECT_FILE.fullmatch, clone.entries(f"objects/{directory}"))):
            (target := objects / directory).mkdir(exist_ok=True)
            clone.link_out(f"objects/{directory}", names - set(os.listdir(target)), target)
