"""GitHub and GitHub Enterprise."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from foreman.forges import github_checks, github_like
from foreman.forges.errors import Refused
from foreman.forges.http import Http
from foreman.model.forge import OUR_CHECKS, Check, CheckState, PullRequest, Remark


class GitHub(github_like.GitHubLike):
    def __init__(self, http: Http, path: str, app_login: str | None = None) -> None:
        super().__init__(http, path)
        self._app_login = app_login

    def whoami(self) -> str:
        """`/user` refuses an App's token."""
        return self._app_login or super().whoami()

    def find(self, head: str) -> PullRequest | None:
        pulls = self.http.pages(f"{self._repo}/pulls", state="open", head=f"{self._owner}:{head}")
        return github_like.from_branch(pulls, head)

    def latest_first(self) -> Iterator[PullRequest]:
        order = {"state": "all", "sort": "updated", "direction": "desc"}
        return map(github_like.pull_request, self.http.pages(f"{self._repo}/pulls", None, **order))

    def open(self, head: str, base: str, title: str, body: str, *, draft: bool) -> PullRequest:
        wanted = {**self._source(head), "base": base, "title": title, "body": body, "draft": draft}
        try:
            return github_like.pull_request(self.http.send("POST", f"{self._repo}/pulls", wanted))
        except Refused as refusal:
            if not draft or "draft pull requests are not supported" not in refusal.said:
                raise
        # Some plans have no drafts in private repositories.
        return self.open(head, base, f"[Draft] {title}", body, draft=False)

    def _source(self, head: str) -> dict[str, object]:
        return {"head": head}

    def reviews(self, number: int) -> list[Remark]:
        pull = f"{self._repo}/pulls/{number}"
        asking = [
            review
            for review in self.http.pages(f"{pull}/reviews", per_page=100)
            if review["state"] in ("CHANGES_REQUESTED", "COMMENTED")
        ]
        inline = defaultdict(list)
        for comment in self.http.pages(f"{pull}/comments", per_page=100) if asking else ():
            line = comment.get("line") or comment.get("original_line")
            inline[comment.get("pull_request_review_id")].append((comment, line))
        return [github_like.review(review, inline[review["id"]]) for review in asking]

    def attach(self, number: int, name: str, content: bytes) -> None:
        """The REST API has no upload for comments."""

    def checks(self, ref: str, number: int | None = None) -> list[Check]:
        """A fine-grained token can read workflow runs, but no check runs."""
        sha = self._sha_of(ref)
        commit = f"{self._repo}/commits/{sha}"
        listed = self.http.pages(f"{commit}/status", "statuses", per_page=100)
        statuses = [_status(it) for it in listed if not it["context"].startswith(OUR_CHECKS)]
        check_runs, hidden = self._listed(f"{commit}/check-runs", "check_runs")
        runs, _ = self._listed(f"{self._repo}/actions/runs", "workflow_runs", head_sha=sha)

        def jobs_of(run: github_like.Json) -> Iterable[github_like.Json]:
            if hidden:
                jobs = f"{self._repo}/actions/runs/{run['id']}/jobs"
                return self.http.pages(jobs, "jobs", per_page=100)
            return [it for it in check_runs if github_checks.suite_of(it) == run["check_suite_id"]]

        workflows = github_checks.of_workflows(runs, jobs_of)
        if hidden and not workflows and all(it.state == CheckState.PASSED for it in statuses):
            raise hidden  # its CI may be an app's check runs, which may have failed
        suites = {run["check_suite_id"] for run in runs}
        others = (it for it in check_runs if github_checks.suite_of(it) not in suites)
        return [*statuses, *workflows, *github_checks.of_check_runs(others)]

    def _sha_of(self, ref: str) -> str:
        if re.fullmatch("[0-9a-f]{40}", ref):
            return ref
        return str(self.http.get(f"{self._repo}/git/ref/heads/{quote(ref)}")["object"]["sha"])

    def _listed(
        self, path: str, within: str, **query: object
    ) -> tuple[list[github_like.Json], Refused | None]:
        try:
            return list(self.http.pages(path, within, per_page=100, **query)), None
        except Refused as refusal:
            return [], refusal

    def read_all_checks(self, sha: str) -> Refused | None:
        """Raises `Refused` if workflow runs are hidden. Returns the refusal if check runs are."""
        self.http.get(f"{self._repo}/actions/runs", head_sha=sha)
        return self._listed(f"{self._repo}/commits/{sha}/check-runs", "check_runs")[1]

    def rules(self, branch: str) -> list[github_like.Json]:
        """What the rulesets ask of a branch. Some plans and older servers have none."""
        path = f"{self._repo}/rules/branches/{quote(branch, safe='')}"
        try:
            return list(self.http.pages(path, per_page=100))
        except Refused:
            return []

    def may_write(self, number: int, remark: Remark) -> bool:
        try:
            return self._is_writer(remark.author)
        except Refused as refusal:
            if refusal.status != 404:  # which is the answer for an app
                raise
            return False


def _status(it: github_like.Json) -> Check:
    state = github_like.check_state(it["state"])
    return Check(it["context"], state, it.get("description") or "", it.get("target_url") or "")
