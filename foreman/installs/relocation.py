"""Installed files that name their Workspace, as a Python environment's do, and moving them."""

import mmap
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_IMODE, S_ISDIR, S_ISLNK, S_ISREG

# Downloads that are found by their content or version, so that they are right in any Workspace.
PACKAGE_CACHES = tuple(
    f"home/{it}"
    for it in (
        *(".npm", ".cache/yarn", ".yarn/berry/cache", ".cache/pnpm", ".local/share/pnpm/store"),
        *(".bun/install/cache", ".cache/node", ".cache/node-gyp"),
        *(".cache/pip", ".cache/uv", ".cache/pypoetry/cache", ".cache/pypoetry/artifacts"),
        *("go/pkg/mod", ".cache/go-build", ".cargo/registry", ".cargo/git"),
        *(".m2/repository", ".gradle/caches/modules-2", ".cache/composer"),
    )
)
_IN_A_CACHE = tuple(f"{it}/" for it in PACKAGE_CACHES)


@dataclass
class Survey:
    size_bytes: int = 0
    # Text files and links that name the Workspace.
    to_rewrite: list[str] = field(default_factory=list)
    # Why a copy would not work in another Workspace.
    obstacle: str | None = None


def survey(workspace: Path, made: Iterable[str], workspace_id: str) -> Survey:
    """Nothing else may be running in the Workspace."""
    found, own_path = Survey(), _own_path(workspace.name)
    for path, stat in _walk(workspace, made):
        found.size_bytes += stat.st_size
        if found.obstacle or f"{path}/".startswith(_IN_A_CACHE) or path.endswith(".pyc"):
            continue
        if workspace_id in path:
            found.obstacle = f"it named {path} after its Workspace"
        elif re.fullmatch(r"(home|tmp)/.*/pyvenv\.cfg", path):
            # Poetry, Pipenv and Hatch find theirs by a hash of the project's path.
            found.obstacle = "it made a Python environment outside the checkout"
        elif S_ISLNK(stat.st_mode):
            if own_path in os.fsencode(os.readlink(workspace / path)):
                found.to_rewrite.append(path)
        elif S_ISREG(stat.st_mode) and stat.st_size:
            _search(workspace, path, workspace_id.encode(), found)
    return found


def environment_in(lent: Iterable[Path], since: float) -> Path | None:
    """A Python environment that was made or changed in a directory which Workspaces share."""
    for directory, folders, names in (it for root in lent for it in os.walk(root)):
        if "pyvenv.cfg" in names or os.path.basename(directory) == "site-packages":
            with suppress(FileNotFoundError):
                if os.stat(directory).st_mtime >= since:
                    return Path(directory)
        if os.path.basename(directory) == "site-packages":
            folders.clear()
    return None


def rewrite(root: Path, paths: Iterable[str], old_name: str, new_name: str) -> None:
    """In the host's own copy at `root`. Each file is replaced, as it may have a second link."""
    old, new = _own_path(old_name), _own_path(new_name)
    for file in map(root.joinpath, paths):
        if file.is_symlink():
            target = os.fsencode(os.readlink(file))
            file.unlink()
            file.symlink_to(os.fsdecode(target.replace(old, new)))
            continue
        content, mode = file.read_bytes(), S_IMODE(file.stat().st_mode)
        file.unlink()
        file.write_bytes(content.replace(old, new))
        file.chmod(mode)
        # Python mends the paths in other bytecode as it loads it, but not those in its strings.
        if not (compiled := file.with_name("__pycache__")).is_symlink():
            for stale in compiled.glob(f"{file.stem}.*.pyc"):
                stale.unlink()


def _own_path(name: str) -> bytes:
    """The only part that differs on one host, and one that no URL or JSON would escape."""
    return f"/workspaces/{name}/".encode()


def _search(workspace: Path, path: str, workspace_id: bytes, found: Survey) -> None:
    with (
        (workspace / path).open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        if content.find(workspace_id) >= 0:
            found.obstacle = f"it wrote FOREMAN_WORKSPACE_ID into {path}"
        elif content.find(_own_path(workspace.name)) < 0:
            return
        elif content.find(b"\0") >= 0:
            found.obstacle = f"it wrote its Workspace's path into the binary file {path}"
        else:
            found.to_rewrite.append(path)


def _walk(root: Path, paths: Iterable[str]) -> Iterator[tuple[str, os.stat_result]]:
    waiting = list(paths)
    while waiting:
        stat = (root / (path := waiting.pop())).lstat()
        yield path, stat
        if S_ISDIR(stat.st_mode):
            waiting += (f"{path}/{name}" for name in os.listdir(root / path))
