"""GitLab's issues."""

from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any
from urllib.parse import quote

from foreman.forges.gitlab import is_public, is_writer
from foreman.forges.http import Http
from foreman.issues.clients.protocol import (
    LABEL_COLOUR,
    LabelledTracker,
    latest,
    moment,
    unless_refused,
)
from foreman.issues.config import History, Issue, IssueComment, IssueEvent, IssueSync
from foreman.text import rfc3339

_EDITS = ("changed the description", "changed title", "<p>changed title", "marked the checklist")


class GitLabIssues(LabelledTracker):
    def __init__(self, sync: IssueSync, http: Http) -> None:
        super().__init__(sync, http)
        self._root = f"/projects/{quote(sync.source, safe='')}"
        self._user_ids: dict[str, int] = {}

    def prepare(self) -> None:
        next(iter(self.labelled()), None)
        label = {"name": self.sync.label, "color": f"#{LABEL_COLOUR}"}
        unless_refused(lambda: self.http.send("POST", f"{self._root}/labels", label), 409)

    def labelled(self) -> Iterable[Issue]:
        return map(self._issue, self._pages("/issues", state="opened", labels=self.sync.label))

    def changed(self, since: datetime) -> Iterable[Issue]:
        return map(self._issue, self._pages("/issues", updated_after=rfc3339(since)))

    def issue(self, issue_id: str) -> Issue:
        return self._issue(self.http.get(f"{self._root}/issues/{issue_id}"))

    def history(self, issue: Issue) -> History:
        labellings = (
            IssueEvent(self._name(it["user"]), moment(it["created_at"]), str(it["id"]))
            for it in self._pages(f"/issues/{issue.id}/resource_label_events")
            if it["action"] == "add" and it["label"]
            if it["label"]["name"].lower() == self.sync.label.lower()
        )
        # Edits that follow each other closely share one note, whose `updated_at` moves.
        edits = (
            IssueEvent(self._name(it["author"]), moment(it["updated_at"]))
            for it in self._notes(issue.id)
            if it["system"] and it["body"].startswith(_EDITS)
        )
        return History(latest(labellings, issue), tuple(edits))

    def blockers(self, issue: Issue) -> list[str]:
        linked = self._pages(f"/issues/{issue.id}/links")
        return [
            self._key(*it["references"]["full"].rsplit("#", 1))
            for it in linked
            if it.get("link_type") == "is_blocked_by" and it["state"] == "opened"
        ]

    def remarks(self, issue_id: str) -> list[IssueComment]:
        return [
            IssueComment(str(it["id"]), self._name(it["author"]), it["body"])
            for it in self._notes(issue_id)
            if is_public(it)
        ]

    def may_write(self, name: str) -> bool:
        return is_writer(self.http, self._root, self._user_ids[name])

    def comment(self, issue_id: str, body: str) -> None:
        self.http.send("POST", f"{self._root}/issues/{issue_id}/notes", {"body": body})

    def relabel(self, issue_id: str, add: Collection[str], remove: Collection[str]) -> None:
        given = {"add_labels": add, "remove_labels": remove}
        if change := {field: ",".join(names) for field, names in given.items() if names}:
            self.http.send("PUT", f"{self._root}/issues/{issue_id}", change)

    def close(self, issue_id: str) -> None:
        self.http.send("PUT", f"{self._root}/issues/{issue_id}", {"state_event": "close"})

    def _notes(self, issue_id: str) -> Iterable[Any]:
        return self._pages(f"/issues/{issue_id}/notes", order_by="created_at", sort="asc")

    def _pages(self, path: str, **query: Any) -> Iterable[Any]:
        return self.http.pages(self._root + path, per_page=100, **query)

    def _key(self, project: str, number: object) -> str:
        ours = project.lower() == self.sync.source.lower()
        return f"{self.sync.source if ours else project}#{number}"

    def _name(self, user: Any) -> str:
        if not user:
            return ""
        self._user_ids[user["username"]] = user["id"]
        return str(user["username"])

    def _issue(self, it: Any) -> Issue:
        return Issue(
            id=str(it["iid"]),
            key=self._key(self.sync.source, it["iid"]),
            url=it["web_url"],
            title=it["title"],
            body=it["description"] or "",
            labels=tuple(it["labels"]),
            open=it["state"] == "opened",
            author=self._name(it["author"]),
            created_at=moment(it["created_at"]),
            updated_at=moment(it["updated_at"]),
            comments=it["user_notes_count"],
        )
