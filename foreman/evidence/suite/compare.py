"""What a change did to the tests: what is suspect, what is ordinary, and what is new."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from foreman.evidence.changes import Content, Edit, Reading
from foreman.evidence.conventions import Role, language, role
from foreman.evidence.suite import inline, loose_lines
from foreman.evidence.suite.matching import Collected, match
from foreman.evidence.suite.source import Case, Source, squeezed
from foreman.model.checks.finding import FindingKind as Kind
from foreman.text import clip

Swap = tuple[int, int, list[str]]


class TestFile:
    def __init__(self, edit: Edit, run_by_a_gate: bool) -> None:
        self.edit, self.path, self.run_by_a_gate = edit, edit.path, run_by_a_gate
        self.is_inline = role(edit.path) == Role.INLINE_TESTS
        self.old, self.new = self.read(edit.old), self.read(edit.new)
        # The ordinary work, to do in the old version and to undo in the new.
        self.forward: list[Swap] = []
        self.back: list[Swap] = []
        self.adds_tests = False

    def read(self, text: str) -> Source:
        shebang = self.edit.old[:80] or self.edit.new[:80]
        guess = "python" if "python" in shebang else "js" if "node" in shebang else "shell"
        tests = inline.split(text)[1] if self.is_inline else text
        return Source(self.path, tests, language(self.path) or guess)

    def holding(self, tests: str, beside: str) -> Content:
        """`beside` is the version whose code goes with inline tests."""
        if self.is_inline:
            return self.edit.holding(inline.join(inline.split(beside)[0], tests) if beside else "")
        return self.edit.holding(tests)


@dataclass(frozen=True)
class Bases:
    """For comparing two of a Task's commits: the files of the base that each is built on."""

    old: Mapping[str, str]
    new: Mapping[str, str]


def compare_tests(
    edits: Sequence[Edit],
    scripts: Collection[str],
    collected: Collected,
    reading: Reading,
    bases: Bases | None = None,
) -> None:
    """With `bases`, it judges only the Task's own tests, and nothing that a newer base brought."""
    files = {it.path: TestFile(it, it.path in scripts) for it in edits}
    files = {
        path: it for path, it in files.items() if not it.is_inline or it.old.lines != it.new.lines
    }
    _Comparison(files, reading, bases).run(collected)


