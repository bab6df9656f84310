"""What a Python project's checks need installed, by its CI or else by its own files."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from foreman.onboarding.detect import programs
from foreman.onboarding.detect.checks import Check
from foreman.onboarding.detect.folder import Folder, table
from foreman.onboarding.detect.shell import Command, unquoted

_FOR_CHECKS = r"dev|develop|development|tests?|testing|lint|linting|typing|types|typecheck|mypy"
_FILE = re.compile(
    rf"requirements[-_./](?:{_FOR_CHECKS})\.txt|(?:{_FOR_CHECKS})[-_./]requirements\.txt", re.I
)
_PACKAGE = re.compile(r"([A-Za-z][\w.-]*)(?:\[[\w, -]+\])? *(?:[<>=!~;][^$/@]*)?")
# What runs the checks in CI, or reports on them.
_NOT_NEEDED = re.compile(r"pip|wheel|uv|poetry|pipenv|pdm|virtualenv|[tn]ox(-.*)?|pre-commit.*|code"
                         r"cov|coveralls|twine")  # fmt: skip
_TAKES_A_VALUE = re.compile(r"-[eif]|--(?:\w+-)*(?:url|binary|links|python|strategy|bar|host|dir)")
_SWITCHES = ("--all-extras", "--all-groups", "--all-packages")


@dataclass
class Requirements:
    files: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    extras: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    switches: list[str] = field(default_factory=list)
    packages: dict[str, str] = field(default_factory=dict)  # each specifier, by its name


def of_checks(folder: Folder, checks: Sequence[Check]) -> Requirements:
    found = Requirements()
    for command in dict.fromkeys(it for check in checks for it in check.earlier):
        if command.directory in (folder.path, "."):
            _add(found, command, folder)
    for name in sorted({it.split()[0] for check in checks for it in check.programs}):
        known = programs.checker(Command((name, "check")))
        if known and known.stack == "python" and name != "unittest":
            found.packages.setdefault(name, name)
    found.extras = [it for it in dict.fromkeys(found.extras) if it in extras(folder)]
    found.groups = [it for it in dict.fromkeys(found.groups) if it in groups(folder)]
    found.files = list(dict.fromkeys(found.files))
    return found


def _add(found: Requirements, command: Command, folder: Folder) -> None:
    words = [part for it in command.words for part in _option_and_value(unquoted(it))]
    if re.match(r"uv (?:sync|run)|poetry (?:install|sync)", command.line):
        found.switches += (it for it in words if it in _SWITCHES and it not in found.switches)
        for option, value in pairwise(words):
            if option in ("--extra", "--extras", "-E", "--group", "--with"):
                names = found.groups if option in ("--group", "--with") else found.extras
                names += re.findall(r"[\w.-]+", value)
    if not re.match(r"(?:uv )?pip3? install ", programs.launched(command).line):
        return
    for before, word in pairwise(words[words.index("install") :]):
        if before in ("-r", "--requirement", "-c", "--constraint"):
            path = folder.top.at(command.directory).at(word).path
            if folder.has(path := path.removeprefix(f"{folder.path}/")):
                (found.files if before.lstrip("-")[0] == "r" else found.constraints).append(path)
        elif before == "--group":
            found.groups.append(word)
        elif own := re.fullmatch(r"\.\[(.*)\]", word):
            found.extras += re.findall(r"[\w.-]+", own[1])
        elif not _TAKES_A_VALUE.fullmatch(before) and (package := _PACKAGE.fullmatch(word)):
            name = package[1].lower().replace("_", "-")
            if not _NOT_NEEDED.fullmatch(name) and not folder.has(word):
                found.packages.setdefault(name, word)


def _option_and_value(word: str) -> list[str]:
    """For `--group=a`, `-ra.txt` and `-Ur`."""
    joined = re.fullmatch(r"(--[\w-]+)=(.*)", word)
    if short := re.fullmatch(r"-[Uqv]*([rce])(.*)", word):
        return [f"-{short[1]}", *filter(None, [short[2]])]
    return list(joined.groups()) if joined else [word]


def files(folder: Folder) -> list[str]:
    """The requirement files for running the project, and those that are named for checking it."""
    inside = (
        f"{it}/{name}" for it in ("requirements", "tests", "test") for name in folder.at(it).names
    )
    named = sorted(it for it in (*folder.names, *inside) if _FILE.fullmatch(it))
    return [it for it in ("requirements.txt", "requirements/base.txt") if folder.has(it)] + named


def extras(folder: Folder) -> list[str]:
    project = folder.document("pyproject.toml")
    in_setup = folder.read("setup.py").partition("extras_require")[2]
    return [
        *table(project, "project", "optional-dependencies"),
        *table(project, "tool", "poetry", "extras"),
        *table(folder.document("setup.cfg"), "options.extras_require"),
        *re.findall(r"""(\w[\w-]*)["']?\]? *[:=] *[\[(\w]""", in_setup),
    ]


def groups(folder: Folder) -> list[str]:
    project = folder.document("pyproject.toml")
    return [*table(project, "dependency-groups"), *table(project, "tool", "poetry", "group")]


def for_checks(names: Iterable[str]) -> list[str]:
    return [it for it in names if re.fullmatch(_FOR_CHECKS, it)]
