"""What a code host's own CI says of a commit."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum

LONGEST_WAIT = timedelta(minutes=30)


class CiState(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    PENDING = "pending"  # or not yet read
    # These hold nothing.
    OVERDUE = "overdue"  # pending for longer than LONGEST_WAIT
    ABSENT = "absent"
    NOT_READ = "not_read"  # as it is not, unless the Task is in review
    UNREADABLE = "unreadable"
    RED_ON_BASE = "red_on_base"


_WORDS = {
    CiState.PASSED: "passed",
    CiState.FAILED: "failed",
    CiState.PENDING: "pending",
    CiState.OVERDUE: "still pending after 30 minutes",
    CiState.ABSENT: "none reported",
    CiState.NOT_READ: "not checked",
    CiState.UNREADABLE: "could not be read",
    CiState.RED_ON_BASE: "red on the base too",
}


@dataclass(frozen=True)
class Ci:
    state: CiState
    # The names of the checks that failed, which are the code host's text.
    failed: Sequence[str] = ()

    def after(self, waited: timedelta) -> "Ci":
        overdue = self.state == CiState.PENDING and waited >= LONGEST_WAIT
        return Ci(CiState.OVERDUE) if overdue else self

    def __str__(self) -> str:
        return _WORDS[self.state] + (f" ({', '.join(self.failed)})" if self.failed else "")