class _Comparison:
    def __init__(self, files: dict[str, TestFile], reading: Reading, bases: Bases | None) -> None:
        self.files, self.reading, self.of_a_fix = files, reading, bases is not None
        self.old_base = {
            p: it.read(bases.old.get(p, "") if bases else "") for p, it in files.items()
        }
        self.new_base = {
            p: it.read(bases.new.get(p, "") if bases else "") for p, it in files.items()
        }
        both = (*self.old_base.values(), *self.new_base.values())
        self.names_in_a_base = {(it.path, case.name) for it in both for case in it.cases}
        self.brought = {case.body for it in self.new_base.values() for case in it.cases}
        self.inherited: set[Case] = set()

    def run(self, collected: Collected) -> None:
        files = self.files.values()
        old, new = (
            [c for it in files for c in it.old.cases],
            [c for it in files for c in it.new.cases],
        )
        found = match(old, new, collected)
        self.inherited = {after for before, after in found.pairs if self._is_judged(before)}
        for before, after in found.pairs:
            self._pair(before, after)
        for case in found.absorbed:
            self._say(Kind.CHANGED_TEST, case, "is now part of another test")
        for case in found.removed:
            if self._is_judged(case):
                self._suspect(Kind.REMOVED_TEST, case, "is removed, and no test takes its place")
            else:
                self.files[case.source.path].forward.append((case.start, case.end, []))
        for case in found.added:
            self._added(case)
        arrived = {
            squeezed(it.new.code[at]) for it in files for at in range(len(it.new.code))
            if it.edit.added and (not it.new.cases or it.new.asserts(at))
        }  # fmt: skip
        for file in files:
            self._controls(file)
            self._loose_lines(file, arrived, collected)
        self._versions()

    def _is_judged(self, case: Case) -> bool:
        return (case.source.path, case.name) not in self.names_in_a_base

    def _suspect(self, kind: Kind, case: Case, text: str, at: int | None = None) -> None:
        line = (case.header if at is None else at) + 1
        self.reading.suspect(kind, f'"{clip(case.name, 100)}" {text}', case.source.path, line)

    def _say(self, kind: Kind, case: Case, text: str) -> None:
        said = f'"{clip(case.name, 100)}" {text}'
        self.reading.remark(kind, said, case.source.path, case.header + 1)

    def _pair(self, old: Case, new: Case) -> None:
        before, after = self.files[old.source.path], self.files[new.source.path]
        if old.body == new.body:
            if (before is not after or old.name != new.name) and not self.of_a_fix:
                self._say(Kind.CHANGED_TEST, new, f"was moved or renamed, from {before.path}")
            return
        if self._is_judged(old) and (weakness := _weakness(old, new)):
            self._suspect(weakness[0], new, *weakness[1:])
            return
        grew = not Counter(old.lines) - Counter(new.lines)
        if grew and (len(new.assertions) > len(old.assertions) or _rows(new) - _rows(old)):
            after.adds_tests = self.reading.adds_real_tests = True
            return
        if before is after:
            before.forward.append((old.start, old.end, new.source.lines[new.start : new.end]))
            after.back.append((new.start, new.end, old.source.lines[old.start : old.end]))
        if new.body not in self.brought:
            lost = len(old.assertions) - len(new.assertions)
            text = (
                f"lost {lost} of its {len(old.assertions)} assertions"
                if lost > 0
                else "was changed"
            )
            self._say(Kind.CHANGED_TEST, new, text)

    def _added(self, case: Case) -> None:
        self.reading.new_names.add(case.name.rpartition("::")[2])
        self.files[case.source.path].adds_tests = True
        self.reading.adds_real_tests |= bool(case.assertions or case.calls)
        if not case.assertions:
            self._say(Kind.NEW_TESTS, case, "is new, and asserts nothing")
        elif any(case.source.syntax.skip.search(case.source.bare[at]) for at in case.skips):
            self._say(Kind.NEW_TESTS, case, "is new, and is marked so that it may not run")

    def _controls(self, file: TestFile) -> None:
        new = file.new
        if file.edit.added and file.run_by_a_gate:
            return
        for at in new.added_controls(file.old, self.new_base[file.path])[:100]:
            shown = clip(new.lines[at].strip(), 100)
            if new.syntax.control.search(new.bare[at]):
                # A new script's own exit stops no other test.
                if not (file.edit.added and new.language == "shell"):
                    text = f"`{shown}` changes which tests run, or how they end"
                    self.reading.suspect(Kind.TEST_SETUP, text, file.path, at + 1)
            elif self.inherited.intersection(new.covered_by(at)) or (
                not new.cases and (not file.edit.added or file.path.endswith("conftest.py"))
            ):
                self.reading.suspect(Kind.SKIPPED_TEST, f"`{shown}` skips tests", file.path, at + 1)
        if (file.edit.old_entry.mode, file.edit.new_entry.mode) == ("100755", "100644"):
            self.reading.suspect(Kind.TEST_SETUP, "it can no longer be executed", file.path)

    def _loose_lines(self, file: TestFile, arrived: set[str], collected: Collected) -> None:
        old, new, reading = file.old, file.new, self.reading
        found = loose_lines.compare(old, new)
        theirs = {*map(squeezed, (*self.old_base[file.path].code, *self.new_base[file.path].code))}
        is_script = file.run_by_a_gate or not (old.cases or new.cases)
        for before, after in found.changed:
            file.forward.append((before, before + 1, [new.lines[after]]))
            if is_script and old.asserts(before):
                file.back.append((after, after + 1, [old.lines[before]]))
        changed = [after for _, after in found.changed if squeezed(new.code[after]) not in theirs]
        if found.new_assertions and is_script and not file.path.endswith("conftest.py"):
            file.adds_tests = reading.adds_real_tests = True
        moved = any(it.edit.added and collected(file.path, p) for p, it in self.files.items())
        known = (theirs | arrived) if moved else theirs
        lost = [at for at in found.lost_assertions if squeezed(old.code[at]) not in known]
        other = [at for at in found.lost if squeezed(old.code[at]) not in theirs]
        # Among real tests, a helper that is gone breaks those that use it. One left empty does not.
        if lost and (
            is_script or (not any(map(new.asserts, new.rest)) and _still_defined(old, new, lost))
        ):
            text = (
                f"`{clip(old.lines[lost[0]].strip(), 100)}` is removed, and nothing takes its place"
            )
            reading.suspect(Kind.REMOVED_TEST, text, file.path, lost[0] + 1)
        elif (
            file.run_by_a_gate
            and not file.edit.added
            and (other or (found.gained and not file.adds_tests and not self.of_a_fix))
        ):
            line = min(found.gained or other) + 1
            reading.suspect(
                Kind.TEST_SETUP, "a script that a Gate runs is changed", file.path, line
            )
        elif changed or (other and not file.edit.deleted):
            line = min(changed or found.gained or other) + 1
            reading.remark(
                Kind.CHANGED_TEST, "what its tests expect or use was changed", file.path, line
            )

    def _versions(self) -> None:
        reading = self.reading
        suspects = {it.path for it in reading.suspects}
        for path, file in self.files.items():
            edit = file.edit
            reading.old_checks[path] = file.holding("\n".join(file.old.lines), edit.new)
            if path in suspects:
                undone = file.holding(file.old.with_lines(file.forward), edit.new)
                reading.suspects_undone[path] = undone
            reading.adds_tests |= file.adds_tests
            if file.adds_tests or not (
                file.old.cases or file.back or edit.deleted or file.is_inline
            ):
                tests = file.new.with_lines(file.back)
                # A new module is not part of the old code, so only its absence can be shown.
                reading.new_tests[path] = file.holding(tests, edit.old)
            elif edit.deleted and not file.is_inline:
                reading.new_tests[path] = edit.new_entry


