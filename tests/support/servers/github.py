"""GitHub Enterprise's REST API, as far as the Foreman uses it."""

import json
import time
from base64 import urlsafe_b64decode
from urllib.parse import unquote

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.support.servers.code_hosts import APP, CodeHost, route
from tests.support.servers.gitea import BOT, MAINTAINER, OUTSIDER, STATES

# How it refuses a push.
NO_WORKFLOW_SCOPE = (
    "refusing to allow a Personal Access Token to create or update workflow "
    "`.github/workflows/ci.yml` without `workflow` scope"
)
IN_MERGE_QUEUE = """\
error: GH006: Protected branch update failed for refs/heads/ops-1.
error: A pull request for this branch has been added to a merge queue. Branches that
are queued for merging cannot be updated. To modify this branch, dequeue the
associated pull request."""
AGAINST_A_RULESET = """\
error: GH013: Repository rule violations found for refs/heads/ops-1.
- Cannot create ref due to creations being restricted."""
TOUCHES_WORKFLOWS = "git ls-tree -r --name-only $new 2>/dev/null | grep -q ^.github/workflows/"


def _invalid(message):
    return 422, {"message": "Validation Failed", "errors": [{"code": "custom", "message": message}]}


class LocalGitHub(CodeHost):
    kind, path, api, prefix, page_size = "github", "acme/shop", "/api/v3", "/repos/acme/shop", 30
    drafts, app_id, app_key = True, "4242", None
    forbidden = {"message": "Resource not accessible by personal access token"}  # noqa: RUF012

    def __init__(self, origin=None):
        self.runs, self.check_runs, self.rules, self.app_tokens, self.me = [], [], [], [], BOT
        super().__init__(origin)

    def install_app(self):
        """Returns its private key, as GitHub hands it out. Only its tokens work from now on."""
        self.app_key, self.me = rsa.generate_private_key(65537, 2048), APP
        pem, pkcs1 = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
        return self.app_key.private_bytes(pem, pkcs1, serialization.NoEncryption()).decode()

    def accepts(self, token, path):
        if self.app_key is None:
            return token == self.token
        if not path.endswith(("/installation", "/access_tokens")):
            return token in self.app_tokens
        signed, _, signature = token.rpartition(".")
        proper = self.app_key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        claims = json.loads(urlsafe_b64decode(signed.partition(".")[2] + "=="))
        timely = claims["iat"] <= time.time() < claims["exp"] <= time.time() + 600
        return (
            urlsafe_b64decode(signature + "==") == proper
            and timely
            and claims["iss"] == self.app_id
        )

    @route("GET", "/installation")
    def _installation(self, request):
        return 200, {"id": 7, "app_slug": APP.removesuffix("[bot]")}

    @route("POST", "/app/installations/7/access_tokens")
    def _access_token(self, request):
        self.app_tokens.append(f"made-up-app-token-{next(self._ids)}")
        return 201, {"token": self.app_tokens[-1], "expires_at": self.now()}

    @route("GET", "/user")
    def _user(self, request):
        if self.me == APP:
            return 403, {"message": "Resource not accessible by integration"}
        return 200, self.user(BOT)

    @route("GET", "/rules/branches/(.+)")
    def _rules(self, request, branch):
        return self.page(request, self.rules if branch == self.default_branch else [])

    @route("GET", "/git/ref/heads/(.+)")
    def _ref(self, request, branch):
        return 200, {"object": {"sha": self.sha_of(unquote(branch))}}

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
        """Its permissions are the user's whatever the token may do, and an App is shown none."""
        may = self.me != APP
        return 200, {"archived": False, "permissions": {"admin": False, "push": may, "pull": may}}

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
        if "head" not in request.body:
            return 422, {"message": 'Invalid request.\n\n"base", "head" weren\'t supplied.'}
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
        return 201, self.note(number, self.me, request.body["body"])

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

    @route("POST", r"/statuses/([^/]+)")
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
        """Its default filter, "latest", works within each suite."""
        its = (it for it in self.check_runs if it["head_sha"] == self.sha_of(ref))
        latest = {(it["check_suite"]["id"], it["name"]): it for it in its}
        return self.page(request, list(latest.values())[::-1], "check_runs")

    @route("GET", "/actions/runs")
    def _runs(self, request):
        its = [run for run in self.runs if run["head_sha"] == request.query["head_sha"]]
        return self.page(request, its[::-1], "workflow_runs")

    @route("GET", r"/actions/runs/(\d+)/jobs")
    def _jobs(self, request, run_id):
        [suite] = (run["check_suite_id"] for run in self.runs if run["id"] == run_id)
        its = {it["name"]: it for it in self.check_runs if it["check_suite"]["id"] == suite}
        fields = ("id", "name", "status", "conclusion", "html_url")
        return self.page(
            request, [{name: it[name] for name in fields} for it in its.values()], "jobs"
        )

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
        """As an app reports one, in a new suite each time."""
        conclusion = None if passed is None else STATES[passed]
        self._check_run(sha, next(self._ids), name, conclusion, "some-ci", log)

    def run_workflow(self, sha, name, conclusion, event="pull_request", log=None, **jobs):
        """`jobs` has the conclusion of each. One that has not finished has None."""
        run, suite = next(self._ids), next(self._ids)
        for job, its in jobs.items():
            job_id = self._check_run(sha, suite, job, its, "github-actions")
            self.logs[job_id] = log or f"Log of {job}."
        workflow = next((it["workflow_id"] for it in self.runs if it["name"] == name), run)
        self.runs.append(
            {"id": run, "name": name, "workflow_id": workflow, "check_suite_id": suite}
            | {"head_sha": sha, "event": event, "conclusion": conclusion}
            | {"html_url": f"{self.url}/{self.path}/actions/runs/{run}"}
        )

    def _check_run(self, sha, suite, name, conclusion, app, summary=None):
        its_id = next(self._ids)
        self.check_runs.append(
            {
                "id": its_id,
                "name": name,
                "head_sha": sha,
                "status": "completed" if conclusion else "in_progress",
                "conclusion": conclusion,
                "html_url": f"{self.url}/{self.path}/runs/{its_id}",
                "output": {"title": None, "summary": summary, "text": None},
                "check_suite": {"id": suite},
                "app": {"slug": app},
            }
        )
        return its_id
