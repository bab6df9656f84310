"""The recipe to propose: CI's own checks, or else a Makefile's, or else each stack's usual ones."""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from foreman.model.recipe.recipe import Gate
from foreman.onboarding.detect import programs
from foreman.onboarding.detect.checks import Check, checks_in, reached_by
from foreman.onboarding.detect.ci.survey import Survey, survey
from foreman.onboarding.detect.folder import Folder
from foreman.onboarding.detect.programs import GATES, LINT, TEST, TYPECHECK
from foreman.onboarding.detect.scripts import makefile, script_of
from foreman.onboarding.detect.shell import Command, commands_in
from foreman.onboarding.detect.stacks.places import STACKS, Place, place_of, places_in
from foreman.onboarding.detect.stacks.project import Project
from foreman.text import clip, one_line

_MAKE_TARGETS = {
    TEST: ("test", "tests", "check"),
    LINT: ("lint",),
    TYPECHECK: ("typecheck", "type-check", "mypy"),
}


@dataclass(frozen=True)
class Proposal:
    commands: dict[str, str]  # by `install`, `start` and the names of the Gates at the top
    gates_below: list[Gate]  # each named like `test-web`
    env: dict[str, str]
    notes: list[str]  # where it came from, and what it lacks


def propose(top: Folder) -> Proposal:
    ci = survey(top)
    places = [*places_in(top), *filter(None, (place_of(it, top) for it in ci.checks)), *ci.unclear]
    if not any(stack for _, stack in places):
        places += (place for it in top.children() for place in places_in(it))
    places = list(dict.fromkeys(places))
    checks = [*ci.checks, *_usual(top, places, ci)]
    projects = _projects(top, places, checks)
    gates = list(_gates(top, checks, projects))
    installs = (_in(it.installed_from or path, it.install) for (path, _), it in projects.items())
    starts = (_in(path, it.start) for (path, _), it in projects.items() if it.start)
    commands = {
        "install": " && ".join(dict.fromkeys((*installs, *_make_install(top, projects, checks)))),
        **{it.name: it.command for it in gates if it.directory == "."},
        "start": _make_start(top) or next(starts, ""),
    }
    tests = [it for it in checks if it.gate == TEST]
    is_a_guess = ci.has_jobs and tests and not any(it in ci.checks for it in tests)
    notes = [
        *([f"from {', '.join(dict.fromkeys(ci.files))}"] if ci.files else []),
        *(["CI has no test command that can be copied: check the test Gate"] if is_a_guess else []),
        *ci.notes,
        *(f"{path} was not read: {why.rstrip('.')}" for path, why in top.unreadable.items()),
    ]
    return Proposal(
        {name: command for name, command in commands.items() if command},
        [it for it in gates if it.directory != "."],
        {name: value for it in projects.values() for name, value in it.env.items()},
        [clip(one_line(it), 300) for it in dict.fromkeys(notes)],
    )


def _usual(top: Folder, places: Sequence[Place], ci: Survey) -> Iterator[Check]:
    """Where CI checks the code, a linter that it does not run may never have passed."""

    def first(gate: str, path: str, lines: Iterable[str]) -> list[Check]:
        for line in lines:
            found = checks_in(commands_in(line, Command((), directory=path)), top)
            if found := [it for it in found if it.gate == gate and place_of(it, top)]:
                return [it for it in found if it.runs.isdisjoint(ci.withheld)]
        return []

    for gate in (TEST,) if ci.has_tests or ci.has_checks else GATES:
        known = [it for it in ci.checks if it.gate == gate]
        if not known and (made := first(gate, ".", (f"make {it}" for it in _MAKE_TARGETS[gate]))):
            yield from made
            continue
        if any(it.stack is None for it in known):  # a script, which may cover any of them
            continue
        covered = [place_of(it, top) for it in known]
        for path, stack in (it for it in places if it not in covered):
            is_wanted = not ci.has_tests or path == "." or (path, stack) in ci.unclear
            if is_wanted and stack and (project := STACKS[stack](top.at(path), ())):
                usual = first(gate, path, project.usual.get(gate, ()))
                scripts = [it.programs for it in known if it.is_a_script]
                yield from (it for it in usual if not any(it.programs <= each for each in scripts))


def _projects(
    top: Folder, places: Sequence[Place], checks: Sequence[Check]
) -> dict[Place, Project]:
    projects: dict[Place, Project] = {}
    belongs = [place_of(it, top) for it in checks]
    for path, stack in places:
        own = [it for it, place in zip(checks, belongs, strict=True) if place == (path, stack)]
        if stack and (project := STACKS[stack](top.at(path), own)):
            # A Gemfile or a pyproject.toml is often there only for the docs or a tool's settings.
            is_incidental = stack in ("ruby", "python") and checks and not (own or project.start)
            projects |= {} if is_incidental else {(path, stack): project}
    return projects


def _gates(
    top: Folder, checks: Sequence[Check], projects: Mapping[Place, Project]
) -> Iterator[Gate]:
    lines: dict[tuple[str, str], list[str]] = {}
    for check in sorted(checks, key=lambda it: GATES.index(it.gate)):
        place, path = place_of(check, top) or (".", None), check.command.directory
        project, own = (
            projects.get(place, Project("", {})),
            lines.setdefault((check.gate, path), []),
        )
        if project.activate:
            script = posixpath.relpath(f"/{place[0]}/{project.activate}", f"/{path}")
            own.append(f". {shlex.quote(script)}")
        own += _lines(check, project)
    taken = set[str]()
    for (gate, path), own in lines.items():
        name = "-".join((gate, *re.findall(r"[^\W_]+", path.lower())))
        while name in taken or (name == gate and path != "."):
            name += "-2"
        taken.add(name)
        yield Gate(name, " && ".join(dict.fromkeys(own)), directory=path)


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
