"""Which of a series of commands check the code, and can stand as Gates.

A command is followed through the scripts that it runs. A script is taken whole if all of it may be
in a Gate. If not, the checks inside it are taken one by one.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

from foreman.onboarding.detect import pre_commit, programs, tox
from foreman.onboarding.detect.folder import Folder
from foreman.onboarding.detect.programs import GATES, LINT, TEST, TYPECHECK
from foreman.onboarding.detect.scripts import NODE_MANAGERS, script_of
from foreman.onboarding.detect.shell import Command, commands_in

_DEEPEST, _MOST_COMMANDS = 10, 2000
_NAMED = {
    TYPECHECK: r"(?:test[:_-]|check[:_-]|lint[:_-])?(?:type[:_-]?check|types|typing|mypy)",
    LINT: r"lint(?:[:_-].*)?|check[:_-].*|(?:format|fmt)[:_-]check",
    TEST: r"(?:run[_-]?)?(?:tests?|unit)(?:[:_-](?:unit|ci|all|run|cov\w*))?",
}
# These need more than a checkout, such as a browser or a deployed app.
_OUT_OF_REACH = re.compile(r"e2e|browser|smoke|bench|fuzz|docs?\b")
# What such a script would fix is not something that the repository is held to.
_FOR_ANOTHER_END = re.compile(r"build|format|fmt|(?:.*[:_-])?(?:fix|release|publish|deploy).*")
_BUILDS = re.compile(
    r"(?:npm|pnpm|yarn|bun)(?: run)? (?:build|compile|codegen|generate)(?: --if-present)?$"
    r"|(?:rails|rake)(?: db:[\w:]+)+$"
)


@dataclass(frozen=True)
class Check:
    gate: str
    command: Command
    stack: str | None  # None for a script that runs no known program
    programs: frozenset[str]
    is_a_script: bool = False
    # What ran before it: all that may have installed something, and the builds that it may need.
    earlier: tuple[Command, ...] = ()
    builds: tuple[Command, ...] = ()

    @property
    def runs(self) -> set[tuple[str, str]]:
        """Each of its programs, and where."""
        return {(self.command.directory, f"{self.gate} {it}") for it in self.programs}


@dataclass(frozen=True)
class _Call:
    command: Command
    inner: Sequence["_Call"] | None = None
    name: str = ""
    is_a_packages: bool = False
    # It makes an environment of its own, which the recipe's install stands in for.
    isolates: bool = False

    def leaves(self) -> Iterator[Command]:
        """Each has the faults of the calls that led to it."""
        if self.inner is None:
            yield self.command
        for call in self.inner or ():
            for it in call.leaves():
                lost = it.excused or self.command.excused, it.masked or self.command.masked
                yield replace(it, excused=lost[0], masked=lost[1])

    def any_isolates(self) -> bool:
        return self.isolates or any(it.any_isolates() for it in self.inner or ())


def checks_in(commands: Sequence[Command], top: Folder) -> list[Check]:
    return list(_among([_follow(it, top, count()) for it in commands], top))


def reached_by(command: Command, top: Folder) -> list[Command]:
    """The programs that it comes to in the end."""
    return list(_follow(command, top, count()).leaves())


def _follow(command: Command, top: Folder, spent: Iterator[int], depth: int = 0) -> _Call:
    def each(commands: Sequence[Command]) -> list[_Call]:
        return [_follow(it, top, spent, depth + 1) for it in commands]

    bare = programs.launched(command)
    if not bare.words or programs.checker(command):
        return _Call(command)
    if depth > _DEEPEST or next(spent) > _MOST_COMMANDS:
        return _Call(command, [], isolates=True)  # what is not read is not taken whole
    if bare.words[0] == "tox" or re.match(r"(?:pre.commit|prek) run", bare.line):
        folder = top.at(command.directory)
        scripts = (
            tox.environments(bare, folder) if bare.words[0] == "tox" else pre_commit.hooks(top)
        )
        parts = [_Call(bare, each(commands_in(it, command)), isolates=True) for it in scripts]
        return _Call(command, parts, isolates=True)
    if script := script_of(bare, top):
        return _Call(command, each(script.commands), script.name, script.is_a_packages)
    return _Call(command)


def _among(calls: Sequence[_Call], top: Folder) -> Iterator[Check]:
    earlier: tuple[Command, ...] = ()
    builds: tuple[Command, ...] = ()
    for at, call in enumerate(calls):
        command = call.command
        if command.excused or command.conditional:
            earlier += (
                (command,) if at and _asks_for_its_file(calls[at - 1].command, command) else ()
            )
            continue
        earlier += (command,) if call.any_isolates() else (command, *call.leaves())
        for check in _of(call, top):
            own = tuple(it for it in builds if it.directory == check.command.directory)
            needed = own if check.gate != LINT else ()
            yield replace(check, earlier=earlier + check.earlier, builds=needed + check.builds)
        if _BUILDS.match(programs.launched(command).line) and _is_sound(call, top):
            builds += (programs.launched(command),)


def _asks_for_its_file(condition: Command, command: Command) -> bool:
    """As in `if [ -f requirements.txt ]; then pip install -r requirements.txt; fi`."""
    asked = re.fullmatch(r"(?:\[+|test) -[ef] (\S+)(?: \]+)?", condition.line)
    return bool(asked and asked[1] in command.words)


def _of(call: _Call, top: Folder) -> Iterator[Check]:
    command = Command(call.command.words, call.command.env, call.command.directory)
    is_literal = not re.search(r"\$(?!\(go list )|`", command.text)
    if call.inner is None:
        known = programs.checker(command)
        if known and is_literal and (line := _gate_line(command, top)):
            was = programs.launched(command).line
            # `python -m` also puts the folder on the import path, and coverage may be reported.
            kept = re.search(
                rf"\b(?:python[\d.]*|coverage run) (?:.* )?-m {re.escape(was)}$", command.line
            )
            line = f"python -m {line}" if kept and known.gate == TEST else line
            line = f"npx {line}" if command.words[0] == "npx" else line  # it may have to fetch it
            yield Check(known.gate, command.saying(line), known.stack, frozenset([known.name]))
    elif _OUT_OF_REACH.search(call.name):
        return
    elif is_literal and _is_sound(call, top):
        yield from _whole(replace(call, command=command))
    elif not _FOR_ANOTHER_END.fullmatch(call.name):
        yield from _among(call.inner, top)


def _whole(call: _Call) -> Iterator[Check]:
    leaves = [it for it in call.leaves() if not (it.excused or it.masked or programs.is_idle(it))]
    known = [checker for it in leaves if (checker := programs.checker(it))]
    gates = {it.gate for it in known}
    named = next((gate for gate, it in _NAMED.items() if re.fullmatch(it, call.name)), None)
    if call.name == "check" and not known:
        named = TEST
    gate = TEST if TEST in gates else named or next((it for it in GATES if it in gates), None)
    if gate and leaves:
        stacks = [it.stack for it in sorted(known, key=lambda it: it.gate != gate)]
        stack = "node" if call.is_a_packages else next(iter(stacks), None)
        names = frozenset(it.name for it in known) or frozenset([call.name])
        command = programs.launched(call.command)
        runs_itself = not call.is_a_packages or command.words[0] in NODE_MANAGERS
        yield Check(gate, command, stack, names, is_a_script=runs_itself)


def _is_sound(call: _Call, top: Folder) -> bool:
    """Whether it can run as it is: it does no harm, and fails when any check in it does."""
    inside = replace(call, command=replace(call.command, masked=False))
    for leaf in inside.leaves():
        # The recipe's install makes `.venv`, and no other.
        if programs.is_harmful(leaf) or re.match(r"(?:\./)?venv/", leaf.line):
            return False
        if programs.checker(leaf):
            as_written = _gate_line(leaf, top) == programs.launched(leaf).line
            if leaf.masked or leaf.excused or not as_written:
                return False
    return not call.any_isolates()


def _gate_line(command: Command, top: Folder) -> str | None:
    known = programs.checker(command)
    return programs.as_a_gate(command, known, top.at(command.directory)) if known else None