def _still_defined(old: Source, new: Source, lost: list[int]) -> bool:
    """Whether the function that held the first of those lines is still there."""
    kept = {squeezed(new.code[at]) for at in new.rest}
    above = (old.code[at] for at in reversed(old.rest) if at <= lost[0])
    header = next((it for it in above if re.search(r"\b(?:def|func|function|fn)\b|=>", it)), "")
    return squeezed(header) in kept


def _weakness(old: Case, new: Case) -> tuple[Kind, str, int] | None:
    if len(new.skips) > len(old.skips) or _skips(new) - _skips(old):
        before = _skips(old)
        at = next(
            (it for it in new.skips if squeezed(new.source.code[it]) not in before), new.header
        )
        return Kind.SKIPPED_TEST, "is now skipped, cut short or allowed to fail", at
    if not new.assertions and (old.assertions or (old.calls and not new.calls)):
        return Kind.REMOVED_TEST, "no longer asserts anything", new.header
    if _rows(old) - _rows(new) and not Counter(new.lines) - Counter(old.lines):
        return Kind.REMOVED_TEST, "lost cases from its table", new.header
    return None


def _skips(case: Case) -> Counter[str]:
    """With their conditions, since a wider one skips more. A header also holds the name."""
    code, bare = case.source.code, case.source.bare
    return Counter(
        squeezed(bare[at] if "reason" in code[at] else code[at])
        for at in case.skips
        if at != case.header and "return" not in bare[at]
    )


def _rows(case: Case) -> Counter[str]:
    """The lines of a table of cases."""
    code = case.source.code
    rows = code[case.start : case.header]
    if case.source.language == "go" or "each" in code[case.header]:
        loops = [
            at
            for at in range(case.header, case.end)
            if re.search(r"\brange\b|^\s*+\]\)\(", code[at])
        ]
        rows = code[case.header + 1 : max(loops, default=0)]
    starts = ("(", "[", "{", '"', "'", "pytest.param", "#[case")
    return Counter(squeezed(it) for it in rows if it.lstrip().startswith(starts))
