"""The parts of a manifest that decide how checks run, apart from its dependencies."""

import configparser
import io
import json
import posixpath
import re
import tomllib
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from foreman.evidence.setup import passages

# A path into a document, such as tool.pytest.
Key = tuple[str, ...]
# What a file that is not well formed can raise.
UNREADABLE = (ValueError, TypeError, RecursionError, configparser.Error, TOMLKitError)

_PLACEHOLDER = "no test specified"
_RUNNERS = ("jest", "mocha", "ava", "tap", "nyc", "c8", "vitest", "jasmine", "tasks")
_JS_TOOLS = {"eslint": "eslintConfig", **{it: it for it in ("xo", "standard", "prettier", "tsd")}}
_PYTHON_TOOLS = ("ruff", "mypy", "pyright", "pylint", "flake8", "black", "isort", "tox", "poe")
_TOML: tuple[Key, ...] = (
    *(("tool", it) for it in ("pytest", "coverage")),
    ("tool", "pdm", "scripts"),
    ("tool", "hatch", "envs", "default", "scripts"),
    ("project", "entry-points", "pytest11"),
    *(("lib", it) for it in ("test", "doctest", "harness")),
    ("package", "autotests"),
    ("workspace", "default-members"),
    ("test",),
)
_DEPENDENCY_KEY = re.compile(r"(?i:dependenc|^require|^deps$|_require|^overrides$|^resolutions$)")


@dataclass(frozen=True)
class Comparison:
    # The names of the parts that differ, and the new file with the old version of those.
    changed: list[str]
    restored: str
    dependencies_differ: bool


def scripts(text: str) -> dict[str, str]:
    with suppress(*UNREADABLE):
        found = _at(_from_json(text), ("scripts",))
        if isinstance(found, dict):
            return {
                name: " ; ".join(it) if isinstance(it, list) else str(it)
                for name, it in found.items()
            }
    return {}


def compare(
    path: str, old: str, new: str, tools: Collection[str], run: Collection[str]
) -> Comparison:
    """`run` names the scripts that a Gate runs."""
    suffix = posixpath.splitext(path)[1]
    if suffix == ".json":
        before, after = _from_json(old), _from_json(new)
        keys = _json_keys(scripts(old), tools, run)
    elif suffix == ".toml":
        before, after = _from_toml(old), _from_toml(new)
        keys = [*_TOML, *(("tool", it) for it in _PYTHON_TOOLS if it in tools)]
        keys += [("lints",)] if "clippy" in tools else []
    elif suffix in (".cfg", ".ini"):
        before, after = _from_ini(old), _from_ini(new)
        keys = _ini_keys(before, after, tools)
    else:
        text = passages.restored(old, new)
        differ = passages.dependencies(old) != passages.dependencies(new)
        return Comparison([] if text is None else ["test settings"], text or "", differ)
    changed = [key for key in keys if _settings(_at(before, key)) != _settings(_at(after, key))]
    differ = _dependencies(before) != _dependencies(after)
    restored = _restored(suffix, new, {it: _at(before, it) for it in changed}) if changed else new
    return Comparison([".".join(it) for it in changed], restored, differ)


def _restored(suffix: str, new: str, values: Mapping[Key, Any]) -> str:
    document: Any = {".json": _from_json, ".toml": tomlkit.parse}.get(suffix, _from_ini)(
        new.removeprefix("\ufeff")
    )
    for (*parents, name), value in values.items():
        table = document
        for parent in parents:
            if not isinstance(table.get(parent), dict):
                table[parent] = {}
            table = table[parent]
        if value is None:
            del table[name]
        else:
            table[name] = value
    if suffix == ".toml":
        return tomlkit.dumps(document)
    if suffix == ".json":
        indent = re.search(r"\n([ \t]++)", new)
        return json.dumps(document, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"
    parser, output = configparser.RawConfigParser(), io.StringIO()
    parser.read_dict(document)
    parser.write(output)
    return output.getvalue()


def _json_keys(had: Mapping[str, str], tools: Collection[str], run: Collection[str]) -> list[Key]:
    # A script that a Gate needs and the base lacks, or has npm's placeholder for, is new work.
    existing = {f"{hook}{it}" for it in had for hook in ("pre", "", "post")}
    names = [it for it in sorted(run) if it in existing and _PLACEHOLDER not in had.get(it, "")]
    sections = [*_RUNNERS, *(section for tool, section in _JS_TOOLS.items() if tool in tools)]
    return [*(("scripts", it) for it in names), *((it,) for it in sections)]


def _ini_keys(
    before: Mapping[str, Any], after: Mapping[str, Any], tools: Collection[str]
) -> list[Key]:
    used = {"pytest", "coverage", *tools, *(("testenv",) if "tox" in tools else ())}
    return [
        (section, name)
        for section in {**before, **after}
        if re.split(r"[:.-]", section.removeprefix("tool:"))[0] in used
        for name in {**before.get(section, {}), **after.get(section, {})}
        if not _DEPENDENCY_KEY.search(name)
    ]


def _from_json(text: str) -> Any:
    found = json.loads(text.removeprefix("\ufeff") or "{}")
    return found if isinstance(found, dict) else {}


def _from_toml(text: str) -> Any:
    return tomllib.loads(text.removeprefix("\ufeff"))


def _from_ini(text: str) -> Any:
    parser = configparser.RawConfigParser(strict=False)
    # The parser's own pattern is quadratic in a run of spaces.
    parser.read_string(re.sub(r"[ \t]{40,}", " " * 40, text.removeprefix("\ufeff")))
    return {name: dict(parser[name]) for name in parser.sections()}


def _at(document: Any, key: Key) -> Any:
    for name in key:
        document = document.get(name) if isinstance(document, dict) else None
    return document


def _settings(value: Any) -> Any:
    """Without the dependencies that tox keeps among them."""
    if not isinstance(value, dict):
        return value
    return {
        name: _settings(it)
        for name, it in value.items()
        if name not in ("deps", "dependency_groups")
    }


def _dependencies(document: Any) -> list[Any]:
    if not isinstance(document, dict):
        return []
    found = (
        [it] if _DEPENDENCY_KEY.search(name) else _dependencies(it)
        for name, it in sorted(document.items())
    )
    return [it for some in found for it in some]
