"""bubblewrap's command line: a file system that holds only what was named for it."""

import os
from collections.abc import Iterator
from pathlib import Path

from foreman.sandbox.files import Access, Files

# All but the network, which the guard has joined already, so that a Dispatch's commands share one.
_ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--cap-drop", "ALL"),
    # Postgres and Chromium refuse to be root, and tar would try to give its files away.
    *(("--uid", "65534", "--gid", "65534") if os.geteuid() == 0 else ()),
)
_RESOLVER = "/etc/resolv.conf"


def options(files: Files, tmp: Path, resolver: Path, cwd: Path) -> list[str]:
    """`tmp` becomes /tmp, and `resolver` /etc/resolv.conf."""
    links = dict(_links(files))
    words = [*_ISOLATION, "--bind", str(tmp), "/tmp"]
    # Or mount points would be made in `tmp`, through any link that an agent had left there.
    for name in {it.split("/")[2] for it in (*files.rules, *links) if it.startswith("/tmp/")}:
        if f"/tmp/{name}" not in (*files.rules, *links):
            words += ["--tmpfs", f"/tmp/{name}"]
    own = ["--proc", "/proc", "--dev", "/dev"]
    for path, access in files.rules.items():
        if path != "/":
            words, own = words + own, []
        if access != Access.HIDDEN:
            words += ["--bind" if access == Access.WRITE else "--ro-bind", path, path]
        else:
            words += ["--tmpfs", path] if os.path.isdir(path) else ["--ro-bind", os.devnull, path]
    for path, target in links.items():
        words += ["--symlink", target, path]
    if os.path.exists(_RESOLVER):
        words += ["--ro-bind", str(resolver), os.path.realpath(_RESOLVER)]
    return [*words, *own, "--chdir", str(cwd), "--"]


def _links(files: Files) -> Iterator[tuple[str, str]]:
    """Each path is mounted once, at its real place, so that no mask can be walked around."""
    placed = {f"{path.rstrip('/')}/" for path, it in files.rules.items() if it != Access.HIDDEN}
    for path in sorted(map(str, {*files.readable, *files.writable})):
        if not f"{path}/".startswith(tuple(placed)) and os.path.exists(path):
            placed.add(f"{path}/")
            if (real := os.path.realpath(path)) != path:
                yield path, real
