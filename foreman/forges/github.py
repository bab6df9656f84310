"""GitHub and GitHub Enterprise."""

from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import quote

from foreman.forges import github_like
from foreman.forges.errors import Refused
from foreman.model.forge import OUR_CHECKS, Check, CheckState, PullRequest, Remark


class GitHub(github_like.GitHubLike):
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

    def checks(self, ref: str) -> list[Check]:
        commit = f"{self._repo}/commits/{quote(ref)}"
        listed = self.http.pages(f"{commit}/status", "statuses", per_page=100)
        statuses = [_status(it) for it in listed if not it["context"].startswith(OUR_CHECKS)]
        try:
            runs = list(self.http.pages(f"{commit}/check-runs", "check_runs", per_page=100))
        except Refused:
            # A fine-grained token may see statuses and not check runs, which may have failed.
            if all(it.state == CheckState.PASSED for it in statuses):
                raise
            runs = []
        return [*statuses, *(_run(it) for it in runs if it["conclusion"] != "skipped")]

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


def _run(run: github_like.Json) -> Check:
    output = run.get("output") or {}
    said = "\n".join(filter(None, map(output.get, ("title", "summary", "text"))))
    # A check run of GitHub Actions has the id of its job.
    by_actions = (run.get("app") or {}).get("slug") == "github-actions"
    state, job = github_like.check_state(run["conclusion"]), run["id"] if by_actions else None
    return Check(run["name"], state, said, run.get("html_url") or "", job)
