"""A self-managed GitLab's REST API, as far as the Foreman uses it, for a project in a subgroup."""

import re

from tests.support.servers.code_hosts import ACCOUNTS, TOOL, CodeHost, route
from tests.support.servers.gitea import BOT, OUTSIDER, STATES, USERS


class LocalGitLab(CodeHost):
    kind, path, api, page_size = "gitlab", "acme/web/shop", "/api/v4", 20
    prefix = "/projects/acme%2Fweb%2Fshop"
    forbidden = {"error": "insufficient_scope", "scope": "api"}  # noqa: RUF012

    def __init__(self, origin=None):
        self.quick_actions, self.pipelines, self.parents = [], [], {}
        super().__init__(origin)

    def shown(self, pull):
        return {
            "id": 9000 + pull.number,
            "iid": pull.number,
            "web_url": f"{self.url}/{self.path}/-/merge_requests/{pull.number}",
            "state": "opened" if pull.state == "open" else pull.state,
            "title": pull.title,
            "description": pull.body,
            "draft": pull.title.startswith("Draft:"),
            "source_branch": pull.head,
            "target_branch": pull.base,
            "source_project_id": 1 + pull.fork,
            "target_project_id": 1,
            "sha": self.sha_of(pull.head),
            "reviewers": list(map(self.user, pull.reviewers)),
            "updated_at": pull.updated_at,
            "merged_at": pull.merged_at,
        }

    def _obey(self, text):
        self.quick_actions += re.findall(r"(?m)^/\w+", text.replace("\r", ""))
        return text

    @route("GET", "")
    def _project(self, request):
        access = {"project_access": None, "group_access": {"access_level": 30}}
        return 200, {"archived": False, "permissions": access}

    @route("GET", "/users")
    def _users(self, request):
        return 200, [self.user(name) for name in USERS if name == request.query["username"]]

    @route("GET", r"/users/(\d+)")
    def _one_user(self, request, user_id):
        return 200, self.user(ACCOUNTS[user_id - 1]) | {"bot": ACCOUNTS[user_id - 1] == TOOL}

    @route("GET", "/merge_requests")
    def _list(self, request):
        query, pulls = request.query, list(self.pulls.values())[::-1]
        if query.get("state") == "opened":
            pulls = [pull for pull in pulls if pull.state == "open"]
        pulls = [pull for pull in pulls if pull.head == query.get("source_branch", pull.head)]
        if query.get("order_by") == "updated_at":
            pulls.sort(key=lambda pull: pull.updated_at, reverse=query.get("sort") != "asc")
        return self.page(request, list(map(self.shown, pulls)))

    @route("POST", "/merge_requests")
    def _create(self, request):
        if "source_branch" not in request.body:
            return 400, {"error": "title is missing, source_branch is missing"}
        head, base = request.body["source_branch"], request.body["target_branch"]
        if self.is_open(head):
            said = "Another open merge request already exists for this source branch: !1"
            return 409, {"message": [said]}
        if len(request.body["title"]) > 255:
            return 400, {"message": {"title": ["is too long (maximum is 255 characters)"]}}
        body = self._obey(request.body["description"])
        return 201, self.shown(self.new_pull(head, base, request.body["title"], body))

    @route("GET", r"/merge_requests/(\d+)")
    def _get(self, request, number):
        if number not in self.pulls:
            return 404, {"message": "404 Not found"}
        pull = self.pulls[number]
        return 200, self.shown(pull) | {"head_pipeline": self.head_pipeline(pull)}

    def head_pipeline(self, pull):
        """The last to be started, or given a status, for its commit or a merge of that."""
        sha = self.sha_of(pull.head)
        its = (it for it in self.pipelines[::-1] if sha in self.parents.get(it["sha"], [it["sha"]]))
        return next(its, None)

    def pipeline(self, sha, source):
        """The commit's newest, or else a new one."""
        if not (found := [it for it in self.pipelines if it["sha"] == sha]):
            found = [{"id": next(self._ids), "sha": sha, "source": source}]
        self.pipelines = [it for it in self.pipelines if it is not found[-1]] + found[-1:]
        return found[-1]

    def merged_result(self, sha):
        """The commit that a merged-results pipeline runs on."""
        merge = self.push(f"merge of {sha}")
        self.parents[merge] = [self.sha_of(self.default_branch), sha]
        return merge

    @route("PUT", r"/merge_requests/(\d+)")
    def _update(self, request, number):
        pull, given = self.touch(number), request.body
        pull.title = given.get("title", pull.title)
        pull.base = given.get("target_branch", pull.base)
        pull.body = self._obey(given.get("description", pull.body))
        pull.state = {"reopen": "open", "close": "closed"}.get(given.get("state_event"), pull.state)
        if "reviewer_ids" in given:
            pull.reviewers = [USERS[user_id - 1] for user_id in given["reviewer_ids"]]
            self.note(number, BOT, "requested review", system=True)
        return 200, self.shown(pull)

    @route("GET", r"/merge_requests/(\d+)/notes")
    def _notes(self, request, number):
        order = 1 if request.query.get("sort") == "asc" else -1
        return self.page(request, self.pulls[number].comments[::order])

    @route("POST", r"/merge_requests/(\d+)/notes")
    def _note(self, request, number):
        return 201, self.note(number, BOT, self._obey(request.body["body"]))

    @route("PUT", r"/merge_requests/\d+/notes/(\d+)")
    def _edit(self, request, note_id):
        return self.edit_note(note_id, self._obey(request.body["body"]))

    @route("POST", "/uploads")
    def _upload(self, request):
        name = re.search(rb'name="file"; filename="(.+?)"', request.body)[1].decode()
        url = f"/uploads/{next(self._ids)}/{name}"
        return 201, {"alt": name, "url": url, "markdown": f"![{name}]({url})"}

    @route("GET", r"/members/all/(\d+)")
    def _member(self, request, user_id):
        return 200, {"access_level": 20 if ACCOUNTS[user_id - 1] == OUTSIDER else 30}

    @route("POST", r"/statuses/(\w+)")
    def _set_status(self, request, sha):
        if request.body["state"] not in ("pending", "running", "success", "failed", "canceled"):
            return 400, {"error": "state does not have a valid value"}
        name, state = request.body["name"], request.body["state"]
        if state == self.status(sha, name) == "pending":
            return 400, {"message": "Cannot transition status via :enqueue from :pending"}
        self.check(sha, name, None if state == "pending" else state == "success", source="external")
        return 201, {}

    @route("GET", r"/repository/commits/([^/]+)")
    def _commit(self, request, ref):
        return 200, {
            "id": self.sha_of(ref.replace("%2F", "/")),
            "parent_ids": self.parents.get(ref, []),
        }

    @route("GET", r"/repository/commits/([^/]+)/statuses")
    def _statuses(self, request, sha):
        its = [it for it in self.statuses if it["key"][0] == sha]
        if wanted := request.query.get("pipeline_id"):
            its = [it for it in its if it["pipeline_id"] == int(wanted)]
        return self.page(request, its)

    @route("GET", r"/jobs/(\d+)/trace")
    def _trace(self, request, job):
        return 200, self.logs[job].encode()

    def review(self, number, user, text, inline=(), approve=False):
        if approve:
            self.note(number, user, "approved this merge request", system=True)
            return
        self.note(number, user, text)
        for path, line, body in inline:
            self.note(number, user, body, position={"new_path": path, "new_line": line})

    def check(self, sha, name, passed, log="", source="push"):
        job = next(self._ids)
        self.logs[job] = log
        self.statuses.append(
            {
                "key": (sha, name),
                "state": STATES[passed],
                "id": job,
                "pipeline_id": self.pipeline(sha, source)["id"],
                "name": name,
                "status": STATES[passed].replace("failure", "failed"),
                "allow_failure": False,
                "description": None,
                "target_url": None,
            }
        )
