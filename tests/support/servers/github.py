"""GitHub Enterprise's REST API, as far as the Foreman uses it."""

from tests.support.servers.code_hosts import CodeHost, route
from tests.support.servers.gitea import BOT, MAINTAINER, OUTSIDER, STATES


def _invalid(message):
    return 422, {"message": "Validation Failed", "errors": [{"code": "custom", "message": message}]}


class LocalGitHub(CodeHost):
    kind, path, api, prefix, page_size = "github", "acme/shop", "/api/v3", "/repos/acme/shop", 30
    drafts = True

    def __init__(self, origin=None):
        self.runs = []
        super().__init__(origin)

    def shown(self, pull):
        return {
            "number": pull.number,
            "html_url": f"{self.url}/{self.path}/pull/{pull.number}",
            "state": "open" if pull.state == "open" else "closed",
            "title": pull.title,
            "body": pull.body or None,
            "draft": pull.draft,
            "head": {
                "ref": pull.head,
                "sha": self.sha_of(pull.head),
                "repo": {"id": 1 + pull.fork},
            },
            "base": {"ref": pull.base, "repo": {"id": 1}},
            "updated_at": pull.updated_at,
            "merged_at": pull.merged_at,
        }

    @route("GET", "")
    def _repository(self, request):
        return 200, {"archived": False, "permissions": {"admin": False, "push": True, "pull": True}}

    @route("GET", "/pulls")
    def _list(self, request):
        query, pulls = request.query, list(self.pulls.values())[::-1]
        if query.get("state", "open") == "open":
            pulls = [pull for pull in pulls if pull.state == "open"]
        if ":" in query.get("head", ""):  # without its owner, it is ignored
            pulls = [p for p in pulls if f"acme:{p.head}" == query["head"] and not p.fork]
        if query.get("sort") == "updated":
            pulls.sort(key=lambda pull: pull.updated_at, reverse=query.get("direction") == "desc")
        status, pulls, headers = self.page(request, pulls)
        return status, list(map(self.shown, pulls)), headers

    @route("POST", "/pulls")
    def _create(self, request):
        if self.is_open(request.body["head"]):
            return _invalid(f"A pull request already exists for acme:{request.body['head']}.")
        if len(request.body["body"]) > 65_536 or len(request.body["title"]) > 256:
            return _invalid("body is too long (maximum is 65536 characters)")
        if request.body["draft"] and not self.drafts:
            return _invalid("Draft pull requests are not supported in this repository.")
        return 201, self.shown(self.new_pull(**request.body))

    @route("GET", r"/pulls/(\d+)")
    def _get(self, request, number):
        if number not in self.pulls:
            return 404, {"message": "Not Found"}
        return 200, self.shown(self.pulls[number])

    @route("PATCH", r"/pulls/(\d+)")
    def _update(self, request, number):
        assert set(request.body) <= {"title", "body", "state", "base"}
        return 200, self.shown(self.touch(number, **request.body))

    @route("POST", r"/pulls/(\d+)/requested_reviewers")
    def _request(self, request, number):
        if not set(request.body["reviewers"]) <= {MAINTAINER, OUTSIDER}:
            return 422, {"message": "Reviews may only be requested from collaborators."}
        self.pulls[number].reviewers += request.body["reviewers"]
        return 201, self.shown(self.touch(number))

    @route("GET", r"/issues/(\d+)/comments")
    def _comments(self, request, number):
        return self.page(request, self.pulls[number].comments)

    @route("POST", r"/issues/(\d+)/comments")
    def _comment(self, request, number):
        if len(request.body["body"]) > 65_536:
            return _invalid("Body is too long (maximum is 65536 characters)")
        return 201, self.note(number, BOT, request.body["body"])

    @route("PATCH", r"/issues/comments/(\d+)")
    def _edit(self, request, comment_id):
        return self.edit_note(comment_id, request.body["body"])

    @route("GET", r"/pulls/(\d+)/reviews")
    def _reviews(self, request, number):
        return self.page(request, [review for review, _ in self.pulls[number].reviews])

    @route("GET", r"/pulls/(\d+)/comments")
    def _inline(self, request, number):
        return self.page(request, [it for _, inline in self.pulls[number].reviews for it in inline])

    @route("GET", r"/collaborators/(.+)/permission")
    def _permission(self, request, login):
        return 200, {"permission": "read" if login == OUTSIDER else "write"}

    @route("POST", r"/statuses/(\w+)")
    def _set_status(self, request, sha):
        if len(request.body["description"]) > 140:
            return _invalid("description is too long (maximum is 140 characters)")
        self.statuses.append(request.body | {"key": (sha, request.body["context"])})
        return 201, request.body

    @route("GET", r"/commits/(.+)/status")
    def _combined(self, request, ref):
        latest = {it["context"]: it for it in self.statuses if it["key"][0] == self.sha_of(ref)}
        status, body, headers = self.page(request, list(latest.values()), "statuses")
        return status, body | {"state": "pending"}, headers

    @route("GET", r"/commits/(.+)/check-runs")
    def _check_runs(self, request, ref):
        latest = {run["name"]: run for run in self.runs if run["head_sha"] == self.sha_of(ref)}
        return self.page(request, list(latest.values()), "check_runs")

    @route("GET", r"/actions/jobs/(\d+)/logs")
    def _log(self, request, job):
        return 302, b"", {"Location": f"{self.url}/blobs/{job}"}

    @route("GET", r"/blobs/(\d+)")
    def _blob(self, request, job):
        return 200, self.logs[job].encode()

    def review(self, number, user, text, inline=(), approve=False):
        state = "APPROVED" if approve else "CHANGES_REQUESTED"
        review = {"id": next(self._ids), "user": self.user(user), "body": text, "state": state}
        comments = [
            {"pull_request_review_id": review["id"], "path": path, "line": line, "body": body}
            for path, line, body in inline
        ]
        self.touch(number).reviews.append((review, comments))

    def check(self, sha, name, passed, log=""):
        job = next(self._ids)
        self.logs[job] = log
        self.runs.append(
            {
                "id": job,
                "name": name,
                "head_sha": sha,
                "status": "in_progress" if passed is None else "completed",
                "conclusion": None if passed is None else STATES[passed],
                "html_url": f"{self.url}/{self.path}/actions/runs/1/job/{job}",
                "output": {"title": None, "summary": None, "text": None},
                "app": {"slug": "github-actions"},
            }
        )
