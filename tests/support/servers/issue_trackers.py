"""Local servers that give the documented replies of GitHub Issues, GitLab and Linear, and the
same handles on a real Gitea. A test plays the people through those handles."""

import re
from datetime import UTC, datetime, timedelta
from itertools import count
from types import SimpleNamespace
from urllib.parse import unquote

from tests.support.servers.code_hosts import TOOL, CodeHost, route
from tests.support.servers.gitea import BOT, MAINTAINER, OUTSIDER


class LocalTracker(CodeHost):
    """Pages are of two, so that every list has several."""

    source, page_size = "acme/shop", 2

    def __init__(self):
        self.issues, self.known_labels, self._ticks = {}, set(), count()
        self.down = False
        self.lose_reply_to = None  # a comment with this text is stored, but answered with 502
        super().__init__()

    def answer(self, request):
        request.query.pop("per_page", None)
        return (503, b"<html>Unavailable</html>") if self.down else self.serve(request)

    def serve(self, request):
        return super().answer(request)

    def now(self):
        moment = datetime.now(UTC) + timedelta(seconds=next(self._ticks))
        return moment.strftime("%Y-%m-%dT%H:%M:%SZ")

    def name_of(self, user):
        return user

    def key(self, number):
        return f"{self.source}#{number}"

    def stop(self):
        self.down = True

    def start(self):
        self.down = False

    def open(self, title, body, user=MAINTAINER):
        number, now = len(self.issues) + 1, self.now()
        fields = {"labels": [], "events": [], "blockers": [], "state": "open", "priority": 0}
        self.issues[number] = SimpleNamespace(
            number=number, title=title, body=body, author=user, created=now, updated=now, **fields
        )
        return number

    def happen(self, number, kind, user, **facts):
        issue = self.issues[number]
        issue.updated = self.now()
        event = SimpleNamespace(id=next(self._ids), kind=kind, user=user, at=issue.updated, **facts)
        issue.events.append(event)
        return event

    def events(self, number, *kinds):
        return [event for event in self.issues[number].events if event.kind in kinds]

    def label(self, number, name, user=MAINTAINER):
        self.known_labels.add(name)
        if name not in self.issues[number].labels:
            self.happen(number, "labeled", user, name=name)
            self.issues[number].labels.append(name)

    def unlabel(self, number, name, user=MAINTAINER):
        self.issues[number].labels.remove(name)
        self.happen(number, "unlabeled", user, name=name)

    def edit(self, number, body, user=MAINTAINER):
        self.issues[number].body = body
        self.happen(number, "edited", user)

    def close(self, number, user=MAINTAINER):
        self.issues[number].state = "closed"
        self.happen(number, "closed", user)

    def say(self, number, text, user=MAINTAINER):
        self.happen(number, "comment", user, body=text)

    def block(self, number, by):
        self.issues[number].blockers.append(self.issues[by])

    def prioritise(self, number):
        self.label(number, "priority::high")

    def labels(self, number):
        return set(self.issues[number].labels)

    def comments(self, number):
        return [event.body for event in self.events(number, "comment")]

    def is_closed(self, number):
        return self.issues[number].state == "closed"

    def posted(self, number, text, reply):
        self.say(number, text, BOT)
        if self.lose_reply_to and self.lose_reply_to in text:
            self.lose_reply_to = None
            return 502, b"Bad Gateway"
        return reply

    def matching(self, only_open, label, since):
        return [
            issue
            for issue in reversed(self.issues.values())
            if not (only_open and issue.state == "closed") and issue.updated >= (since or "")
            if label is None or label in issue.labels
        ]


