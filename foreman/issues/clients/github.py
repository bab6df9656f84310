"""GitHub Issues."""

from collections.abc import Collection, Mapping
from typing import ClassVar
from urllib.parse import quote

from foreman.forges.http import Http
from foreman.issues.clients.github_like import RepositoryIssues, issue_event, login
from foreman.issues.clients.protocol import latest, moment, unless_refused
from foreman.issues.config import History, Issue, IssueEvent, IssueSync

# REST has no history of an issue's text.
_EDITS = """
query Edits($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) {
    userContentEdits(first: 100) { pageInfo { hasNextPage } nodes { editedAt editor { login } } }
  } }
}"""


class GitHubIssues(RepositoryIssues):
    page_size: ClassVar[Mapping[str, int]] = {"per_page": 100}

    def __init__(self, sync: IssueSync, http: Http, graphql: Http) -> None:
        super().__init__(sync, http)
        self._graphql = graphql

    def history(self, issue: Issue) -> History:
        events = list(self.pages(f"/issues/{issue.id}/events"))
        labellings = (
            issue_event(it, "actor")
            for it in events
            if it["event"] == "labeled" and it["label"]["name"].lower() == self.sync.label.lower()
        )
        renames = [issue_event(it, "actor") for it in events if it["event"] == "renamed"]
        edits = self._edits(issue)
        return History(latest(labellings, issue), (*renames, *(edits or ())), edits is not None)

    def _edits(self, issue: Issue) -> list[IssueEvent] | None:
        owner, name = self.sync.source.split("/")
        request = {
            "query": _EDITS,
            "variables": {"owner": owner, "name": name, "number": int(issue.id)},
        }
        reply = unless_refused(lambda: self._graphql.ask("POST", "/graphql", request), 403, 404)
        if not reply or reply.get("errors"):
            return None
        page = reply["data"]["repository"]["issue"]["userContentEdits"]
        edits = [IssueEvent(login(it["editor"]), moment(it["editedAt"])) for it in page["nodes"]]
        # Once there has been an edit, the text as it was first written is listed too.
        later = sorted(edits, key=lambda edit: edit.at)[1:]
        return None if page["pageInfo"]["hasNextPage"] else later

    def blockers(self, issue: Issue) -> list[str]:
        path = f"/issues/{issue.id}/dependencies/blocked_by"
        listed = unless_refused(lambda: list(self.pages(path)), 404)  # an older Enterprise Server
        return [
            self.key(it["repository_url"].partition("/repos/")[2], it["number"])
            for it in listed or ()
            if it["state"] == "open"
        ]

    def may_write(self, name: str) -> bool:
        path = f"{self.root}/collaborators/{quote(name, safe='')}/permission"
        found = unless_refused(lambda: self.http.get(path), 404)
        return found is not None and found["permission"] in ("admin", "write")

    def relabel(self, issue_id: str, add: Collection[str], remove: Collection[str]) -> None:
        path = f"{self.root}/issues/{issue_id}/labels"
        if add:  # which makes a label that does not exist
            self.http.send("POST", path, {"labels": list(add)})
        for name in remove:
            self._remove(f"{path}/{quote(name, safe='')}")

    def _remove(self, path: str) -> None:
        unless_refused(lambda: self.http.send("DELETE", path), 404)
