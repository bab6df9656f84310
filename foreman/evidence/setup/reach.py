"""What the Gates' commands lead to: a manifest's scripts, make's targets, and script files."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import pairwise

from foreman.evidence.conventions import Role, language, role
from foreman.evidence.setup import makefiles, manifests
from foreman.model.recipe.recipe import Gate

Read = Callable[[Iterable[str]], Mapping[str, str]]

_HOPS = 5
_MOST_COMMANDS = 500
_COMMAND = re.compile(r"(\$\(|`)?([^;&|\n()`]++)(\|(?!\|))?")
_WRAPPERS = {
    *("if", "then", "else", "do", "!", "{", "exec", "env", "time", "timeout", "command", "npx"),
    *("uv", "poetry", "pipenv", "run", "bundle", "cross-env", "xvfb-run", "nyc", "c8", "coverage"),
}
_INTERPRETER = re.compile(r"(?:ba|z|da)?sh|source|\.|python[\d.]*|node|tsx|ts-node|ruby|perl|php")
CHECKS = re.compile(
    r"(?i:(?<![a-z])(?:(?:run)?(?:test|check|spec)s?"
    r"|verify|lint|ci|gates?|validate|smoke|e2e)(?![a-z]))"
)
_PRODUCT = re.compile(
    r"^(?:src|lib|app|cmd|bin)/|(?:^|/)(?:app|main|index|cli|server|manage|setup)\."
)
_STATIC = re.compile(
    r"(?i:.*(?:lint|typecheck|type-check|format|fmt).*)|ruff|mypy|pyright|flake8|black|isort|tsc|xo"
    r"|prettier|biome|standard|vet|staticcheck|clippy|rubocop|phpstan|shellcheck|py_compile"
    r"|compileall|pre-commit|types|build|style"
)
RUNNERS = re.compile(
    r"\b(?:pytest|unittest|tox|nox|mocha|jest|vitest|ava|tape?|jasmine|karma|rspec|phpunit|bats"
    r"|ctest|nextest|gotestsum)\b|--test\b"
    r"|\b(?:go|cargo|dotnet|mvnw?|gradlew?|rake|deno|bun|mix|swift|playwright) test\b"
)


@dataclass
class Reach:
    """All that one Gate's command leads to."""

    gate: Gate
    commands: list[str] = field(default_factory=list)
    scripts: set[str] = field(default_factory=set)
    # Each a manifest or a makefile, and the name of a script or a target in it.
    entries: set[tuple[str, str]] = field(default_factory=set)
    # Every argument, as a path from the root.
    arguments: set[str] = field(default_factory=set)
    # Every word of every command, to tell which tools' settings matter.
    tools: set[str] = field(default_factory=set)

    @property
    def runs_tests(self) -> bool:
        """A Gate that is not known to be a linter or a build is taken to."""
        if any(map(RUNNERS.search, self.commands)) or "test" in self.gate.name.lower():
            return True
        words = [word for it in self.commands for word in it.split()[:3] if len(word) < 80]
        return not any(map(_STATIC.fullmatch, (self.gate.name, *words))) or any(
            role(it) == Role.TEST for it in self.scripts
        )

    def names(self, path: str) -> bool:
        """Whether an argument is the file, a directory that it is in, or a pattern for it."""
        return any(
            path == it
            or path.startswith(f"{it}/")
            or (0 < it.count("*") < 5 and fnmatchcase(path, it.replace("**/", "")))
            for it in self.arguments
        )


def follow(gates: Sequence[Gate], own: Sequence[Gate], read: Read) -> list[Reach]:
    files: dict[str, str | None] = {}

    def cached(paths: Iterable[str]) -> dict[str, str]:
        asked = [it for it in paths if not it.startswith(("/", ".."))]
        found = read(it for it in asked if it not in files)
        files.update({it: found.get(it) for it in asked if it not in files})
        return {it: text for it in asked if (text := files[it]) is not None}

    found = [Reach(gate) for gate in (*gates, *own)]
    for number, reach in enumerate(found):
        pending = [(posixpath.normpath(reach.gate.directory), reach.gate.command)]
        for hop in range(_HOPS):
            # A Task's own check often just runs the program that the Task is to write.
            names_checks = hop == 0 and number < len(gates)
            pending = [step for it in pending for step in _steps(reach, *it, cached, names_checks)]
    return found


