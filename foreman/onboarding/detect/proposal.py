"""The recipe to propose: CI's own checks, or else a Makefile's, or else each stack's usual ones."""

import re
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from foreman.onboarding.detect import programs
from foreman.onboarding.detect.checks import Check, checks_in, reached_by
from foreman.onboarding.detect.ci import gitlab, workflows
from foreman.onboarding.detect.ci.job import Job
from foreman.onboarding.detect.folder import Folder
from foreman.onboarding.detect.programs import GATES, LINT, TEST, TYPECHECK
from foreman.onboarding.detect.scripts import makefile, script_of
from foreman.onboarding.detect.shell import Command, commands_in
from foreman.onboarding.detect.stacks import compiled, node, python, ruby
from foreman.onboarding.detect.stacks.project import Project
from foreman.text import clip, one_line

_STACKS: dict[str, Callable[[Folder, Sequence[Check]], Project | None]] = {
    "ruby": ruby.ruby,
    "node": node.node,
    "python": python.python,
    "go": compiled.go,
    "rust": compiled.rust,
    "maven": compiled.maven,
    "gradle": compiled.gradle,
}
_MAKE_TARGETS = {
    TEST: ("test", "tests", "check"),
    LINT: ("lint",),
    TYPECHECK: ("typecheck", "type-check", "mypy"),
}
# A project's folder and stack.
Place = tuple[str, str | None]


@dataclass(frozen=True)
class Proposal:
    commands: dict[str, str]  # by `install`, `start` and the Gates' names
    env: dict[str, str]
    notes: list[str]  # where it came from, and what it lacks


def propose(top: Folder) -> Proposal:
    checks, withheld, notes = _from_ci(top)
    places = _places(top, checks)
    checks += _usual(top, places, checks, withheld)
    projects = {}
    for path, stack in places:
        own = [it for it in checks if _place(it, top) == (path, stack)]
        if stack and (project := _STACKS[stack](top.at(path), own)):
            projects[path, stack] = project
    # A Gemfile or a pyproject.toml is often there only for the docs, or for a tool's settings.
    checked = {_place(it, top) for it in checks}
    for place in [it for it in projects if it[1] in ("ruby", "python") and it not in checked]:
        if checks and not projects[place].start:
            del projects[place]
    installs = (
        _in(project.installed_from or path, project.install)
        for (path, _), project in projects.items()
        if project.install
    )
    starts = (_in(path, it.start) for (path, _), it in projects.items() if it.start)
    commands = {
        "install": " && ".join(dict.fromkeys((*installs, *_make_install(top, projects, checks)))),
        **{gate: _gate([it for it in checks if it.gate == gate], projects, top) for gate in GATES},
        "start": _make_start(top) or next(starts, ""),
    }
    notes += (f"{path} was not read: {why.rstrip('.')}" for path, why in top.unreadable.items())
    return Proposal(
        {name: command for name, command in commands.items() if command},
        {name: value for it in projects.values() for name, value in it.env.items()},
        [clip(one_line(it), 300) for it in dict.fromkeys(notes)],
    )


def _from_ci(top: Folder) -> tuple[list[Check], set[tuple[str, str]], list[str]]:
    """The checks, the programs that CI gives a secret, and what to tell the user."""
    checks, sources, notes = list[Check](), list[str](), list[str]()
    withheld: dict[tuple[str, str], str] = {}
    for job in sorted((*workflows.jobs(top), *gitlab.jobs(top)), key=_rank):
        found = [it for it in checks_in(job.commands, top) if _place(it, top)]
        secret = checks_in(job.with_secrets, top)
        secret += (it for it in found if job.shares_secrets and it.gate == TEST)
        for check in secret:
            said = f"`{check.command.line}` is left out, as {job.file} gives it a secret"
            withheld |= dict.fromkeys(_runs(check), said)
        # Later jobs that run the same program are variations: another version, or other features.
        taken = {run for it in checks for run in _runs(it)}
        if fresh := [it for it in found if it not in secret and not _runs(it) <= taken]:
            checks += fresh
            sources.append(job.file)
        if job.services and any(it.gate == TEST for it in fresh):
            notes.append(f"CI's tests have {', '.join(job.services)}: start that in `setup`")
    origin = [f"from {', '.join(dict.fromkeys(sources))}"] if sources else []
    return checks, set(withheld), [*origin, *notes, *withheld.values()]


def _rank(job: Job) -> tuple[bool, ...]:
    """The plainest names first."""
    plain = r"(?:run[-_]|unit[-_]?)?(?:tests?|ci|main|build|checks?|lint)"
    file = job.file.rpartition("/")[2].partition(".")[0]
    return tuple(not re.fullmatch(plain, it, re.IGNORECASE) for it in (file or "ci", job.name))


