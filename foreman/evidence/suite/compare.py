"""What a change did to the tests: what is suspect, what is ordinary, and what is new."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from foreman.evidence.changes import Edit, Reading, Written
from foreman.evidence.suite import loose_lines
from foreman.evidence.suite.canary import made_to_fail
from foreman.evidence.suite.matching import Collected, match
from foreman.evidence.suite.source import Case, squeezed
from foreman.evidence.suite.tables import Tables
from foreman.evidence.suite.versions import Versions
from foreman.evidence.suite.weakness import weakness
from foreman.model.checks.finding import FindingKind as Kind
from foreman.text import clip


@dataclass(frozen=True)
class Bases:
    """For comparing two of a Task's commits: the files of the base that each is built on."""

    old: Mapping[str, str] = field(default_factory=dict)
    new: Mapping[str, str] = field(default_factory=dict)


def compare_tests(
    edits: Sequence[Edit],
    scripts: Collection[str],
    collected: Collected,
    reading: Reading,
    bases: Bases | None = None,
) -> None:
    """With `bases`, it judges only the Task's own tests, and nothing that a newer base brought."""
    files = (Versions(it, it.path in scripts) for it in edits)
    changed = {it.path: it for it in files if not it.is_inline or it.old.lines != it.new.lines}
    _Comparison(changed, collected, reading, bases).run()


