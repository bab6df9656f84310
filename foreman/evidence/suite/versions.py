"""A changed test file, and the mixes of its two versions that are worth running."""

from foreman.evidence.changes import Content, Edit
from foreman.evidence.conventions import Role, language, role
from foreman.evidence.suite import inline
from foreman.evidence.suite.source import Source

# A range of lines, and what to put there.
Swap = tuple[int, int, list[str]]


class Versions:
    def __init__(self, edit: Edit, run_by_a_gate: bool) -> None:
        self.edit, self.path, self.run_by_a_gate = edit, edit.path, run_by_a_gate
        self.is_inline = role(edit.path) == Role.INLINE_TESTS
        self.old, self.new = self.read(edit.old), self.read(edit.new)
        # The ordinary work, such as a changed expectation: to do in the old, to undo in the new.
        self.to_do: list[Swap] = []
        self.to_undo: list[Swap] = []
        self.adds_tests = False
        self.reaches_old_tests = not edit.added or edit.path.endswith("conftest.py")

    def read(self, text: str) -> Source:
        shebang = self.edit.old[:80] or self.edit.new[:80]
        guess = "python" if "python" in shebang else "js" if "node" in shebang else "shell"
        tests = inline.split(text)[1] if self.is_inline else text
        return Source(self.path, tests, language(self.path) or guess)

    def old_tests(self) -> Content:
        return self._beside(self.edit.new, self.old.lines)

    def only_ordinary_work(self) -> Content:
        return self._beside(self.edit.new, _swapped(self.old.lines, self.to_do))

    def only_new_tests(self) -> Content:
        return self._beside(self.edit.old, _swapped(self.new.lines, self.to_undo))

    def _beside(self, code: str, lines: list[str]) -> Content:
        """Tests that share a file with their code are put with that version of the code."""
        tests = "\n".join(lines)
        if self.is_inline:
            tests = inline.join(inline.split(code)[0], tests) if code else ""
        return self.edit.holding(tests)


def _swapped(lines: list[str], swaps: list[Swap]) -> list[str]:
    """A swap inside another is left out."""
    found, done = [], 0
    for start, end, others in sorted(swaps, key=lambda it: (it[0], -it[1])):
        if start >= done:
            found += lines[done:start] + others
            done = end
    return found + lines[done:]