class GitHubIssues(LocalTracker):
    kind, api, prefix = "github", "/api/v3", "/repos/acme/shop"

    def shown(self, it):
        return {
            "number": it.number,
            "html_url": f"{self.url}/acme/shop/issues/{it.number}",
            "repository_url": f"{self.url}{self.api}/repos/Acme/Shop",
            "title": it.title,
            "body": it.body or None,
            "state": it.state,
            "labels": [{"name": name} for name in it.labels],
            "user": self.user(it.author),
            "comments": len(self.comments(it.number)),
            "created_at": it.created,
            "updated_at": it.updated,
        }

    @route("GET", "/issues")
    def _list(self, request):
        query = request.query
        found = self.matching(query["state"] == "open", query.get("labels"), query.get("since"))
        shown = list(map(self.shown, found))
        pulls = [it | {"number": 900 + it["number"], "pull_request": {"url": "x"}} for it in shown]
        return self.page(request, shown + pulls[:1])

    @route("GET", r"/issues/(\d+)")
    def _get(self, request, number):
        return 200, self.shown(self.issues[number])

    @route("PATCH", r"/issues/(\d+)")
    def _update(self, request, number):
        assert request.body == {"state": "closed"}
        self.close(number, BOT)
        return self._get(request, number)

    @route("GET", r"/issues/(\d+)/events")
    def _events(self, request, number):
        shown = [
            {"id": it.id, "event": it.kind, "actor": self.user(it.user), "created_at": it.at}
            | ({"label": {"name": it.name}} if "label" in it.kind else {})
            for it in self.events(number, "labeled", "unlabeled", "closed")
        ]
        return self.page(request, shown)

    @route("POST", "/api/graphql")
    def _edits(self, request):
        issue = self.issues[request.body["variables"]["number"]]
        edits = [(it.at, it.user) for it in self.events(issue.number, "edited")[::-1]]
        edits += [(issue.created, issue.author)] if edits else []
        nodes = [{"editedAt": at, "editor": {"login": user}} for at, user in edits]
        page = {"nodes": nodes, "pageInfo": {"hasNextPage": False}}
        return 200, {"data": {"repository": {"issue": {"userContentEdits": page}}}}

    @route("GET", r"/issues/(\d+)/dependencies/blocked_by")
    def _blockers(self, request, number):
        return self.page(request, list(map(self.shown, self.issues[number].blockers)))

    @route("GET", r"/issues/(\d+)/comments")
    def _comments(self, request, number):
        said = self.events(number, "comment")
        shown = [{"id": it.id, "body": it.body, "user": self.user(it.user)} for it in said]
        return self.page(request, shown)

    @route("POST", r"/issues/(\d+)/comments")
    def _comment(self, request, number):
        return self.posted(number, request.body["body"], (201, {}))

    @route("GET", "/labels")
    def _labels(self, request):
        return self.page(request, [{"name": name} for name in sorted(self.known_labels)])

    @route("POST", "/labels")
    def _new_label(self, request):
        self.known_labels.add(request.body["name"])
        return 201, request.body

    @route("POST", r"/issues/(\d+)/labels")
    def _label(self, request, number):
        for name in request.body["labels"]:
            self.label(number, name, BOT)
        return 200, []

    @route("DELETE", r"/issues/(\d+)/labels/(.+)")
    def _unlabel(self, request, number, name):
        if unquote(name) not in self.labels(number):
            return 404, {"message": "Label does not exist"}
        self.unlabel(number, unquote(name), BOT)
        return 200, []

    @route("GET", r"/collaborators/(.+)/permission")
    def _permission(self, request, login):
        return 200, {"permission": "read" if login == OUTSIDER else "write"}


