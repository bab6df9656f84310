"""What issue sync needs from an outside tracker, and how its unexpected replies are reported."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TypeVar

from foreman.forges.errors import Refused, ServerDown
from foreman.forges.http import Http
from foreman.issues.config import History, Issue, IssueComment, IssueEvent, IssueSync
from foreman.model.task import TaskState

LABEL_COLOUR = "5319e7"


Found = TypeVar("Found")


class IssueTracker(ABC):
    """Lasts for one sync. Each method raises what `Http` does."""

    # How the marker of a comment of ours is written.
    marker = "<!-- {} -->"

    def __init__(self, sync: IssueSync, http: Http) -> None:
        self.sync = sync
        self.http = http

    @abstractmethod
    def prepare(self) -> None:
        """Checks the source, the token and the states, and makes the dispatch label."""

    @abstractmethod
    def labelled(self) -> Iterable[Issue]:
        """At least the open issues that have the dispatch label."""

    @abstractmethod
    def changed(self, since: datetime) -> Iterable[Issue]:
        """Open or closed."""

    @abstractmethod
    def issue(self, issue_id: str) -> Issue: ...

    @abstractmethod
    def history(self, issue: Issue) -> History: ...

    @abstractmethod
    def blockers(self, issue: Issue) -> list[str]:
        """The keys of the open issues that block it."""

    @abstractmethod
    def remarks(self, issue_id: str) -> list[IssueComment]:
        """Oldest first."""

    @abstractmethod
    def may_write(self, name: str) -> bool:
        """For a name that this tracker has given out."""

    @abstractmethod
    def comment(self, issue_id: str, body: str) -> None: ...

    @abstractmethod
    def show(
        self, issue_id: str, state: TaskState | None, add: Collection[str], remove: Collection[str]
    ) -> None:
        """Changes its labels, and moves it to the workflow state that stands for `state`."""


class LabelledTracker(IssueTracker):
    """One whose issues are only open or closed, so that any other workflow state is a label."""

    def show(
        self, issue_id: str, state: TaskState | None, add: Collection[str], remove: Collection[str]
    ) -> None:
        states = {TaskState.DONE.value: "closed", **self.sync.states}
        closes = states.get(state or "", "").lower() == "closed"
        labels = {key: name for key, name in states.items() if name.lower() not in ("closed", "")}
        wanted = [*add, *([labels[state]] if state and state in labels else [])]
        unwanted = {name.lower() for name in (*remove, *labels.values())}
        unwanted -= {name.lower() for name in wanted}
        issue = self.issue(issue_id)
        self.relabel(
            issue_id,
            [name for name in wanted if not issue.wears(name)],
            [name for name in issue.labels if name.lower() in unwanted],
        )
        if closes and issue.open:
            self.close(issue_id)

    @abstractmethod
    def relabel(self, issue_id: str, add: Collection[str], remove: Collection[str]) -> None: ...

    @abstractmethod
    def close(self, issue_id: str) -> None: ...


def latest(labellings: Iterable[IssueEvent], issue: Issue) -> IssueEvent:
    """A label that came with the issue may have no event of its own."""
    return max(
        [IssueEvent(issue.author, issue.created_at, "created"), *labellings][::-1], key=_when
    )


def _when(issue_event: IssueEvent) -> datetime:
    return issue_event.at


def moment(written: str) -> datetime:
    return datetime.fromisoformat(written)


@contextmanager
def understanding_replies() -> Iterator[None]:
    """A server that is not the tracker it was said to be answers in some other shape."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise ServerDown(f"Its reply is not in the shape that was expected ({error!r}).") from error


def unless_refused(request: Callable[[], Found], *statuses: int) -> Found | None:
    """None for a refusal that only means that the thing is not there."""
    try:
        return request()
    except Refused as refusal:
        if refusal.status in statuses:
            return None
        raise
