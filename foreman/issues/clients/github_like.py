"""What Gitea's issues API has in common with GitHub's, on which it was modelled."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, ClassVar

from foreman.issues.clients.protocol import LABEL_COLOUR, LabelledTracker, moment
from foreman.issues.config import Issue, IssueComment, IssueEvent
from foreman.text import rfc3339


class RepositoryIssues(LabelledTracker):
    page_size: ClassVar[Mapping[str, int]]

    @property
    def root(self) -> str:
        return f"/repos/{self.sync.source}"

    def prepare(self) -> None:
        next(iter(self.labelled()), None)
        self.labels([self.sync.label])

    def labelled(self) -> Iterable[Issue]:
        return self._issues(state="open", labels=self.sync.label)

    def changed(self, since: datetime) -> Iterable[Issue]:
        return self._issues(state="all", since=rfc3339(since))

    def issue(self, issue_id: str) -> Issue:
        return self._issue(self.http.get(f"{self.root}/issues/{issue_id}"))

    def remarks(self, issue_id: str) -> list[IssueComment]:
        listed = self.pages(f"/issues/{issue_id}/comments")
        return [IssueComment(str(it["id"]), login(it["user"]), it["body"] or "") for it in listed]

    def comment(self, issue_id: str, body: str) -> None:
        self.http.send("POST", f"{self.root}/issues/{issue_id}/comments", {"body": body})

    def close(self, issue_id: str) -> None:
        self.http.send("PATCH", f"{self.root}/issues/{issue_id}", {"state": "closed"})

    def labels(self, names: Iterable[str]) -> list[Any]:
        """The repository's labels of these names, made if need be."""
        known = {label["name"].lower(): label for label in self.pages("/labels")}
        return [
            known.get(name.lower())
            or self.http.send("POST", f"{self.root}/labels", {"name": name, "color": LABEL_COLOUR})
            for name in names
        ]

    def pages(self, path: str, **query: Any) -> Iterable[Any]:
        options: dict[str, Any] = {**self.page_size, **query}
        return self.http.pages(self.root + path, **options)

    def key(self, repository: str, number: int) -> str:
        """Spelt one way for this source, however the server spells it."""
        ours = repository.lower() == self.sync.source.lower()
        return f"{self.sync.source if ours else repository}#{number}"

    def _issues(self, **query: str) -> Iterable[Issue]:
        return (
            self._issue(it) for it in self.pages("/issues", **query) if not it.get("pull_request")
        )

    def _issue(self, it: Any) -> Issue:
        return Issue(
            id=str(it["number"]),
            key=self.key(self.sync.source, it["number"]),
            url=it["html_url"],
            title=it["title"],
            body=it["body"] or "",
            labels=tuple(label["name"] for label in it["labels"] or ()),
            open=it["state"] == "open",
            author=login(it["user"]),
            created_at=moment(it["created_at"]),
            updated_at=moment(it["updated_at"]),
            comments=it["comments"],
        )


def login(user: Any) -> str:
    return str(user["login"]) if user else ""


def issue_event(event: Any, who: str) -> IssueEvent:
    return IssueEvent(login(event[who]), moment(event["created_at"]), str(event["id"]))