class GitLabIssues(LocalTracker):
    kind, api, prefix = "gitlab", "/api/v4", "/projects/acme%2Fweb%2Fshop"
    source = "acme/web/shop"

    def shown(self, it):
        return {
            "iid": it.number,
            "web_url": f"{self.url}/{self.source}/-/issues/{it.number}",
            "references": {"full": self.key(it.number)},
            "title": it.title,
            "description": it.body or None,
            "state": "opened" if it.state == "open" else "closed",
            "labels": it.labels,
            "author": self.user(it.author),
            "user_notes_count": len(self.comments(it.number)),
            "created_at": it.created,
            "updated_at": it.updated,
        }

    @route("GET", "/issues")
    def _list(self, request):
        get = request.query.get
        found = self.matching(get("state") == "opened", get("labels"), get("updated_after"))
        return self.page(request, list(map(self.shown, found)))

    @route("GET", r"/issues/(\d+)")
    def _get(self, request, number):
        return 200, self.shown(self.issues[number])

    @route("PUT", r"/issues/(\d+)")
    def _update(self, request, number):
        assert set(request.body) <= {"add_labels", "remove_labels", "state_event"}
        for field, change in (("add_labels", self.label), ("remove_labels", self.unlabel)):
            for name in filter(None, request.body.get(field, "").split(",")):
                change(number, name, BOT)
        if request.body.get("state_event") == "close":
            self.close(number, BOT)
        return self._get(request, number)

    @route("GET", r"/issues/(\d+)/resource_label_events")
    def _events(self, request, number):
        shown = [
            {"id": it.id, "user": self.user(it.user), "created_at": it.at}
            | {"action": "add" if it.kind == "labeled" else "remove", "label": {"name": it.name}}
            for it in self.events(number, "labeled", "unlabeled")
        ]
        return self.page(request, shown)

    @route("GET", r"/issues/(\d+)/links")
    def _links(self, request, number):
        issue = self.issues[number]
        shown = [self.shown(it) | {"link_type": "is_blocked_by"} for it in issue.blockers]
        blocked = [it for it in self.issues.values() if issue in it.blockers]
        return 200, shown + [self.shown(it) | {"link_type": "blocks"} for it in blocked]

    @route("GET", r"/issues/(\d+)/notes")
    def _notes(self, request, number):
        shown = [
            {"id": it.id, "author": self.user(it.user), "updated_at": it.at}
            | {
                "system": it.kind == "edited",
                "body": vars(it).get("body", "changed the description"),
            }
            for it in self.events(number, "comment", "edited")
        ]
        return self.page(request, shown if request.query.get("sort") == "asc" else shown[::-1])

    @route("POST", r"/issues/(\d+)/notes")
    def _note(self, request, number):
        if re.search("^/close", request.body["body"], re.MULTILINE):  # a quick action
            self.close(number, BOT)
        return self.posted(number, request.body["body"], (201, {}))

    @route("POST", "/labels")
    def _new_label(self, request):
        if request.body["name"] in self.known_labels:
            return 409, {"message": "Label already exists"}
        self.known_labels.add(request.body["name"])
        return 201, request.body

    @route("GET", r"/members/all/(\d+)")
    def _member(self, request, user_id):
        return 200, {"access_level": 20 if user_id == self.user(OUTSIDER)["id"] else 30}

    @route("GET", r"/users/(\d+)")
    def _one_user(self, request, user_id):
        return 200, {"id": user_id, "bot": user_id == self.user(TOOL)["id"]}


class LinearIssues(LocalTracker):
    kind, source = "linear", "ENG"
    STATES = (
        ("Todo", "unstarted"),
        ("In Progress", "started"),
        ("In Review", "started"),
        ("QA", "started"),
        ("Done", "completed"),
    )

    def name_of(self, user):
        return f"{user}@example.com"

    def key(self, number):
        return f"ENG-{number}"

    def prioritise(self, number):
        self.issues[number].priority = 2

    def delete(self, number):
        self.issues[number].state = "deleted"
        self.happen(number, "deleted", MAINTAINER)

    def workflow_state(self, number):
        return self.events(number, "moved")[-1].name

    def serve(self, request):
        if request.headers["Authorization"] != self.token:
            return 400, {"errors": [{"message": "Authentication required, not authenticated"}]}
        operation = re.match(r"(?:query|mutation) (\w+)", request.body["query"])[1]
        if operation == "Comment":
            given = request.body["variables"]["input"]
            return self.posted(self._number(given["issueId"]), given["body"], (200, {"data": {}}))
        answer, self._query = getattr(self, f"_{operation.lower()}"), request.body["query"]
        return 200, {"data": answer(self._query, **request.body["variables"])}

    def person(self, name):
        user = {"email": self.name_of(name), "active": True}
        user |= {"guest": name == OUTSIDER, "app": name == TOOL}
        return {field: it for field, it in user.items() if re.search(rf"\b{field}\b", self._query)}

    def shown(self, it):
        return {
            "id": f"uuid-{it.number}",
            "identifier": self.key(it.number),
            "url": f"{self.url}/acme/issue/{self.key(it.number)}",
            "title": it.title,
            "description": it.body or None,
            "priority": it.priority,
            "createdAt": it.created,
            "updatedAt": it.updated,
            "archivedAt": it.updated if it.state == "deleted" else None,
            "state": {"type": "completed" if it.state == "closed" else "unstarted"},
            "creator": self.person(it.author),
            "labels": {"nodes": [{"id": f"id-{name}", "name": name} for name in it.labels]},
        }

    def _number(self, issue_id):
        return int(issue_id.removeprefix("uuid-"))

    def _connection(self, nodes, after):
        start = int(after or 0)
        end = start + self.page_size
        info = {"hasNextPage": end < len(nodes), "endCursor": str(end)}
        return {"nodes": nodes[start:end], "pageInfo": info}

    def _issues(self, query, filter, archived, after):
        label = filter["labels"]["some"]["name"]["eqIgnoreCase"] if "labels" in filter else None
        found = self.matching("state" in filter, label, filter.get("updatedAt", {}).get("gte"))
        found = [it for it in found if archived or it.state != "deleted"]
        return {"issues": self._connection(list(map(self.shown, found)), after)}

    def _issue(self, query, id):
        return {"issue": self.shown(self.issues[self._number(id)])}

    def _listing(self, query, id, after):
        number, name = self._number(id), re.search(r"(\w+)\(first: \d+, after", query)[1]
        nodes = {
            "comments": [
                {
                    "id": str(it.id),
                    "body": it.body,
                    "createdAt": it.at,
                    "user": self.person(it.user),
                }
                for it in self.events(number, "comment")
            ],
            "inverseRelations": [
                {"type": "blocks", "issue": self.shown(it)} for it in self.issues[number].blockers
            ],
            "history": [
                {"id": str(it.id), "createdAt": it.at, "updatedAt": it.at, "toTitle": None}
                | {"actor": self.person(it.user), "descriptionUpdatedBy": None}
                | {"addedLabels": [{"name": it.name}] if it.kind == "labeled" else None}
                | {"updatedDescription": it.kind == "edited" or None}
                for it in self.events(number, "labeled", "unlabeled", "edited")
            ],
        }
        return {"issue": {name: self._connection(nodes[name][::-1], after)}}

    def _team(self, query, key):
        states = [
            {"id": f"id-{name}", "name": name, "type": kind, "position": position}
            for position, (name, kind) in enumerate(self.STATES)
        ]
        team = {"id": "team", "states": {"nodes": states[::-1]}}
        return {"teams": {"nodes": [team] if key == self.source else []}}

    def _labels(self, query, name):
        ours = [{"id": f"id-{name}", "team": {"id": "team"}}] if name in self.known_labels else []
        return {"issueLabels": {"nodes": [{"id": "theirs", "team": {"id": "other"}}, *ours]}}

    def _newlabel(self, query, input):
        self.known_labels.add(input["name"])
        return {"issueLabelCreate": {"issueLabel": {"id": f"id-{input['name']}"}}}

    def _update(self, query, id, input):
        number = self._number(id)
        for field, change in (("addedLabelIds", self.label), ("removedLabelIds", self.unlabel)):
            for label_id in input.get(field, ()):
                change(number, label_id.removeprefix("id-"), BOT)
        if name := input.get("stateId", "").removeprefix("id-"):
            self.happen(number, "moved", BOT, name=name)
            if name == "Done":
                self.close(number, BOT)
        return {"issueUpdate": {"success": True}}


