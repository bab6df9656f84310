"""GitHub and GitHub Enterprise."""

from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import quote

from foreman.forges import github_like
from foreman.forges.errors import Refused
from foreman.model.forge import FailedCheck, PullRequest, Remark


class GitHub(github_like.GitHubLike):
    def find(self, head: str) -> PullRequest | None:
        pulls = self.http.pages(f"{self._repo}/pulls", state="open", head=f"{self._owner}:{head}")
        return github_like.from_branch(pulls, head)

    def latest_first(self) -> Iterator[PullRequest]:
        order = {"state": "all", "sort": "updated", "direction": "desc"}
        return map(github_like.pull_request, self.http.pages(f"{self._repo}/pulls", None, **order))

    def open(self, head: str, base: str, title: str, body: str, *, draft: bool) -> PullRequest:
        wanted = {"head": head, "base": base, "title": title, "body": body, "draft": draft}
        try:
            return github_like.pull_request(self.http.send("POST", f"{self._repo}/pulls", wanted))
        except Refused as refusal:
            if not draft or "draft pull requests are not supported" not in refusal.said:
                raise
        # Some plans have no drafts in private repositories.
        return self.open(head, base, f"[Draft] {title}", body, draft=False)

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

    def failed_checks(self, ref: str) -> list[FailedCheck]:
        commit = f"{self._repo}/commits/{quote(ref)}"
        statuses = [
            FailedCheck(it["context"], it.get("description") or "", it.get("target_url") or "")
            for it in self.http.pages(f"{commit}/status", "statuses", per_page=100)
            if it["state"] in ("failure", "error")
        ]
        try:
            runs = list(self.http.pages(f"{commit}/check-runs", "check_runs", per_page=100))
        except Refused:  # a fine-grained token may see statuses and not check runs
            runs = []
        failed = (run for run in runs if run["conclusion"] in ("failure", "timed_out"))
        return [*statuses, *map(_failed_run, failed)]

    def may_write(self, number: int, remark: Remark) -> bool:
        try:
            return self._is_writer(remark.author)
        except Refused as refusal:
            if refusal.status != 404:  # which is the answer for an app
                raise
            return False


def _failed_run(run: github_like.Json) -> FailedCheck:
    output = run.get("output") or {}
    said = "\n".join(filter(None, map(output.get, ("title", "summary", "text"))))
    # A check run of GitHub Actions has the id of its job.
    by_actions = (run.get("app") or {}).get("slug") == "github-actions"
    return FailedCheck(
        run["name"], said, run.get("html_url") or "", run["id"] if by_actions else None
    )
