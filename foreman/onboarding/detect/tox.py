"""The environments of tox, each as the commands that would do the same without it."""

import re
import shlex
from collections.abc import Iterator
from typing import Any

from foreman.onboarding.detect.folder import Folder, Table, listed, table
from foreman.onboarding.detect.shell import Command, unquoted

_BASE = "py"
_CONDITION = re.compile(r"([\w{}.,!-]+):\s+(.*)")
_PLACES = {
    r"\{(?:toxinidir|tox_root)\}": ".",
    r"\{env_?python\}": "python",
    r"\{env_?bin_?dir\}/": "",
    r" --?[\w-]+[= ]\S*\{(?:env_?(?:tmp_?|log_?)?dir|toxworkdir|work_dir|env_?name)\}\S*": "",
    r"\{(?:posargs|env:\w+):([^{}]*)\}": r"\1",
    r"\{posargs\}|\[\]": "",
}
_MOST_NAMES = 200


def environments(command: Command, folder: Folder) -> Iterator[str]:
    """A script for each one that the command runs. Of those for Python's versions, only one."""
    default, settings = _settings(folder)
    chosen = re.search(r" -e ?(\S+)", command.line)
    names = _names(unquoted(chosen[1])) if chosen else default or [_BASE]
    names = [_BASE] if "$" in "".join(names) else names
    seen: list[Any] = []
    for name in names:
        own = settings.get("", {}) | settings.get(name, {})
        is_a_version = re.match(r"(?:py(?:py)?[\d.]*t?|[\d.]+)(?:-|$)", name)
        if not (is_a_version and own.get("commands") in seen):
            yield _script(own, name, settings)
        seen += [own.get("commands")] if is_a_version else []


def _settings(folder: Folder) -> tuple[list[str], dict[str, Table]]:
    """The environments that run by default, and the settings of each. "" has the shared ones."""
    toml = folder.document("tox.toml") or table(folder.document("pyproject.toml"), "tool", "tox")
    if ini := folder.document("tox.ini") or folder.document("setup.cfg"):
        core = ini.get("tox") or ini.get("tox:tox") or {}
        sections = {
            name: section
            for title, section in ini.items()
            if title.partition(":")[0] == "testenv"
            for name in _names(title.partition(":")[2]) or [""]
        }
        if sections:
            return _names(core.get("envlist") or core.get("env_list") or ""), sections
    named = {name: table(it) for name, it in table(toml, "env").items()}
    default = [it for it in listed(toml.get("env_list")) if isinstance(it, str)]
    return default, named | {"": table(toml, "env_run_base")}


def _names(written: str) -> list[str]:
    """`py{311,312}-a, lint` names three."""
    pending, names = re.findall(r"(?:\{[^{}]*\}|[^\s,{}])+", written), list[str]()
    while pending and len(names) < _MOST_NAMES:
        name = pending.pop(0)
        if group := re.search(r"\{([^{}]*)\}", name):
            pending[:0] = (name.replace(group[0], it.strip(), 1) for it in group[1].split(","))
        else:
            names.append(name)
    return names


def _script(own: Table, name: str, settings: dict[str, Table]) -> str:
    def lines(*keys: str) -> list[str]:
        value = next((own[key] for key in keys if key in own), None)
        return [it for line in _lines(value, settings) if (it := _for(name, line))]

    def words(key: str) -> list[str]:
        return re.findall(r"[\w.-]+", " ".join(lines(key)))

    wanted = [it if it[0] == "-" else shlex.quote(it) for it in lines("deps")]
    wanted += (f".[{it}]" for it in words("extras"))
    wanted += (f"--group {it}" for it in words("dependency_groups"))
    pairs = (re.fullmatch(r"(\w+) *= *([^{}]*)", it) for it in lines("setenv", "set_env"))
    return "\n".join(
        (
            " ".join(("pip install", *wanted)),
            *(f"export {it[1]}={shlex.quote(it[2])}" for it in pairs if it),
            *(f"cd {it}" for it in lines("changedir", "change_dir")),
            # A leading dash ignores the exit code. What is left in braces, only tox can fill in.
            *(re.sub(r"\{", "${", it) for it in lines("commands") if it[0] != "-"),
        )
    )


def _lines(value: Any, settings: dict[str, Table]) -> list[str]:
    if isinstance(value, dict):
        return [f"{name}={it}" for name, it in value.items() if isinstance(it, str)]
    if isinstance(value, list):
        return [_joined(it) if isinstance(it, list) else str(it) for it in value]
    text = re.sub(
        r"\{\[testenv:?([\w-]*)\](\w+)\}",
        lambda it: str(settings.get(it[1], {}).get(it[2], "")),
        str(value or ""),
    )
    return text.replace("\\\n", " ").splitlines()


def _joined(arguments: list[Any]) -> str:
    words = (listed(it.get("default")) if isinstance(it, dict) else [it] for it in arguments)
    return " ".join(it if "{" in it else shlex.quote(it) for each in words for it in map(str, each))


def _for(name: str, line: str) -> str:
    """The line as that environment reads it, which is empty if it is for others."""
    if conditional := _CONDITION.fullmatch(line := line.strip()):
        factors = name.split("-")
        applies = any(
            all((it.lstrip("!") in factors) != it.startswith("!") for it in choice.split("-"))
            for choice in _names(conditional[1])
        )
        line = conditional[2] if applies else ""
    for pattern, replacement in _PLACES.items():
        line = re.sub(pattern, replacement, line)
    return line.strip()
