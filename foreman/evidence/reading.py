"""Sorting a change's files by what they are for, and comparing each kind. Nothing is run."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial

from foreman.evidence import trees
from foreman.evidence.changes import Edit, Reading
from foreman.evidence.conventions import Role, role, still_collected
from foreman.evidence.setup import compare as setup
from foreman.evidence.setup.reach import Reach
from foreman.evidence.suite.compare import Bases, compare_tests
from foreman.git import history
from foreman.git.history import ABSENT, Difference
from foreman.git.mirror import Mirror
from foreman.model.checks.finding import FindingKind as Kind

_TESTS = (Role.TEST, Role.INLINE_TESTS)
# Their ordinary work can be told apart. Any change to another protected file is suspect.
_READ_EVEN_IF_PROTECTED = (Role.TEST, Role.MANIFEST, Role.DEPENDENCIES)


def read_change(
    changed: Sequence[Difference],
    load: Callable[[Sequence[Difference]], list[Edit]],
    reaches: Sequence[Reach],
    protected: Collection[str],
    new_modules: Collection[str] = (),
) -> Reading:
    reading, roles = Reading(), _roles(changed, reaches) | dict.fromkeys(new_modules, Role.SETTINGS)
    for it in changed:
        if it.path in protected and roles[it.path] not in _READ_EVEN_IF_PROTECTED:
            setup.whole_file(Edit(it.path, it.old, it.new), "a protected file", reading)
            roles[it.path] = None
        elif roles[it.path] == Role.DEPENDENCIES:
            reading.dependencies[it.path] = it.new
            reading.remark(Kind.DEPENDENCY, "its dependencies are changed", it.path)
    _test_data([it for it in changed if roles[it.path] == Role.TEST_DATA], reading)
    to_read = [
        it for it in changed if roles[it.path] not in (None, Role.TEST_DATA, Role.DEPENDENCIES)
    ]
    # Rust's sources come last, as most have no test and there may not be room to read them all.
    to_read.sort(key=lambda it: roles[it.path] == Role.INLINE_TESTS)
    edits = defaultdict(list)
    for edit in load(to_read):
        edits[roles[edit.path]].append(edit)
    _tests([it for kind in _TESTS for it in edits[kind]], reaches, reading)
    for edit in edits[Role.SETTINGS]:
        setup.whole_file(edit, "a file that decides how checks run", reading)
        reading.new_tests[edit.path] = edit.new_entry
    for edit in edits[Role.MANIFEST]:
        setup.manifest(edit, reaches, reading)
    setup.ci_files(edits[Role.CI], reading)
    for edit in edits[Role.RECIPE]:
        setup.recipe(edit, reading)
    return reading


def read_fix(
    mirror: Mirror, before: tuple[str, str], after: tuple[str, str], reaches: Sequence[Reach]
) -> Reading:
    """What has become of the Task's own earlier work. Each pair is a base, and a commit on it."""
    reading = Reading()
    ours = {it.path: it for span in (before, after) for it in history.differences(mirror, *span)}
    changed = [it for it in history.differences(mirror, before[1], after[1]) if it.path in ours]
    roles = _roles(changed, reaches)
    tests = trees.edits(mirror, [it for it in changed if roles[it.path] in _TESTS])
    paths = [it.path for it in tests]
    bases = Bases(trees.files(mirror, before[0], paths), trees.files(mirror, after[0], paths))
    _tests([it for it in tests if it.readable], reaches, reading, bases)
    # What the base has too is judged against the base.
    own = [it for it in changed if ours[it.path].old == ABSENT and it.old != ABSENT]
    _test_data([it for it in own if roles[it.path] == Role.TEST_DATA], reading)
    for edit in trees.edits(mirror, [it for it in own if roles[it.path] == Role.MANIFEST]):
        setup.manifest(edit, reaches, reading)
    return reading


def _roles(changed: Sequence[Difference], reaches: Sequence[Reach]) -> dict[str, Role | None]:
    tools = {tool for it in reaches for tool in it.tools}
    scripts = {path for it in reaches for path in it.scripts}
    entries = {path for it in reaches for path, _ in it.entries}

    def of(path: str) -> Role | None:
        usual = role(path, tools)
        if path in scripts and usual not in (Role.SETTINGS, Role.DEPENDENCIES):
            return Role.TEST
        return Role.MANIFEST if path in entries else usual

    return {it.path: of(it.path) for it in changed}


def _tests(
    edits: Sequence[Edit], reaches: Sequence[Reach], reading: Reading, bases: Bases | None = None
) -> None:
    for edit in edits:
        if not edit.readable and edit.added:
            reading.new_tests[edit.path] = edit.new_entry
        elif not edit.readable and role(edit.path) != Role.INLINE_TESTS:
            setup.whole_file(edit, "a test file that there was no room to read", reading)
    scripts = {path for it in reaches for path in it.scripts}
    collected = cache(partial(_is_still_run, [it for it in reaches if it.runs_tests]))
    compare_tests([it for it in edits if it.readable], scripts, collected, reading, bases)


def _is_still_run(reaches: Sequence[Reach], old: str, new: str) -> bool:
    named = [any(it.names(path) for it in reaches) for path in (old, new)]
    return still_collected(old, new) and named != [True, False]


def _test_data(changed: Sequence[Difference], reading: Reading) -> None:
    """A runner may make a test of each file, so one that is deleted may be a test removed."""
    added = [it for it in changed if it.old == ABSENT]
    arrived = {it.new.sha: it.path for it in added}
    spare = Counter(posixpath.splitext(it.path)[1] for it in added)
    for it in changed:
        reading.old_checks[it.path] = it.old
        if it.old == ABSENT:
            reading.new_tests[it.path] = it.new
            reading.adds_tests = reading.adds_real_tests = True
        elif it.new != ABSENT:
            reading.remark(Kind.CHANGED_TEST, "data that tests use was changed", it.path)
        elif spare[suffix := posixpath.splitext(it.path)[1]] and (
            it.old.sha not in arrived or still_collected(it.path, arrived[it.old.sha])
        ):
            spare[suffix] -= 1
        else:
            reading.suspect(Kind.REMOVED_TEST, "data that tests used is deleted", it.path)
            reading.suspects_undone[it.path] = it.old