class _Comparison:
    def __init__(
        self,
        files: dict[str, Versions],
        collected: Collected,
        reading: Reading,
        bases: Bases | None,
    ) -> None:
        self.files, self.collected, self.reading = files, collected, reading
        self.of_a_fix, bases = bases is not None, bases or Bases()
        self.old_base = {path: it.read(bases.old.get(path, "")) for path, it in files.items()}
        self.new_base = {path: it.read(bases.new.get(path, "")) for path, it in files.items()}
        both = (*self.old_base.values(), *self.new_base.values())
        self.names_in_a_base = {(it.path, case.name) for it in both for case in it.cases}
        self.bodies_in_new_base = {case.body for it in self.new_base.values() for case in it.cases}
        self.tables = Tables()

    def run(self) -> None:
        files = self.files.values()
        old = [case for it in files for case in it.old.cases]
        found = match(old, [case for it in files for case in it.new.cases], self.collected)
        for before, after in found.pairs:
            self._pair(before, after)
        for case in found.absorbed:
            self._remark(Kind.CHANGED_TEST, case, "is now part of another test")
        for case in found.removed:
            if self._is_judged(case):
                text = "is removed, and no test takes its place"
                self._suspect(Kind.REMOVED_TEST, case, text, case.header)
            elif not case.is_group:
                self.files[case.source.path].to_do.append((case.start, case.end, []))
        for case in found.added:
            self._added(case)
        kept = {after for before, after in found.pairs if self._is_judged(before)}
        in_new_files = {
            squeezed(line)
            for it in files
            for at, line in enumerate(it.new.code if it.edit.added else ())
            if not it.new.cases or it.new.asserts(at)
        }
        for file in files:
            self._controls(file, kept)
            self._loose_lines(file, in_new_files)
        self._choose_versions()

    def _is_judged(self, case: Case) -> bool:
        return (case.source.path, case.name) not in self.names_in_a_base

    def _suspect(self, kind: Kind, case: Case, text: str, at: int) -> None:
        self.reading.suspect(kind, f"{_named(case)} {text}", case.source.path, at + 1)

    def _remark(self, kind: Kind, case: Case, text: str) -> None:
        self.reading.remark(kind, f"{_named(case)} {text}", case.source.path, case.header + 1)

    def _pair(self, old: Case, new: Case) -> None:
        before, after = self.files[old.source.path], self.files[new.source.path]
        move = before.path, after.path
        if before is not after and self._is_judged(old) and move not in self.reading.moved:
            failing = made_to_fail(after.edit.new, after.new.language)
            self.reading.moved[move] = Written(after.edit.new_entry.mode, failing)
        if self._is_judged(old) and (weaker := weakness(old, new, self.tables)):
            self._suspect(weaker.kind, new, weaker.text, weaker.at)
        elif self._only_grew(old, new):
            after.adds_tests = self.reading.adds_real_tests = True
        elif old.body != new.body:
            self._changed(old, new)
        elif before is not after and not self.of_a_fix:
            self._remark(Kind.CHANGED_TEST, new, f"was moved from {before.path}")
        elif old.name != new.name and not self.of_a_fix:
            self._remark(Kind.CHANGED_TEST, new, f"was renamed from {_named(old)}")

    def _only_grew(self, old: Case, new: Case) -> bool:
        more = old.body != new.body and len(new.assertions) > len(old.assertions)
        return (more or self.tables.grew(old, new)) and Counter(old.lines) <= Counter(new.lines)

    def _changed(self, old: Case, new: Case) -> None:
        # A group or a focus would take what is suspect along with it.
        plain = not (old.is_group or new.is_group or new.source.controls.keys() & new.own)
        if plain and old.source.path == new.source.path:
            file = self.files[old.source.path]
            file.to_do.append((old.start, old.end, new.source.lines[new.start : new.end]))
            file.to_undo.append((new.start, new.end, old.source.lines[old.start : old.end]))
        if new.body not in self.bodies_in_new_base:
            text = "was changed" if old.name == new.name else f"takes the place of {_named(old)}"
            if len(new.assertions) < len(old.assertions):
                text += f", and has {len(new.assertions)} of its {len(old.assertions)} assertions"
            self._remark(Kind.CHANGED_TEST, new, text)

    def _added(self, case: Case) -> None:
        self.reading.new_names.add(case.title)
        self.files[case.source.path].adds_tests = True
        self.reading.adds_real_tests |= bool(case.assertions or case.calls)
        if not case.assertions:
            self._remark(Kind.NEW_TESTS, case, "is new, and asserts nothing")
        elif any(case.source.syntax.skip.search(case.source.bare[at]) for at in case.skips):
            self._remark(Kind.NEW_TESTS, case, "is new, and is marked so that it may not run")

    def _controls(self, file: Versions, kept: set[Case]) -> None:
        """What reaches beyond one test. `kept` are the tests that take the place of old ones."""
        new, edit, suspect = file.new, file.edit, self.reading.suspect
        is_script = file.run_by_a_gate or new.language == "shell"
        if edit.added and file.run_by_a_gate:
            return
        serves_others = file.reaches_old_tests and not new.cases
        for at in new.added_controls(file.old, self.new_base[file.path])[:100]:
            shown = f"`{clip(new.lines[at].strip(), 100)}`"
            if new.syntax.control.search(new.bare[at]):
                # A new script's own exit stops no other test.
                if not (edit.added and is_script):
                    text = f"{shown} changes which tests run, or how they end"
                    suspect(Kind.TEST_SETUP, text, file.path, at + 1)
            elif kept.intersection(new.covered_by(at)) or (
                serves_others and not new.bare[at].strip().removeprefix("@").isidentifier()
            ):
                suspect(Kind.SKIPPED_TEST, f"{shown} skips tests", file.path, at + 1)
        if is_script and (edit.old_entry.mode, edit.new_entry.mode) == ("100755", "100644"):
            suspect(Kind.TEST_SETUP, "it can no longer be executed", file.path)
        if edit.deleted and file.path.endswith("/__init__.py"):
            suspect(Kind.TEST_SETUP, "it is deleted, so a runner may miss its folder", file.path)

    def _loose_lines(self, file: Versions, in_new_files: set[str]) -> None:
        old, new, path, reading = file.old, file.new, file.path, self.reading
        found = loose_lines.compare(old, new)
        is_script = file.run_by_a_gate or not (old.cases or new.cases)
        for before, after in found.changed:
            file.to_do.append((before, before + 1, [new.lines[after]]))
            if is_script and old.asserts(before):
                file.to_undo.append((after, after + 1, [old.lines[before]]))
        if found.new_assertions and is_script and not path.endswith("conftest.py"):
            file.adds_tests = reading.adds_real_tests = True

        in_a_base = {*map(squeezed, (*self.old_base[path].code, *self.new_base[path].code))}
        changed = [at for _, at in found.changed if squeezed(new.code[at]) not in in_a_base]
        lost = [at for at in found.lost if squeezed(old.code[at]) not in in_a_base]
        unchecked = [at for at in found.lost_assertions if squeezed(old.code[at]) not in in_a_base]
        if unchecked and any(
            it.edit.added and self.collected(path, it.path) for it in self.files.values()
        ):
            unchecked = [at for at in unchecked if squeezed(old.code[at]) not in in_new_files]
        other_gain = found.gained and not file.adds_tests and not self.of_a_fix

        # A helper that is gone breaks the tests that use it. One that is left empty does not.
        if unchecked and (is_script or loose_lines.is_emptied(old, new, unchecked[0])):
            shown = clip(old.lines[unchecked[0]].strip(), 100)
            text = f"`{shown}` is removed, and nothing takes its place"
            reading.suspect(Kind.REMOVED_TEST, text, path, unchecked[0] + 1)
        elif file.run_by_a_gate and not file.edit.added and (lost or other_gain):
            text = "a script that a Gate runs is changed"
            reading.suspect(Kind.TEST_SETUP, text, path, min(found.gained or lost) + 1)
        elif changed or (lost and not file.edit.deleted) or (other_gain and file.reaches_old_tests):
            text = "what its tests expect or use was changed"
            reading.remark(Kind.CHANGED_TEST, text, path, min(changed or found.gained or lost) + 1)

    def _choose_versions(self) -> None:
        reading = self.reading
        suspects = {it.path for it in reading.suspects}
        for path, file in self.files.items():
            reading.old_checks[path] = file.old_tests()
            if path in suspects:
                reading.suspects_undone[path] = file.only_ordinary_work()
            reading.adds_tests |= file.adds_tests
            only_helps = not (file.old.cases or file.to_undo or file.is_inline)
            if file.adds_tests or only_helps or (file.edit.deleted and not file.is_inline):
                deleted = file.edit.deleted
                reading.new_tests[path] = file.edit.new_entry if deleted else file.only_new_tests()


def _named(case: Case) -> str:
    return f'"{clip(case.name, 100)}"'
