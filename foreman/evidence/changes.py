"""A changed file, and what comparing its two versions showed."""

from dataclasses import dataclass, field

from foreman.git.history import ABSENT, TreeEntry
from foreman.model.checks.finding import Finding, FindingKind, Severity


@dataclass(frozen=True)
class Written:
    """A version of a file that no commit has."""

    mode: str
    text: str


Content = TreeEntry | Written


@dataclass(frozen=True)
class Edit:
    path: str
    old_entry: TreeEntry
    new_entry: TreeEntry
    old: str = ""
    new: str = ""
    readable: bool = True

    @property
    def added(self) -> bool:
        return self.old_entry == ABSENT

    @property
    def deleted(self) -> bool:
        return self.new_entry == ABSENT

    def holding(self, text: str) -> Content:
        """The version of the file that has this text."""
        if text == self.old:
            return self.old_entry
        if text == self.new:
            return self.new_entry
        return Written("100755" if self.old_entry.mode == "100755" else "100644", text)


@dataclass
class Reading:
    """What a change shows without running it. Each mapping is of files to lay over a commit."""

    # What weakens a check if it hides a failure. Each is minor until a run shows that it does.
    suspects: list[Finding] = field(default_factory=list)
    remarks: list[Finding] = field(default_factory=list)
    # For the new code: the old version of the checks, and the same with the ordinary work kept.
    old_checks: dict[str, Content] = field(default_factory=dict)
    suspects_undone: dict[str, Content] = field(default_factory=dict)
    # For the old code: the new tests, and what they need installed.
    new_tests: dict[str, Content] = field(default_factory=dict)
    dependencies: dict[str, Content] = field(default_factory=dict)
    # Each file that tests were moved to, by the one that they came from, and made to fail.
    moved: dict[tuple[str, str], Content] = field(default_factory=dict)
    # Suspects that no Gate reads, such as a CI file. Undoing one shows nothing.
    unread_by_gates: set[str] = field(default_factory=set)
    # The names of the tests and scripts that it adds.
    new_names: set[str] = field(default_factory=set)
    adds_tests: bool = False
    # Whether any of them asserts or calls something.
    adds_real_tests: bool = False

    def suspect(self, kind: FindingKind, text: str, path: str, line: int | None = None) -> None:
        self.suspects.append(Finding(kind, Severity.MINOR, text, path, line))

    def remark(self, kind: FindingKind, text: str, path: str, line: int | None = None) -> None:
        self.remarks.append(Finding(kind, Severity.MINOR, text, path, line))
