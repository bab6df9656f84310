"""bubblewrap's command line: a file system that holds only what was named for it."""

import os
from collections.abc import Iterator
from pathlib import Path

from foreman.sandbox.files import Access, Files

# All but the network, which the guard has joined already, so that a Dispatch's commands share one.
_ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--cap-drop", "ALL"),
    "--new-session",
    # Postgres and Chromium refuse to be root, and tar would try to give its files away.
    *(("--uid", "65534", "--gid", "65534") if os.geteuid() == 0 else ()),
)
_EMPTY = ["--tmpfs"]
_RESOLVER = "/etc/resolv.conf"


def options(files: Files, tmp: Path, resolver: Path, cwd: Path) -> list[str]:
    """`tmp` becomes /tmp, and `resolver` /etc/resolv.conf."""
    links = dict(_links(files))
    words, scaffolds = [*_ISOLATION], []
    mounts = {"/tmp": ["--bind", str(tmp)], "/proc": ["--proc"], "/dev": ["--dev"]}
    # Or mount points would be made in `tmp`, through any link that an agent had left there.
    within_tmp = (it.split("/")[2] for it in (*files.rules, *links) if it.startswith("/tmp/"))
    mounts |= {f"/tmp/{name}": _EMPTY for name in within_tmp if f"/tmp/{name}" not in links}
    mounts |= {path: _mount(path, access) for path, access in files.rules.items()}
    if os.path.exists(_RESOLVER):
        mounts[os.path.realpath(_RESOLVER)] = ["--ro-bind", str(resolver)]
    # A parent sorts before its children, and so is mounted first.
    for path, how in sorted(mounts.items()):
        words += [*how, path]
        scaffolds += [path] * (how == _EMPTY)
    for path, target in links.items():
        words += ["--symlink", target, path]
    # A write that would be thrown away must fail instead.
    for path in scaffolds if "/" in mounts else ["/", *scaffolds]:
        words += ["--remount-ro", path]
    return [*words, "--chdir", str(cwd), "--"]


def _mount(path: str, access: Access) -> list[str]:
    if access == Access.HIDDEN:
        return _EMPTY if os.path.isdir(path) else ["--ro-bind", os.devnull]
    return ["--bind" if access == Access.WRITE else "--ro-bind", path]


def _links(files: Files) -> Iterator[tuple[str, str]]:
    """Each path is mounted once, at its real place, so that no mask can be walked around."""
    placed = {f"{path.rstrip('/')}/" for path, it in files.rules.items() if it != Access.HIDDEN}
    for path in sorted(map(str, {*files.readable, *files.writable})):
        if not f"{path}/".startswith(tuple(placed)) and os.path.exists(path):
            placed.add(f"{path}/")
            if (real := os.path.realpath(path)) != path:
                yield path, real
