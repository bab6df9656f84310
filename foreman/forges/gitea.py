"""Gitea and Forgejo."""

import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import quote

from foreman.forges import github_like
from foreman.forges.errors import Refused
from foreman.forges.http import MAX_PAGES
from foreman.model.forge import OUR_CHECKS, Check, CheckState, PullRequest, Remark

_PAGE = 50


class Gitea(github_like.GitHubLike):
    def propose_nothing(self) -> None:
        try:
            super().propose_nothing()
        except Refused as refusal:
            # An empty repository has no pull requests for anyone, and its fetch says why.
            if not (refusal.status == 404 and self.http.get(self._repo)["empty"]):
                raise

    def find(self, head: str) -> PullRequest | None:
        # Its own lookup by branch can answer with a closed one, and its list has no such filter.
        pulls = self.http.pages(f"{self._repo}/pulls", state="open", limit=_PAGE)
        return github_like.from_branch(pulls, head)

    def latest_first(self) -> Iterator[PullRequest]:
        pulls = self.http.pages(f"{self._repo}/pulls", state="all", sort="recentupdate", limit=20)
        return map(github_like.pull_request, pulls)

    def open(self, head: str, base: str, title: str, body: str, *, draft: bool) -> PullRequest:
        title = f"WIP: {title}" if draft else title
        wanted = {"head": head, "base": base, "title": title, "body": body}
        return github_like.pull_request(self.http.send("POST", f"{self._repo}/pulls", wanted))

    def reviews(self, number: int) -> list[Remark]:
        return [
            github_like.review(review, self._inline(number, review))
            for review in self._reviews(number)
            if review["state"] in ("REQUEST_CHANGES", "COMMENT") and not review["dismissed"]
        ]

    def _reviews(self, number: int) -> Iterator[github_like.Json]:
        return self._unlinked(f"{self._repo}/pulls/{number}/reviews")

    def _unlinked(self, path: str, within: str | None = None) -> Iterator[github_like.Json]:
        """For the lists that have pages but no Link header."""
        for number in range(1, MAX_PAGES):
            page = self.http.get(path, page=number, limit=_PAGE)
            items = (page[within] if within else page) or ()
            yield from items
            if len(items) != _PAGE:
                return

    def _inline(
        self, number: int, review: github_like.Json
    ) -> list[tuple[github_like.Json, int | None]]:
        if not review["comments_count"]:
            return []
        comments = self.http.get(f"{self._repo}/pulls/{number}/reviews/{review['id']}/comments")
        unresolved = (comment for comment in comments if not comment.get("resolver"))
        return [(it, it["position"] or it["original_position"]) for it in unresolved]

    def attach(self, number: int, name: str, content: bytes) -> str:
        assets = f"{self._repo}/issues/{number}/assets"
        earlier = next((it for it in self.http.get(assets) or () if it["name"] == name), None)
        asset = earlier or self.http.upload(assets, "attachment", name, content)
        return str(asset["browser_download_url"])

    def checks(self, ref: str, number: int | None = None) -> list[Check]:
        path = f"{self._repo}/commits/{quote(ref, safe='')}/status"
        return [
            self._check(it)
            for it in self._unlinked(path, "statuses")
            if it["status"] != "skipped" and not it["context"].startswith(OUR_CHECKS)
        ]

    def _check(self, status: github_like.Json) -> Check:
        state = github_like.check_state(status["status"])
        job = self._job(status) if state == CheckState.FAILED else None
        return Check(status["context"], state, status["description"], status["target_url"], job)

    def _job(self, status: github_like.Json) -> int | None:
        """A status of Gitea Actions links to its job's page, which is not named by the job's id."""
        if page := re.search(r"/actions/runs/\d+/jobs/\d+$", status["target_url"]):
            with suppress(Refused):  # older servers have no such list
                failed = self.http.get(f"{self._repo}/actions/jobs", status="failure", limit=_PAGE)
                jobs = (job for job in failed["jobs"] or () if job["html_url"].endswith(page[0]))
                return next((int(job["id"]) for job in jobs), None)
        return None

    def may_write(self, number: int, remark: Remark) -> bool:
        try:
            return self._is_writer(remark.author)
        except Refused as refusal:
            if refusal.status == 404:
                return False
            if refusal.status != 403:
                raise
        # Only a repository's administrators may ask that. Those who can be assigned are its
        # writers, and in an organisation some readers too, whose reviews are not "official".
        if all(it["id"] != remark.author_id for it in self.http.get(f"{self._repo}/assignees")):
            return False
        return not self._in_organisation() or any(
            review["official"] and review["state"] in ("APPROVED", "REQUEST_CHANGES")
            for review in self._reviews(number)
            if (review["user"] or {}).get("id") == remark.author_id
        )

    def hides_writers(self) -> bool:
        """Whether `may_write` can go only by reviews."""
        return not self.http.get(self._repo)["permissions"]["admin"] and self._in_organisation()

    def _in_organisation(self) -> bool:
        try:
            self.http.get(f"{self._repo}/teams")
        except Refused as refusal:
            return refusal.status != 405
        return True
