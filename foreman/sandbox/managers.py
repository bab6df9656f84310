"""Version managers, which look under HOME for what they have installed, and write beside it.

A sandbox's home gets links to what the user installed, in directories that it may add to.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_SHIM = '#!/bin/sh\nexec "{pyenv}" exec "${{0##*/}}" "$@"\n'


@dataclass(frozen=True)
class Manager:
    variable: str
    # Under the user's home by default, and always under the sandbox's.
    place: str
    # What is linked. With none, the directory itself is.
    linked: tuple[str, ...] = ()

    def root(self, environ: Mapping[str, str], home: Path) -> Path:
        usual = home / self.place
        for variable, default in _BASES.items():
            if self.place.startswith(default) and environ.get(variable):
                usual = Path(environ[variable], self.place.removeprefix(default))
        return Path(environ.get(self.variable) or usual)


_BASES = {"XDG_DATA_HOME": ".local/share/", "XDG_CACHE_HOME": ".cache/"}
_PYENV = Manager(
    "PYENV_ROOT", ".pyenv", ("bin", "libexec", "plugins", "pyenv.d", "version", "versions/*")
)
MANAGERS = (
    _PYENV,
    Manager("NVM_DIR", ".nvm"),
    Manager("MISE_DATA_DIR", ".local/share/mise", ("plugins/*", "installs/*/*", "installs/*/.*")),
    Manager("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", ("[!.]*/*",)),
    Manager("RUSTUP_HOME", ".rustup", ("settings.toml", "toolchains/*")),
    Manager("CARGO_HOME", ".cargo", ("env", "bin/*")),
    Manager("ASDF_DATA_DIR", ".asdf"),
    Manager("RBENV_ROOT", ".rbenv"),
    Manager("SDKMAN_DIR", ".sdkman"),
    Manager("PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright", ("[!._]*",)),
)


def installed(environ: Mapping[str, str], home: Path) -> Iterator[Path]:
    """What the links lead to."""
    for manager in MANAGERS:
        root = manager.root(environ, home)
        # Not the whole of it: ~/.cargo also holds a token.
        tops = {pattern.split("/")[0] for pattern in manager.linked} or {"*"}
        yield from (root if "*" in top else root / top for top in tops)


def link_into(sandbox_home: Path, environ: Mapping[str, str], home: Path) -> None:
    """Before any command has had it."""
    for manager in MANAGERS:
        if not os.path.isdir(root := manager.root(environ, home)):
            continue
        entries = [entry for pattern in manager.linked for entry in root.glob(pattern)]
        for entry in entries if manager.linked else [root]:
            link = sandbox_home / manager.place / entry.relative_to(root)
            link.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                link.symlink_to(entry)
    _make_shims(sandbox_home / _PYENV.place, _PYENV.root(environ, home))


def variables(
    sandbox_home: Path, cwd: Path, environ: Mapping[str, str], home: Path
) -> dict[str, str]:
    present = [it for it in MANAGERS if os.path.isdir(it.root(environ, home))]
    found = {it.variable: str(sandbox_home / it.place) for it in present}
    # mise would stop at the repository's own settings, and ask.
    found["MISE_TRUSTED_CONFIG_PATHS"] = str(cwd)
    # Or `npm install --global` would write beside node itself. nvm refuses any such setting.
    if "NVM_DIR" not in found:
        found["npm_config_prefix"] = str(sandbox_home / ".local")
    return found


def search_path(sandbox_home: Path, given: str, environ: Mapping[str, str], home: Path) -> str:
    theirs, ours = str(_PYENV.root(environ, home) / "shims"), f"{sandbox_home}/.pyenv/shims"
    path = [ours if it.rstrip("/") == theirs else it for it in given.split(os.pathsep)]
    # Where pip, npm, cargo and Go put the programs that a command installs.
    path += (f"{sandbox_home}/{it}/bin" for it in (".local", ".cargo", "go"))
    return os.pathsep.join(path)


def _make_shims(ours: Path, theirs: Path) -> None:
    """The user's own name the user's root, where the rehash after a `pip install` would fail."""
    if not (names := [shim.name for shim in theirs.glob("shims/[!.]*")]):
        return
    (ours / "shims").mkdir(parents=True)
    program = theirs / "libexec" / "pyenv"
    (shim := ours / "shim").write_text(_SHIM.format(pyenv=program if program.exists() else "pyenv"))
    shim.chmod(0o755)
    for name in names:
        os.link(shim, f"{ours}/shims/{name}")
