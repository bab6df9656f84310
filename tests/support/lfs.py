"""Git LFS, as a person and a server see it."""

import shutil
from hashlib import sha256

from tests.support.tools import require

RULE = {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"}


def require_lfs():
    require(shutil.which("git-lfs"), "git-lfs")


def oid(content):
    return sha256(content.encode()).hexdigest()


def pointer(content):
    version = "version https://git-lfs.github.com/spec/v1"
    return f"{version}\noid sha256:{oid(content)}\nsize {len(content)}\n"


def stored_at(git_dir, content):
    name = oid(content)
    return git_dir / "lfs" / "objects" / name[:2] / name[2:4] / name


def keep(git_dir, content):
    """Puts it in a repository's store, and returns its pointer."""
    stored_at(git_dir, content).parent.mkdir(parents=True, exist_ok=True)
    stored_at(git_dir, content).write_text(content)
    return pointer(content)
