"""Linear, over GraphQL."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from functools import cached_property
from typing import Any

from foreman.errors import BadInput
from foreman.forges.errors import Refused
from foreman.forges.http import MAX_PAGES, Http
from foreman.issues.clients.protocol import IssueTracker, latest, moment
from foreman.issues.config import History, Issue, IssueComment, IssueEvent, IssueSync
from foreman.model.task import Priority, TaskState
from foreman.text import clip, one_line, rfc3339, suggest

_CLOSED = ["completed", "canceled", "duplicate"]
_PRIORITIES = {1: Priority.CRITICAL, 2: Priority.HIGH, 3: Priority.MEDIUM, 4: Priority.LOW}
_USUAL_STATES = {
    TaskState.RUNNING: "started",
    TaskState.DONE: "completed",
    TaskState.DROPPED: "unstarted",
}
_RATE_LIMIT_SECONDS = 60

_USER = "{ email active guest app }"
_PAGE = "pageInfo { hasNextPage endCursor }"
_STATES = "archivedAt state { type }"
_ISSUE = f"""{{ id identifier url title description priority createdAt updatedAt {_STATES}
    creator {_USER} labels(first: 50) {{ nodes {{ id name }} }} }}"""
# Small pages: Linear charges a query for what it could return, nested lists multiplied out.
_ISSUES = f"""query Issues($filter: IssueFilter, $archived: Boolean, $after: String) {{
    issues(first: 20, after: $after, filter: $filter, includeArchived: $archived) {{
    nodes {_ISSUE} {_PAGE} }} }}"""
_ONE_ISSUE = f"query Issue($id: String!) {{ issue(id: $id) {_ISSUE} }}"
_LISTS = {
    "history": f"""{{ id createdAt updatedAt actor {_USER} addedLabels {{ name }} toTitle
        updatedDescription descriptionUpdatedBy {_USER} }}""",
    "inverseRelations": f"{{ type issue {{ identifier {_STATES} }} }}",
    "comments": f"{{ id body createdAt user {_USER} }}",
}
_TEAM = """query Team($key: String!) { teams(first: 1, filter: {key: {eqIgnoreCase: $key}}) {
    nodes { id states(first: 100) { nodes { id name type position } } } } }"""
_LABELS = """query Labels($name: String!) {
    issueLabels(first: 100, filter: {name: {eqIgnoreCase: $name}}) { nodes { id team { id } } } }"""
_NEW_LABEL = """mutation NewLabel($input: IssueLabelCreateInput!) {
    issueLabelCreate(input: $input) { issueLabel { id } } }"""
_COMMENT = (
    "mutation Comment($input: CommentCreateInput!) { commentCreate(input: $input) { success } }"
)
_UPDATE = """mutation Update($id: String!, $input: IssueUpdateInput!) {
    issueUpdate(id: $id, input: $input) { success } }"""


class LinearIssues(IssueTracker):
    marker = "`{}`"  # its Markdown has no comments

    def __init__(self, sync: IssueSync, http: Http) -> None:
        super().__init__(sync, http)
        self._members: set[str] = set()

    def prepare(self) -> None:
        names = [state["name"] for state in self._team["states"]["nodes"]]
        for name in self.sync.states.values():
            if name and name.lower() not in map(str.lower, names):
                raise BadInput(f'That team has no state "{name}". {suggest(name, names)}')
        self._label_id(self.sync.label)

    def labelled(self) -> Iterable[Issue]:
        wearing = {"some": {"name": {"eqIgnoreCase": self.sync.label}}}
        return self._issues(labels=wearing, state={"type": {"nin": _CLOSED}})

    def changed(self, since: datetime) -> Iterable[Issue]:
        return self._issues(archived=True, updatedAt={"gte": rfc3339(since)})

    def issue(self, issue_id: str) -> Issue:
        return self._issue(self._ask(_ONE_ISSUE, id=issue_id)["issue"])

    def history(self, issue: Issue) -> History:
        labellings, edits = [], []
        for it in self._list(issue.id, "history"):
            added = [label["name"].lower() for label in it["addedLabels"] or ()]
            if self.sync.label.lower() in added:
                labellings.append(
                    IssueEvent(self._name(it["actor"]), moment(it["createdAt"]), it["id"])
                )
            if it["toTitle"] or it["updatedDescription"]:
                editors = it["descriptionUpdatedBy"] or [it["actor"]]
                edits += [IssueEvent(self._name(user), moment(it["updatedAt"])) for user in editors]
        # It keeps no history of an issue's first minutes.
        return History(latest(labellings, issue), tuple(edits), complete=bool(labellings))

    def blockers(self, issue: Issue) -> list[str]:
        return [
            it["issue"]["identifier"]
            for it in self._list(issue.id, "inverseRelations")
            if it["type"] == "blocks" and _is_open(it["issue"])
        ]

    def remarks(self, issue_id: str) -> list[IssueComment]:
        listed = sorted(self._list(issue_id, "comments"), key=lambda it: it["createdAt"])
        return [IssueComment(it["id"], self._name(it["user"]), it["body"]) for it in listed]

    def may_write(self, name: str) -> bool:
        return name in self._members

    def comment(self, issue_id: str, body: str) -> None:
        self._ask(_COMMENT, input={"issueId": issue_id, "body": body})

    def show(
        self, issue_id: str, state: TaskState | None, add: Collection[str], remove: Collection[str]
    ) -> None:
        it = self._ask(_ONE_ISSUE, id=issue_id)["issue"]
        worn = {label["name"].lower(): label["id"] for label in it["labels"]["nodes"]}
        change = {
            "addedLabelIds": [self._label_id(name) for name in add if name.lower() not in worn],
            "removedLabelIds": [worn[name.lower()] for name in remove if name.lower() in worn],
            # Any other state would reopen an issue that someone closed.
            "stateId": self._state_id(state) if _is_open(it) else None,
        }
        if change := {name: value for name, value in change.items() if value}:
            self._ask(_UPDATE, id=issue_id, input=change)

    def _state_id(self, state: TaskState | None) -> str | None:
        if state is None:
            return None
        name = self.sync.states.get(state, "In Review" if state == TaskState.IN_REVIEW else None)
        for it in sorted(self._team["states"]["nodes"], key=lambda it: it["position"]):
            usual = name is None and it["type"] == _USUAL_STATES.get(state)
            if usual or it["name"].lower() == (name or "").lower():
                return str(it["id"])
        return None

    @cached_property
    def _team(self) -> Any:
        for team in self._ask(_TEAM, key=self.sync.source)["teams"]["nodes"]:
            return team
        raise Refused(f'Linear shows this key no team "{self.sync.source}".', 403)

    def _label_id(self, name: str) -> str:
        for label in self._ask(_LABELS, name=name)["issueLabels"]["nodes"]:
            if label["team"] is None or label["team"]["id"] == self._team["id"]:
                return str(label["id"])
        made = self._ask(_NEW_LABEL, input={"name": name, "teamId": self._team["id"]})
        return str(made["issueLabelCreate"]["issueLabel"]["id"])

    def _issues(self, *, archived: bool = False, **wanted: object) -> Iterable[Issue]:
        wanted["team"] = {"key": {"eqIgnoreCase": self.sync.source}}
        return map(self._issue, self._nodes(_ISSUES, ["issues"], filter=wanted, archived=archived))

    def _list(self, issue_id: str, name: str) -> Iterator[Any]:
        query = f"""query Listing($id: String!, $after: String) {{ issue(id: $id) {{
            {name}(first: 25, after: $after) {{ nodes {_LISTS[name]} {_PAGE} }} }} }}"""
        return self._nodes(query, ["issue", name], id=issue_id)

    def _nodes(self, query: str, path: list[str], **variables: object) -> Iterator[Any]:
        after = None
        for _ in range(MAX_PAGES):
            page = self._ask(query, after=after, **variables)
            for name in path:
                page = page[name]
            yield from page["nodes"]
            if not page["pageInfo"]["hasNextPage"]:
                return
            after = page["pageInfo"]["endCursor"]

    def _ask(self, query: str, **variables: object) -> Any:
        try:
            reply = self.http.send("POST", "/graphql", {"query": query, "variables": variables})
        except Refused as refusal:
            raise self._sorted(str(refusal), refusal.said) from None
        if errors := reply.get("errors"):
            said = clip(one_line(str(errors[0].get("message"))), 300)
            raise self._sorted(f"Linear answered: {said}", str(errors).lower())
        return reply["data"]

    def _sorted(self, message: str, said: str) -> Refused:
        """Linear's HTTP status says little, so this gives the refusal the one that it means."""
        if "ratelimited" in said:
            self.http.hold(_RATE_LIMIT_SECONDS)
        return Refused(message, 404 if "entity not found" in said else 403, said)

    def _name(self, user: Any) -> str:
        if user and user["active"] and not (user["guest"] or user["app"]):
            self._members.add(user["email"])
        return str(user["email"]) if user else ""

    def _issue(self, it: Any) -> Issue:
        return Issue(
            id=it["id"],
            key=it["identifier"],
            url=it["url"],
            title=it["title"],
            body=it["description"] or "",
            labels=tuple(label["name"] for label in it["labels"]["nodes"]),
            open=_is_open(it),
            author=self._name(it["creator"]),
            created_at=moment(it["createdAt"]),
            updated_at=moment(it["updatedAt"]),
            priority=_PRIORITIES.get(it["priority"]),
        )


def _is_open(issue: Any) -> bool:
    """Deleting an issue archives it, in whatever state it had."""
    return issue["state"]["type"] not in _CLOSED and not issue["archivedAt"]
