"""Choosing, of all that CI's jobs run, the checks that a change has to pass."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from foreman.onboarding.detect import programs
from foreman.onboarding.detect.checks import Check, checks_in, reached_by
from foreman.onboarding.detect.ci import gitlab, workflows
from foreman.onboarding.detect.ci.job import Job
from foreman.onboarding.detect.folder import Folder
from foreman.onboarding.detect.programs import TEST
from foreman.onboarding.detect.shell import Command
from foreman.onboarding.detect.stacks.places import Place, place_of

_PLAIN_NAME = re.compile(r"(?:run[-_]|unit[-_]?)?(?:tests?|ci|main|build|checks?|lint)", re.I)


@dataclass
class Survey:
    checks: list[Check] = field(default_factory=list)
    # The projects that CI tests with a command that only CI can fill in.
    unclear: list[Place] = field(default_factory=list)
    # The programs that it gives a secret, as `Check.runs` names them.
    withheld: set[tuple[str, str]] = field(default_factory=set)
    files: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    has_jobs: bool = False
    # Whether a job is there to check the code, even if what it runs cannot be read.
    has_checks: bool = False

    @property
    def has_tests(self) -> bool:
        return bool(self.unclear) or any(it.gate == TEST for it in self.checks)


def survey(top: Folder) -> Survey:
    """Only the first job to run a program counts. Later ones vary its version, or run a part."""
    result, taken = Survey(), set[tuple[str, str]]()
    jobs, passed_over = sorted((*workflows.jobs(top), *gitlab.jobs(top)), key=_rank), list[str]()
    for job in jobs:
        result.has_jobs = True
        result.has_checks |= _is_for_checks(job)
        found = [it for it in checks_in(job.commands, top) if place_of(it, top)]
        tests = list(_varying_tests(job.commands, top))
        main = _main_tests_if_unclear(job.commands, top)
        found = [it for it in found if not it.runs <= main]
        secret = [*checks_in(job.with_secrets, top), *_varying_tests(job.with_secrets, top)]
        secret += (it for it in (*found, *tests) if job.shares_secrets and it.gate == TEST)
        for check in secret:
            result.withheld |= check.runs
            result.notes.append(f"`{check.command.line}` is left out: CI gives it a secret")
        fresh = [it for it in found if it not in secret and not it.runs <= taken]
        taken.update(*(it.runs for it in fresh))
        unclear = [it for it in tests if it not in secret and not it.runs <= taken]
        taken.update(*(it.runs for it in unclear))
        result.checks += fresh
        result.unclear += (place for it in unclear if (place := place_of(it, top)))
        result.files += [job.file] if fresh else []
        if any(it.gate == TEST for it in (*fresh, *unclear)):
            result.notes += _services(job)
        if _is_for_checks(job) and job.commands and not (found or tests or secret):
            passed_over.append(job.name)
    if not result.has_tests:
        result.notes += (note for job in jobs for note in _services(job))
    if names := ", ".join(dict.fromkeys(passed_over)):
        result.notes.append(f"No Gate comes from these jobs of CI: {names}")
    return result


def _services(job: Job) -> list[str]:
    names = ", ".join(job.services)
    return [f"CI's tests have {names}: start that in `setup`"] if names else []


def _main_tests_if_unclear(commands: Sequence[Command], top: Folder) -> set[tuple[str, str]]:
    """A job's first tests are its main ones, and a later run of their program is only a part."""
    for command in commands:
        if any(it.gate == TEST for it in checks_in([command], top)):
            break
        if runs := {run for it in _varying_tests([command], top) for run in it.runs}:
            return runs
    return set()


def _varying_tests(commands: Sequence[Command], top: Folder) -> Iterator[Check]:
    """Those that depend on a variable, a condition or a browser."""
    for command in commands:
        for leaf in reached_by(command, top):
            known = programs.checker(leaf)
            varies = command.conditional or "$" in command.text + leaf.text
            varies = varies or programs.needs_a_browser(leaf)
            if known and known.gate == TEST and varies and not leaf.excused:
                yield Check(TEST, leaf, known.stack, frozenset([known.name]))


def _is_for_checks(job: Job) -> bool:
    """By its file's name, which tells `test.yml` from `docs.yml` or `codeql.yml`."""
    return bool(_PLAIN_NAME.fullmatch(job.file.rpartition("/")[2].partition(".")[0] or "ci"))


def _rank(job: Job) -> tuple[bool, bool]:
    """The plainest names first."""
    return not _is_for_checks(job), not _PLAIN_NAME.fullmatch(job.name)
