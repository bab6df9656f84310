"""The rules and variables of a Makefile or a justfile."""

import re
from collections.abc import Collection, Iterator, Mapping

NAMES = ("GNUmakefile", "makefile", "Makefile")
# These change how every recipe runs.
GLOBAL = (".IGNORE", ".ONESHELL", "$SHELL", "$.SHELLFLAGS", "$MAKEFLAGS", "$shell")

_DEFAULT = "$.DEFAULT_GOAL"
_VARIABLE = re.compile(r"(?:export |override |set )?([\w.-]++)\s*+[:?+!]{0,2}=")
_RULE = re.compile(r"@?([\w./%-]++)[^:\n]*+:")
_USE = re.compile(r"(?:\$[({]|\{\{ ?)([\w.-]++) ?[)}]\}?")
_BUILDS = re.compile(r"(?i:src|source|obj|lib|header|version|cflags|ldflags)")


def _named_lines(text: str) -> Iterator[tuple[str, str]]:
    """Each line, with the target or the "$variable" that it is part of."""
    name, continued = "", False
    for line in text.split("\n"):
        if not continued and line.strip() and not line.startswith((" ", "\t", "#")):
            variable, rule = _VARIABLE.match(line), _RULE.match(line)
            if not line.startswith(("ifeq", "ifneq", "ifdef", "ifndef", "else", "endif")):
                name = f"${variable[1]}" if variable else rule[1] if rule else ""
        continued = line.rstrip().endswith("\\")
        yield (name if line.strip() and not line.startswith("#") else ""), line


def blocks(text: str) -> dict[str, str]:
    """The text of each rule by its target, and of each variable by "$" and its name."""
    found: dict[str, list[str]] = {}
    for name, line in _named_lines(text):
        if name:
            found.setdefault(name, []).append(line.rstrip())
    if first := next((name for name in found if not name.startswith(("$", "."))), None):
        found.setdefault(_DEFAULT, [f".DEFAULT_GOAL := {first}"])
    return {name: "\n".join(lines) for name, lines in found.items()}


def default_goals(rules: Mapping[str, str]) -> list[str]:
    """The target that runs when none is named, and the variable that chooses it."""
    target = rules.get(_DEFAULT, "").partition("=")[2].strip()
    return [_DEFAULT, target] if target in rules else []


def reached(rules: Mapping[str, str], goals: list[str], checks: re.Pattern[str]) -> list[str]:
    """What only builds the code is left out, as new code may well need it changed."""
    found, pending = dict.fromkeys(goals), list(goals)
    while pending and len(found) < 200:
        block = rules[pending.pop()]
        needed = block.partition("\n")[0].partition(":")[2].split()
        names = [it for it in needed if checks.search(it) or checks.search(rules.get(it, ""))]
        names += [f"${it}" for it in _USE.findall(block) if not _BUILDS.search(it)]
        fresh = [it for it in dict.fromkeys(names) if it in rules and it not in found]
        found |= dict.fromkeys(fresh)
        pending += fresh
    return list(found)


def recipe(rules: Mapping[str, str], target: str) -> str:
    def value(use: re.Match[str]) -> str:
        return "make" if use[1] == "MAKE" else rules.get(f"${use[1]}", "").partition("=")[2][:200]

    header, _, lines = rules[target][:20_000].partition("\n")
    return "" if target[0] == "$" else _USE.sub(value, f"{header.partition(';')[2]}\n{lines}")


def restored(old: str, new: str, names: Collection[str]) -> str:
    """`new`, with the old version of those rules and variables."""
    before, lines = {it: text for it, text in blocks(old).items() if it in names}, []
    for name, line in _named_lines(new):
        if name not in names:
            lines.append(line)
        elif name in before:
            lines.append(before.pop(name))
    return "\n".join([*lines, *before.values(), ""])
