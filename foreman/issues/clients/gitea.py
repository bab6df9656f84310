"""Gitea's issues."""

import re
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import ClassVar
from urllib.parse import quote

from foreman.errors import BadInput
from foreman.forges.errors import Refused, ServerDown
from foreman.forges.http import Http
from foreman.issues.clients.github_like import RepositoryIssues, issue_event, login
from foreman.issues.clients.protocol import latest, moment, unless_refused
from foreman.issues.config import History, Issue, IssueEvent, IssueSync


class GiteaIssues(RepositoryIssues):
    page_size: ClassVar[Mapping[str, int]] = {"limit": 50}

    def __init__(self, sync: IssueSync, http: Http, website: Http) -> None:
        super().__init__(sync, http)
        self._website = website

    def prepare(self) -> None:
        sure = self.http.get(self.root)["permissions"]["admin"] or not self._in_organisation
        if not (sure or self.sync.dispatchers):
            raise BadInput(
                "Gitea tells only an administrator who may write to an organisation's repository. "
                "Use an administrator's token, or name people with --dispatcher."
            )
        super().prepare()

    def history(self, issue: Issue) -> History:
        # Unpaged, it is whole. Paged, it has no Link header to follow.
        events = self.http.get(f"{self.root}/issues/{issue.id}/timeline") or ()
        labellings = (
            issue_event(it, "user")
            for it in events
            if it["type"] == "label" and it["body"] == "1" and it["label"]  # "1" is added
            if it["label"]["name"].lower() == self.sync.label.lower()
        )
        renames = [issue_event(it, "user") for it in events if it["type"] == "change_title"]
        edits = None if self.may_write(issue.author) else self._edits(issue)
        return History(latest(labellings, issue), (*renames, *(edits or ())), edits is not None)

    def _edits(self, issue: Issue) -> list[IssueEvent] | None:
        """The API has no history of an issue's text. The website has, for a public repository,
        but it names editors only for display, so each edit is taken to be the author's."""
        path = f"/{self.sync.source}/issues/{issue.id}/content-history/list"
        try:
            # Newest first, and the last is the text as it was first written.
            entries = (self._website.get(path)["results"] or [])[:-1]
        except (Refused, ServerDown):
            return None
        times = [re.findall(r'datetime="([\dT:+Z-]+)"', entry["name"]) for entry in entries]
        return (
            [IssueEvent(issue.author, moment(found[-1])) for found in times] if all(times) else None
        )

    def blockers(self, issue: Issue) -> list[str]:
        path = f"/issues/{issue.id}/dependencies"
        listed = unless_refused(lambda: list(self.pages(path)), 404)  # they can be switched off
        return [
            self.key(it["repository"]["full_name"], it["number"])
            for it in listed or ()
            if it["state"] == "open"
        ]

    def may_write(self, name: str) -> bool:
        if name not in self._assignees:
            return False
        if not self._in_organisation:
            return True
        # There, a team that may only read can be assigned too. Only an administrator may ask.
        path = f"{self.root}/collaborators/{quote(name, safe='')}/permission"
        found = unless_refused(lambda: self.http.get(path), 403, 404)
        return found is not None and found["permission"] in ("write", "admin", "owner")

    @cached_property
    def _assignees(self) -> set[str]:
        return set(map(login, self.http.get(f"{self.root}/assignees")))

    @cached_property
    def _in_organisation(self) -> bool:
        owner = self.sync.source.partition("/")[0]
        # A token that may not ask is treated as the stricter case.
        try:
            self.http.get(f"/orgs/{owner}")
        except Refused as refusal:
            return refusal.status != 404
        return True

    def relabel(self, issue_id: str, add: Collection[str], remove: Collection[str]) -> None:
        path = f"{self.root}/issues/{issue_id}/labels"
        if add:
            self.http.send("POST", path, {"labels": [label["id"] for label in self.labels(add)]})
        for label in self.http.get(path) if remove else ():
            if label["name"] in remove:
                self.http.send("DELETE", f"{path}/{label['id']}")
