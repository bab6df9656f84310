"""Running a command under bubblewrap, where it sees only the files that are named for it."""

import os
import shutil
import subprocess
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from foreman.errors import ForemanError
from foreman.guard.running import Command
from foreman.text import one_line

# All but the network, which an agent needs for its model and a Verifier for the app. With
# processes of its own, it cannot read the host's environment out of /proc.
_ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--cap-drop", "ALL"),
    *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
    # Root without its capabilities cannot make the sandbox that Codex puts inside this one.
    *(("--uid", "65534", "--gid", "65534") if os.geteuid() == 0 else ()),
)


@dataclass(frozen=True)
class Sandbox:
    """Of the paths that contain a file, the longest decides. At a tie, `hidden` does."""

    program: str
    readable: Collection[Path]
    writable: Collection[Path]
    hidden: Collection[Path]
    home: Path

    def around(
        self, command: Command, writable: Collection[Path] = (), readable: Collection[Path] = ()
    ) -> Command:
        wider = replace(
            self, readable=[*self.readable, *readable], writable=[*self.writable, *writable]
        )
        mounts = [word for mount in wider._mounts() for word in mount]
        inside = ("--dir", str(self.home), "--chdir", str(command.cwd))
        argv = [self.program, *_ISOLATION, *mounts, *inside, "--", *command.argv]
        env = {**command.env, "HOME": str(self.home), "TMPDIR": "/tmp"}
        return replace(command, argv=argv, env=env)

    def _mounts(self) -> Iterator[tuple[str, ...]]:
        shown = dict.fromkeys(_real(self.readable), "--ro-bind")
        shown |= dict.fromkeys(_real(self.writable), "--bind")
        masked = {path for path in _real(self.hidden) if _is_within(path, shown)}
        # A parent sorts before its children, and so is mounted first.
        for path in sorted({*shown, *masked}):
            if path not in masked:
                yield shown[path], str(path), str(path)
            elif path.is_dir():
                yield "--tmpfs", str(path)
            else:
                yield "--ro-bind", os.devnull, str(path)
        # Each is mounted once, at its real path, so that no mask can be walked around.
        placed = set(shown)
        for path in sorted({*self.readable, *self.writable}):
            if os.path.exists(path) and not _is_within(path, placed):
                placed.add(path)
                yield "--symlink", str(path.resolve()), str(path)


def find_bubblewrap(environ: Mapping[str, str]) -> str:
    if not (program := shutil.which("bwrap", path=environ.get("PATH"))):
        raise ForemanError("The sandbox needs Linux and bubblewrap: apt install bubblewrap")
    return os.path.abspath(program)


def require_sandbox(environ: Mapping[str, str]) -> None:
    """So that a host which cannot confine its work says so once, and takes none."""
    argv = [find_bubblewrap(environ), "--ro-bind", "/", "/", *_ISOLATION, "/bin/sh", "-c", ":"]
    tried = subprocess.run(argv, capture_output=True, text=True, errors="replace")
    if tried.returncode:
        raise ForemanError(
            f"bubblewrap cannot make a sandbox here ({one_line(tried.stderr)}). "
            "Allow this user to make user namespaces."
        )


def _real(paths: Collection[Path]) -> Iterator[Path]:
    return (path.resolve() for path in paths if os.path.exists(path))


def _is_within(path: Path, others: Collection[Path]) -> bool:
    return path in others or any(parent in others for parent in path.parents)