def _steps(
    reach: Reach, directory: str, script: str, read: Read, names_checks: bool
) -> Iterator[tuple[str, str]]:
    """The scripts that this one runs, each with its directory.

    With `names_checks`, a file that it runs is taken for a check, whatever the file is called.
    """
    script = re.sub(r"""\$\(dirname "?\$0"?\)|(?m:^[ \t]*+#.*)""", "", script.replace("\\\n", " "))
    for captured, command, piped in _COMMAND.findall(script):
        words = [it.strip("\"'").lstrip("@") for it in command[:2000].split()]
        if len(reach.commands) >= _MOST_COMMANDS:
            return
        reach.tools.update(map(posixpath.basename, words))
        while words and (words[0] in _WRAPPERS or re.match(r"\w++=|-|\d", words[0])):
            words.pop(0)
        if not words:
            continue
        reach.commands.append(" ".join(words))
        reach.arguments.update(_path(directory, it.partition("::")[0]) for it in words[1:])
        program = posixpath.basename(words[0])
        if program == "cd" and words[1:]:
            directory = _path(directory, words[1]) if "$" not in words[1] else directory
        elif program in ("npm", "yarn", "pnpm", "bun", "composer", "run-s", "run-p", "npm-run-all"):
            yield from _manifest_scripts(reach, directory, words, read)
        elif program in ("make", "gmake", "just"):
            yield from _targets(reach, directory, words, read)
        elif path := _executed(directory, words):
            is_plain = names_checks and not (
                captured or piped or _PRODUCT.search(path) or "-m" in words
            )
            if path not in reach.scripts and (is_plain or _is_a_check(path)):
                reach.scripts.add(path)
                if language(path) in (None, "shell"):
                    yield directory, read([path]).get(path, "")


def _is_a_check(path: str) -> bool:
    return bool(CHECKS.search(path)) and not path.startswith(("src/", "lib/"))


def _executed(directory: str, words: list[str]) -> str | None:
    if not _INTERPRETER.fullmatch(posixpath.basename(words[0])):
        wrapper = words[0].endswith(("gradlew", "mvnw"))
        return _path(directory, words[0]) if "/" in words[0] and not wrapper else None
    if {"-c", "-e", "--check"} & set(words[1:2]) and "sh" not in words[0]:
        return None
    if words[1:2] in (["-n"], ["-l"]):  # only its syntax is checked
        return None
    if words[1:2] == ["-m"]:
        module = "".join(words[2:3])
        is_ours = module not in ("pytest", "unittest")
        return _path(directory, f"{module.replace('.', '/')}.py") if is_ours else None
    name = next((it for it in words[1:] if not it.startswith("-")), None)
    return _path(directory, name) if name and "--test" not in words else None


def _manifest_scripts(
    reach: Reach, directory: str, words: list[str], read: Read
) -> Iterator[tuple[str, str]]:
    directory = _path(directory, _option(words, "--prefix", "--cwd", "-C", "--dir", "-w") or ".")
    path = _path(directory, "composer.json" if words[0] == "composer" else "package.json")
    scripts = manifests.scripts(read([path]).get(path, ""))
    asked = ["test" if it == "t" else it for it in words[1:] if it not in ("run", "run-script")]
    names = [
        it for it in scripts for word in asked if word.count("*") == 1 and fnmatchcase(it, word)
    ]
    everywhere = {"--workspaces", "-ws", "-r", "--recursive", "workspaces", "--filter"} & set(words)
    for name in (f"{hook}{it}" for it in (*asked, *names) for hook in ("pre", "", "post")):
        if everywhere:
            reach.entries.add(("*", name))
        if (path, name) not in reach.entries:
            reach.entries.add((path, name))
            yield directory, scripts.get(name, "")


def _targets(
    reach: Reach, directory: str, words: list[str], read: Read
) -> Iterator[tuple[str, str]]:
    directory = _path(directory, _option(words, "-C") or ".")
    named = _option(words, "-f")
    usual = ("justfile", "Justfile", ".justfile") if words[0] == "just" else makefiles.NAMES
    paths = [_path(directory, it) for it in ((named,) if named else usual)]
    path, text = next(iter(read(paths).items()), (paths[0], ""))
    rules = makefiles.blocks(text)
    goals = [it for it in words[1:] if it in rules] or makefiles.default_goals(rules)
    reach.entries.update((it, "") for it in paths if text)
    for name in makefiles.reached(rules, goals, CHECKS):
        if (path, name) not in reach.entries:
            reach.entries.add((path, name))
            yield directory, makefiles.recipe(rules, name)


def _option(words: list[str], *names: str) -> str | None:
    return next((value for it, value in pairwise(words) if it in names), None)


def _path(directory: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(directory, name))