class GiteaIssues:
    kind = "gitea"

    def __init__(self, repository):
        self.api, self.source, self.token = repository.api, repository.path, repository.token
        self.url, self.comments = repository.server.url, repository.comments
        self.stop, self.start = repository.server.stop, repository.server.start

    def name_of(self, user):
        return user

    def key(self, number):
        return f"{self.source}#{number}"

    def open(self, title, body, user=MAINTAINER):
        return self.api("POST", "/issues", {"title": title, "body": body}, user=user)["number"]

    def _label_id(self, name):
        known = [label for label in self.api("GET", "/labels") if label["name"] == name]
        return (known or [self.api("POST", "/labels", {"name": name, "color": "ffffff"})])[0]["id"]

    def label(self, number, name, user=MAINTAINER):
        self.api("POST", f"/issues/{number}/labels", {"labels": [self._label_id(name)]}, user=user)

    def unlabel(self, number, name):
        self.api("DELETE", f"/issues/{number}/labels/{self._label_id(name)}", user=MAINTAINER)

    def edit(self, number, body, user=MAINTAINER):
        self.api("PATCH", f"/issues/{number}", {"body": body}, user=user)

    def close(self, number):
        self.api("PATCH", f"/issues/{number}", {"state": "closed"}, user=MAINTAINER)

    def say(self, number, text, user=MAINTAINER):
        self.api("POST", f"/issues/{number}/comments", {"body": text}, user=user)

    def block(self, number, by):
        owner, repo = self.source.split("/")
        self.api(
            "POST", f"/issues/{number}/dependencies", {"owner": owner, "repo": repo, "index": by}
        )

    def prioritise(self, number):
        self.label(number, "Priority/High")

    def labels(self, number):
        return {label["name"] for label in self.api("GET", f"/issues/{number}/labels")}

    def is_closed(self, number):
        return self.api("GET", f"/issues/{number}")["state"] == "closed"
