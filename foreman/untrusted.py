"""The host's way into a directory that an agent can write, even while it does.

Each part of a name is opened from the one before it, and no link is followed. Nothing is checked
first and used afterwards, so no swap can lead outside, and no FIFO can make the host wait.
"""

import errno
import os
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from shutil import copyfileobj
from typing import BinaryIO
from uuid import uuid4

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_LONGEST_NAME = 4096
# What an agent can bring about. A fault of the host's must not make some work look absent.
_NOT_THERE = {
    *(errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES, errno.ENAMETOOLONG),
    *(errno.EINVAL, errno.ENXIO),  # it is no regular file
}


@dataclass(frozen=True)
class UntrustedDirectory:
    """A name that is absolute, has a `..` or passes through a link raises `NotADirectoryError`."""

    path: Path

    def stat(self, name: str) -> os.stat_result | None:
        with _if_it_is_there(), self._parent(name) as (parent, last):
            return os.stat(last, dir_fd=parent, follow_symlinks=False)
        return None

    def kind(self, name: str) -> int | None:
        """Such as `stat.S_IFDIR`."""
        return stat.S_IFMT(found.st_mode) if (found := self.stat(name)) else None

    @contextmanager
    def open(self, name: str) -> Iterator[BinaryIO]:
        """A regular file, to read."""
        with self._parent(name) as (parent, last):
            descriptor = os.open(last, _FILE, dir_fd=parent)
        try:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                raise OSError(errno.EINVAL, "Not a regular file", name)
            with open(descriptor, "rb", closefd=False) as file:
                yield file
        finally:
            os.close(descriptor)

    def read(self, name: str, limit: int | None = None) -> bytes | None:
        """None unless it is a regular file that can be read."""
        with _if_it_is_there(), self.open(name) as file:
            size = os.fstat(file.fileno()).st_size
            return file.read(size if limit is None else min(size, limit))
        return None

    def read_link(self, name: str) -> str:
        with self._parent(name) as (parent, last):
            return os.readlink(last, dir_fd=parent)

    def entries(self, name: str) -> dict[str, int | None]:
        """Each is `S_IFDIR`, `S_IFREG` or, for anything else, None. Empty if it is no directory."""
        with _if_it_is_there(), self._directory(_parts(name)) as it, os.scandir(it) as entries:
            return {entry.name: _kind(entry) for entry in entries}
        return {}

    def walk(self, name: str) -> Iterator[tuple[str, bool]]:
        """All under it but directories, each with whether it is a regular file."""
        waiting = [name.rstrip("/")]
        while waiting:
            directory = waiting.pop()
            for entry, kind in self.entries(directory).items():
                if kind == stat.S_IFDIR:
                    waiting.append(f"{directory}/{entry}")
                else:
                    yield f"{directory}/{entry}", kind == stat.S_IFREG

    def link_out(self, directory: str, names: Iterable[str], target: Path) -> None:
        """Hard links, in the host's own `target`, to those that are regular files."""
        gone = suppress(FileNotFoundError, NotADirectoryError)
        with gone, self._directory(_parts(directory)) as source:
            for name in names:
                try:
                    os.link(name, target / name, src_dir_fd=source, follow_symlinks=False)
                except OSError:  # it has gone, or the file system has no hard links
                    self._copy_out(f"{directory}/{name}", target / name)
                else:
                    # Judged here, where it can no longer be swapped.
                    if not stat.S_ISREG((target / name).lstat().st_mode):
                        (target / name).unlink()

    def write(self, name: str, content: BinaryIO, mode: int = 0o600) -> None:
        """Atomic. It replaces a link, and makes any directory that is missing."""
        fresh = self.path.parent / f"tmp{uuid4().hex}"  # out of the agent's reach
        try:
            with open(os.open(fresh, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                copyfileobj(content, file)
            fresh.chmod(mode)
            with self._parent(name, make=True) as (parent, last):
                os.rename(fresh, last, dst_dir_fd=parent)
        finally:
            fresh.unlink(missing_ok=True)

    def move_in(self, source: "UntrustedDirectory", name: str) -> None:
        """In the place of whatever is in its way, as in a forced checkout."""
        for above in map(str, reversed(PurePosixPath(name).parents[:-1])):
            self.unlink(above)
        with source._parent(name) as (old, last), self._parent(name, make=True) as (new, _):
            with suppress(OSError):  # with no moment at which the name is missing
                return os.rename(last, last, src_dir_fd=old, dst_dir_fd=new)
            _remove(new, last)
            return os.rename(last, last, src_dir_fd=old, dst_dir_fd=new)

    def unlink(self, name: str) -> None:
        """Unless it is a directory, or is not there."""
        if self.kind(name) not in (None, stat.S_IFDIR):
            with suppress(FileNotFoundError), self._parent(name) as (parent, last):
                os.unlink(last, dir_fd=parent)

    def _copy_out(self, name: str, copy: Path) -> None:
        if self.kind(name) == stat.S_IFREG:
            with suppress(FileNotFoundError), self.open(name) as file, copy.open("xb") as new:
                copyfileobj(file, new)

    @contextmanager
    def _parent(self, name: str, *, make: bool = False) -> Iterator[tuple[int, str]]:
        *above, last = _parts(name) or (".",)
        with self._directory(above, make=make) as descriptor:
            yield descriptor, last

    @contextmanager
    def _directory(self, parts: Iterable[str], *, make: bool = False) -> Iterator[int]:
        descriptor = _enter(None, str(self.path))
        try:
            for part in parts:
                if make:
                    with suppress(FileExistsError):
                        os.mkdir(part, dir_fd=descriptor)
                descriptor, outer = _enter(descriptor, part), descriptor
                os.close(outer)
            yield descriptor
        finally:
            os.close(descriptor)


@contextmanager
def scratch_directory(prefix: str, within: Path | None = None) -> Iterator[Path]:
    """For an agent to write. `TemporaryDirectory` would follow its links while cleaning up."""
    path = Path(tempfile.mkdtemp(prefix=prefix, dir=within)).resolve()
    try:
        yield path
    finally:
        remove_tree(path)


def remove_tree(path: Path) -> None:
    """As much of it as can be. The directory above it is not one that an agent can replace."""
    _remove(None, str(path))


def is_same(theirs: Path, ours: Path) -> bool:
    """Whether a path that an agent may have written leads to `ours`. Nothing there is opened."""
    with suppress(OSError, ValueError):
        return theirs.samefile(ours)
    return False


@contextmanager
def _if_it_is_there() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _NOT_THERE:
            raise


def _remove(parent: int | None, name: str) -> None:
    with suppress(OSError):
        os.unlink(name, dir_fd=parent)
        return
    with suppress(OSError, RecursionError):
        try:
            descriptor = _enter(parent, name)
        except PermissionError:
            with suppress(NotImplementedError, ValueError):  # if it has just become a link
                os.chmod(name, 0o700, dir_fd=parent, follow_symlinks=False)
            descriptor = _enter(parent, name)
        try:
            # Some installers, such as Go's, leave directories that even their owner may not write.
            with suppress(OSError):
                os.fchmod(descriptor, 0o700)
            for entry in os.listdir(descriptor):
                _remove(descriptor, entry)
        finally:
            os.close(descriptor)
        os.rmdir(name, dir_fd=parent)


def _enter(parent: int | None, name: str) -> int:
    try:
        return os.open(name, _DIRECTORY, dir_fd=parent)
    except OSError as error:
        if error.errno == errno.ELOOP:  # which is how macOS refuses a link
            raise NotADirectoryError(errno.ENOTDIR, "Not a directory", name) from None
        raise


def _parts(name: str) -> tuple[str, ...]:
    parts = PurePosixPath(name).parts
    if name.startswith("/") or ".." in parts or "\0" in name or len(name) > _LONGEST_NAME:
        raise NotADirectoryError(errno.ENOTDIR, "Not within the directory", name)
    return parts


def _kind(entry: os.DirEntry[str]) -> int | None:
    if entry.is_dir(follow_symlinks=False):
        return stat.S_IFDIR
    return stat.S_IFREG if entry.is_file(follow_symlinks=False) else None
