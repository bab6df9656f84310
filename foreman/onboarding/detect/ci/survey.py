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


def survey(top: Folder) -> Survey:
    """Only the first job to run a program counts. Later ones vary its version, or run a part."""
    result, taken = Survey(), set[tuple[str, str]]()
    for job in sorted((*workflows.jobs(top), *gitlab.jobs(top)), key=_rank):
        result.has_jobs = True
        found = [it for it in checks_in(job.commands, top) if place_of(it, top)]
        tests = list(_varying_tests(job.commands, top))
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
        if job.services and any(it.gate == TEST for it in (*fresh, *unclear)):
            result.notes.append(f"CI's tests have {', '.join(job.services)}: start that in `setup`")
    return result


def _varying_tests(commands: Sequence[Command], top: Folder) -> Iterator[Check]:
    """Those that depend on a variable or a condition."""
    for command in commands:
        for leaf in reached_by(command, top):
            known = programs.checker(leaf)
            varies = command.conditional or "$" in command.text + leaf.text
            if known and known.gate == TEST and varies and not leaf.excused:
                yield Check(TEST, leaf, known.stack, frozenset([known.name]))


def _rank(job: Job) -> tuple[bool, ...]:
    """The plainest names first."""
    file = job.file.rpartition("/")[2].partition(".")[0]
    return tuple(not _PLAIN_NAME.fullmatch(it) for it in (file or "ci", job.name))
