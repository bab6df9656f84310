"""A folder of the repository, and what its files say."""

import configparser
import json
import posixpath
import tomllib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any

from foreman.errors import BadInput
from foreman.model.document import Node, parse_yaml

Table = dict[str, Any]

_NOT_THE_PROJECT = ("node_modules", "vendor", "venv", "docs", "doc", "examples", "third_party")


@dataclass(frozen=True)
class Folder:
    """Both functions take a path from the top, and give nothing for one that is absent."""

    list_names: Callable[[str], Collection[str]]
    read_text: Callable[[str], str]
    path: str = "."
    # Why each file that could not be read was passed over. All the folders share it.
    unreadable: dict[str, str] = field(default_factory=dict)

    @property
    def names(self) -> Collection[str]:
        return self.list_names(self.path)

    @property
    def top(self) -> "Folder":
        return replace(self, path=".")

    def has(self, *paths: str) -> bool:
        """Whether any of them is there."""
        places = (posixpath.split(self.at(path).path) for path in paths)
        return any(name in self.list_names(parent or ".") for parent, name in places)

    def at(self, path: str) -> "Folder":
        return replace(self, path=posixpath.normpath(posixpath.join(self.path, path)))

    def children(self) -> list["Folder"]:
        names = (it for it in sorted(self.names) if it[0] != "." and it not in _NOT_THE_PROJECT)
        return [folder for name in names if (folder := self.at(name)).names]

    def nearest(self, *names: str) -> "Folder | None":
        """This one or one above it, as a member of a workspace finds its lockfile."""
        if self.has(*names):
            return self
        return self.at("..").nearest(*names) if self.path[0] not in "./" else None

    def read(self, name: str) -> str:
        return self._parsed(name, str) or ""

    def document(self, name: str) -> Table:
        """JSON, TOML, INI or YAML, by its name."""
        return table(self._parsed(name, _PARSERS.get(name.rpartition(".")[2], _yaml)))

    def _parsed(self, name: str, parse: Callable[[str], Any]) -> Any:
        path = self.at(name).path
        try:
            return parse(text) if (text := self.read_text(path)).strip() else None
        except (BadInput, OSError, ValueError, RecursionError, configparser.Error) as error:
            self.unreadable[path] = str(getattr(error, "strerror", None) or error)
            return None


def table(value: object, *path: str) -> Table:
    """The table at that path, or an empty one if anything else is there."""
    for name in path:
        value = table(value).get(name)
    return value if isinstance(value, dict) else {}


def listed(value: object) -> list[Any]:
    """Where one item may stand for a list of them."""
    return value if isinstance(value, list) else [value] if value else []


def plain(node: Node) -> Any:
    if isinstance(node.value, dict):
        return {name: plain(child) for name, child in node.value.items()}
    return list(map(plain, node.value)) if isinstance(node.value, list) else node.value


def _yaml(text: str) -> Any:
    return plain(parse_yaml(text))


def _ini(text: str) -> Table:
    parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes=("#",))
    parser.read_string(text, "the file")
    return {name: dict(parser[name]) for name in parser.sections()}


_PARSERS: dict[str, Callable[[str], Any]] = {
    "json": json.loads,
    "toml": tomllib.loads,
    "ini": _ini,
    "cfg": _ini,
    "flake8": _ini,
}
