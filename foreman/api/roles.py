"""Tokens' roles, and what each may ask of the API."""

from dataclasses import dataclass
from enum import StrEnum


class Role(StrEnum):
    """Each may do all that those before it may."""

    VIEWER = "viewer"
    SUBMITTER = "submitter"
    ADMIN = "admin"

    def covers(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)


@dataclass(frozen=True)
class TokenHolder:
    name: str
    role: Role


# Giving the fleet work, and steering that work. Whatever else changes something is an admin's.
_SUBMITTERS = {
    *("Submit", "PauseRun", "ResumeRun", "CancelRun", "StartCheck", "PreviewPrompt"),
    *("MarkTaskDone", "RetryTask", "CancelTask", "SteerTask", "AttachTask", "ReleaseTask"),
    *("CreateTask", "UpdateTask", "FileTasks", "AddComment", "AddMemory"),
    *("CreateInitiative", "UpdateInitiative", "OpenPlanning", "GrantRepairs", "TakeOverBranch"),
    *("StartFeature", "AnswerFeature", "SteerFeature", "ContinueFeature", "ResumeFeature"),
    *("RecoverFeature", "CancelFeature", "CleanUpFeature", "RecheckTask", "DropTask"),
    "NoteCheckout",
}
_ADMINS_READ = {"ListTokens"}
JOIN = "JoinFleet"


def only_reads(method: str) -> bool:
    return method.startswith(("Get", "List"))


def role_needed(method: str) -> Role:
    if only_reads(method) and method not in _ADMINS_READ:
        return Role.VIEWER
    return Role.SUBMITTER if method in _SUBMITTERS else Role.ADMIN


@dataclass
class CallLimit:
    """A token bucket: a minute's calls at once, and then as fast as it refills."""

    per_minute: int
    spent: float = 0
    at: float = 0

    def spend(self, now: float) -> float:
        """Zero if the call may go ahead, or else the seconds until one may."""
        per_second = self.per_minute / 60
        self.spent, self.at = max(0, self.spent - (now - self.at) * per_second), now
        if (excess := self.spent + 1 - self.per_minute) > 0:
            return excess / per_second
        self.spent += 1
        return 0