def _runs(check: Check) -> set[tuple[str, str]]:
    return {(check.command.directory, f"{check.gate} {it}") for it in check.programs}


def _stacks_in(folder: Folder) -> list[str]:
    return [stack for stack, find in _STACKS.items() if find(folder, ())]


def _place(check: Check, top: Folder) -> Place | None:
    """The project whose programs it runs, which may be in a folder above. None if there is none."""
    folder = top.at(check.command.directory)
    if not folder.names:
        return None
    while True:
        here = _stacks_in(folder)
        if check.stack in here:
            return folder.path, check.stack
        if check.stack is None and here:
            return folder.path, "python" if "python" in here else here[0]
        if folder.path == ".":
            return (".", None) if check.is_a_script else None
        folder = folder.at("..")


def _places(top: Folder, checks: Sequence[Check]) -> list[Place]:
    places: list[Place] = [(".", stack) for stack in _stacks_in(top)]
    places += (place for it in checks if (place := _place(it, top)))
    if not any(stack for _, stack in places):
        places += ((it.path, stack) for it in top.children() for stack in _stacks_in(it))
    return list(dict.fromkeys(places))


def _usual(
    top: Folder, places: Sequence[Place], from_ci: Sequence[Check], withheld: set[tuple[str, str]]
) -> Iterator[Check]:
    """Where CI's tests were found, a check that it does not run may never have passed."""

    def first(gate: str, path: str, lines: Iterable[str]) -> list[Check]:
        for line in lines:
            found = checks_in(commands_in(line, Command((), directory=path)), top)
            if found := [it for it in found if it.gate == gate and _place(it, top)]:
                return [it for it in found if _runs(it).isdisjoint(withheld)]
        return []

    covered = {(it.gate, _place(it, top)) for it in from_ci}
    tested = any(gate == TEST for gate, _ in covered)
    for gate in (TEST,) if tested else GATES:
        targets = (f"make {it}" for it in _MAKE_TARGETS[gate])
        if all(it != gate for it, _ in covered) and (made := first(gate, ".", targets)):
            yield from made
            continue
        # A script may run the checks of several stacks, or of ones that it does not show.
        scripts = [it for it in from_ci if it.gate == gate and it.is_a_script]
        for path, stack in places:
            is_open = (gate, (path, stack)) not in covered and not (tested and path != ".")
            if stack and is_open and not any(it.stack is None for it in scripts):
                project = _STACKS[stack](top.at(path), ())
                usual = first(gate, path, project.usual.get(gate, ()) if project else ())
                yield from (
                    it for it in usual if not any(it.programs <= s.programs for s in scripts)
                )


def _gate(checks: Sequence[Check], projects: dict[Place, Project], top: Folder) -> str:
    parts = []
    for (place, path), group in groupby(checks, lambda it: (_place(it, top), it.command.directory)):
        project = (projects.get(place) if place else None) or Project(None, {})
        lines = [line for check in group for line in _lines(check, project)]
        script = _in(path, " && ".join(dict.fromkeys(lines)))
        if place and project.activate:
            home = "" if place[0] == "." else f"{shlex.quote(place[0])}/"
            script = f"{project.activate.replace(' ', f' {home}', 1)} && {script}"
        parts.append(script)
    return " && ".join(dict.fromkeys(parts))


def _lines(check: Check, project: Project) -> Iterator[str]:
    for build in check.builds:
        is_a_script = build.words[0] not in ("rails", "rake")
        if (check.stack == "ruby") != is_a_script:
            yield project.line(replace(check, command=build, is_a_script=is_a_script))
    yield project.line(check)


def _in(path: str, script: str) -> str:
    return script if path == "." else f"(cd {shlex.quote(path)} && {script})"


def _make_install(top: Folder, projects: Collection[Place], checks: Sequence[Check]) -> list[str]:
    """Not `make install`, which by tradition copies the product into the system."""
    if any(stack == "python" for _, stack in projects):
        return []  # its pip would run outside the environment
    in_ci = {it.line for check in checks for it in check.earlier}
    for target in ("deps", "setup", "bootstrap"):
        command = Command(("make", target))
        is_wanted = (command.line in in_ci or not projects) and script_of(command, top)
        if is_wanted and not any(map(programs.is_harmful, reached_by(command, top))):
            return [command.line]
    return []


def _make_start(top: Folder) -> str:
    """`make dev` is as often an install, and a server is of use only if it takes our port."""
    for target in ("dev", "serve", "start"):
        if re.search(rf"^{target} *:.*(?:\n\t.*)*\bPORT\b", makefile(top), re.MULTILINE):
            return f"make {target} PORT={{port}}"
    return ""
