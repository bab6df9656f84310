"""The files that make up a host's toolchain: the system's, and whatever its PATH leads to."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_SYSTEM = "/usr /bin /sbin /lib /lib32 /lib64 /etc /etc/resolv.conf /opt /nix/store /sys"
SYSTEM = frozenset(map(Path, _SYSTEM.split()))
_PLACES = re.compile(
    r"(JAVA|M2|MAVEN|GRADLE|ANDROID|GEM|PNPM|VOLTA)_HOME|(GO|DOTNET_|ANDROID_SDK_)ROOT|CONDA_PREFIX"
    r"|((LD_)?LIBRARY_|PKG_CONFIG_|GEM_|C)PATH|SSL_CERT_DIR|GIT_SSL_CAPATH|TZDIR|LOCALE_ARCHIVE"
)


def toolchain(search_path: str, user_home: Path) -> set[Path]:
    found = set(SYSTEM)
    for directory in map(Path, filter(os.path.isabs, search_path.split(os.pathsep))):
        if SYSTEM.isdisjoint((directory, *directory.parents)):
            found.update(_installation(directory, user_home))
            with suppress(OSError), os.scandir(directory) as entries:
                for link in filter(os.DirEntry.is_symlink, entries):
                    found.update(_of_program(Path(link.path), user_home))
    return found


def named_in(environ: Mapping[str, str], user_home: Path) -> list[Path]:
    """The installations that variables such as JAVA_HOME point at."""
    values = (value for name, value in environ.items() if _PLACES.fullmatch(name))
    paths = (Path(it) for value in values for it in value.split(os.pathsep) if os.path.isabs(it))
    return [path for path in paths if not user_home.is_relative_to(path)]


def named_by(argv: Sequence[str], search_path: str, user_home: Path) -> set[Path]:
    """A trusted command's program, and any file that it names by an absolute path."""
    program = shutil.which(argv[0], path=search_path) or ""
    words = (program, *(word.rpartition("=")[2] for word in argv[1:]))
    files = [Path(word) for word in words if os.path.isabs(word) and os.path.isfile(word)]
    return {*files, *(path for file in files for path in _of_program(file, user_home))}


def _of_program(program: Path, user_home: Path) -> Iterator[Path]:
    real = Path(os.path.realpath(program))
    for scripts in {program.parent, real.parent}:
        if os.path.isfile(scripts.parent / "pyvenv.cfg"):  # with the Python that it was made from
            yield from _installation(scripts, user_home)
            yield from _installation((scripts / "python").resolve().parent, user_home)
    if "node_modules" in real.parts:
        yield Path(*real.parts[: real.parts.index("node_modules") + 1])
    elif real.parent.name == "bin":
        yield from _installation(real.parent, user_home)
    # Every link on the way, since the sandbox must be able to follow it too.
    while os.path.isfile(program) and program.is_symlink():
        program = Path(os.path.normpath(program.parent.resolve() / program.readlink()))
        yield program


def _installation(directory: Path, user_home: Path) -> Iterator[Path]:
    """A directory of programs, with its parent if that is where their libraries are."""
    prefix = directory.parent
    libraries = [prefix / name for name in ("lib", "libexec") if os.path.isdir(prefix / name)]
    # ~/.local also holds keyrings and logins.
    if libraries and not user_home.is_relative_to(prefix) and prefix.name != ".local":
        yield prefix
    elif not user_home.is_relative_to(directory):
        yield from (directory, *libraries)
