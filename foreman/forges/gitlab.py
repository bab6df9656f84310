"""GitLab, hosted or self-managed. Its merge requests are pull requests everywhere else here."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any
from urllib.parse import quote

from foreman.forges.errors import Refused, ServerDown
from foreman.forges.http import Http
from foreman.model.forge import OUR_CHECKS, Check, CheckState, PullRequest, PullState, Remark

_DEVELOPER = 30
_STATES = {"merged": PullState.MERGED, "closed": PullState.CLOSED}
_STATUS_NAMES = {
    CheckState.PASSED: "success",
    CheckState.FAILED: "failed",
    CheckState.PENDING: "pending",
}
_CHECK_STATES = {name: state for state, name in _STATUS_NAMES.items()}


class GitLab:
    def __init__(self, http: Http, path: str) -> None:
        self.http = http
        self._project = f"/projects/{quote(path, safe='')}"
        self._requests = f"{self._project}/merge_requests"

    def may_push(self) -> bool:
        project = self.http.get(self._project)
        # Access through a shared group, or as an administrator, is not listed at all.
        levels = [it["access_level"] for it in (project.get("permissions") or {}).values() if it]
        return max(levels, default=_DEVELOPER) >= _DEVELOPER and not project.get("archived")

    def propose_nothing(self) -> None:
        self.http.ask("POST", self._requests, {})

    def whoami(self) -> str:
        return str(self.http.get("/user")["username"])

    def find(self, head: str) -> PullRequest | None:
        for it in self.http.pages(self._requests, state="opened", source_branch=head):
            if it.get("source_project_id") == it.get("target_project_id"):
                return pull_request(it)
        return None

    def get(self, number: int) -> PullRequest:
        return pull_request(self.http.get(f"{self._requests}/{number}"))

    def latest_first(self) -> Iterator[PullRequest]:
        listed = self.http.pages(self._requests, state="all", order_by="updated_at", sort="desc")
        return map(pull_request, listed)

    def open(self, head: str, base: str, title: str, body: str, *, draft: bool) -> PullRequest:
        wanted = proposal(head, base, title, body, draft=draft)
        return pull_request(self.http.send("POST", self._requests, wanted))

    def describe(self, number: int, body: str) -> None:
        self._change(number, description=body)

    def retarget(self, number: int, base: str) -> None:
        self._change(number, target_branch=base)

    def close(self, number: int) -> None:
        self._change(number, state_event="close")

    def reopen(self, number: int) -> None:
        self._change(number, state_event="reopen")

    def request_review(self, number: int, reviewer: str) -> None:
        if not (users := self.http.get("/users", username=reviewer)):
            raise Refused(f"{self.http.server} has no user of that name.", 404)
        # The list is replaced, not added to.
        asked = self.http.get(f"{self._requests}/{number}").get("reviewers") or ()
        self._change(number, reviewer_ids=list(dict.fromkeys(it["id"] for it in (*asked, *users))))

    def _change(self, number: int, **fields: object) -> None:
        self.http.send("PUT", f"{self._requests}/{number}", fields)

    def comments(self, number: int) -> list[Remark]:
        notes = self.http.pages(f"{self._requests}/{number}/notes", sort="asc", per_page=100)
        return [_remark(it) for it in notes if is_public(it) and not it.get("resolved")]

    def reviews(self, number: int) -> list[Remark]:
        """A review is only its notes, which are published together and listed as comments."""
        return []

    def comment(self, number: int, body: str) -> int:
        return int(self.http.send("POST", f"{self._requests}/{number}/notes", {"body": body})["id"])

    def edit_comment(self, number: int, comment_id: int, body: str) -> None:
        self.http.send("PUT", f"{self._requests}/{number}/notes/{comment_id}", {"body": body})

    def attach(self, number: int, name: str, content: bytes) -> str:
        return str(self.http.upload(f"{self._project}/uploads", "file", name, content)["url"])

    def set_status(
        self, pull: PullRequest, sha: str, name: str, state: CheckState, summary: str
    ) -> bool:
        """A status is a job of a pipeline, and makes that the merge request's pipeline.

        So it joins only the one that is that already, and that runs jobs of the team's. In any
        other, a pass of ours could be all that "Pipelines must succeed" sees.
        """
        pipeline = self._head_pipeline(pull.number)
        if pipeline.get("sha") != sha or not self._checks(sha, pipeline_id=pipeline["id"]):
            return False
        status = {
            "state": _STATUS_NAMES[state],
            "name": name,
            "description": summary,
            "target_url": pull.url,
            "pipeline_id": pipeline["id"],
        }
        try:
            self.http.send("POST", f"{self._project}/statuses/{sha}", status)
        except Refused as refusal:
            if refusal.status == 409:  # another status of the commit is being written
                raise ServerDown(str(refusal)) from None
            # One that is pending cannot be made so again, even to change its words.
            if state != CheckState.PENDING or "cannot transition" not in refusal.said:
                raise
        return True

    def checks(self, ref: str, number: int | None = None) -> list[Check]:
        # Asked by a branch's name, the list of statuses is empty.
        sha = ref if re.fullmatch("[0-9a-f]{40}", ref) else self._commit(ref)["id"]
        # A merged-results pipeline runs on a merge of the commit into its target.
        merged = self._head_pipeline(number).get("sha", sha) if number else sha
        on_merge = merged != sha and sha in self._commit(merged)["parent_ids"]
        return self._checks(sha) + (self._checks(merged) if on_merge else [])

    def _head_pipeline(self, number: int) -> Mapping[str, Any]:
        return self.http.get(f"{self._requests}/{number}").get("head_pipeline") or {}

    def _commit(self, ref: str) -> Any:
        return self.http.get(f"{self._project}/repository/commits/{quote(ref, safe='')}")

    def _checks(self, sha: str, **query: Any) -> list[Check]:
        path = f"{self._project}/repository/commits/{sha}/statuses"
        # One commit can have several pipelines.
        statuses = sorted(self.http.pages(path, per_page=100, **query), key=lambda it: it["id"])
        latest = {status["name"]: status for status in statuses}
        return [_check(status) for status in latest.values() if _counts(status)]

    def log(self, job: int) -> str:
        return self.http.end_of(f"{self._project}/jobs/{job}/trace")

    def may_write(self, number: int, remark: Remark) -> bool:
        return is_writer(self.http, self._project, remark.author_id)


def is_writer(http: Http, project: str, user_id: int) -> bool:
    """A person who may push. The bot of an access token is a member too, often a Maintainer."""
    try:
        member = http.get(f"{project}/members/all/{user_id}")
        return member["access_level"] >= _DEVELOPER and not http.get(f"/users/{user_id}").get("bot")
    except Refused as refusal:
        if refusal.status != 404:
            raise
        return False


def is_public(note: Mapping[str, Any]) -> bool:
    """Written by someone, and not as an internal note: a Worker may repeat what it reads."""
    return not any(map(note.get, ("system", "internal", "confidential")))


def proposal(head: str, base: str, title: str, body: str, *, draft: bool) -> dict[str, object]:
    return {
        "source_branch": head,
        "target_branch": base,
        "title": f"Draft: {title}" if draft else title,
        "description": body,
    }


def pull_request(it: Mapping[str, Any]) -> PullRequest:
    return PullRequest(
        number=it["iid"],
        url=it["web_url"],
        state=_STATES.get(it["state"], PullState.OPEN),
        draft=bool(it.get("draft")),
        head=it["source_branch"],
        head_sha=it.get("sha") or "",  # null until GitLab has prepared it
        base=it["target_branch"],
        body=it.get("description") or "",
        updated_at=datetime.fromisoformat(it["updated_at"]),
        merged_at=datetime.fromisoformat(it["merged_at"]) if it.get("merged_at") else None,
    )


def _counts(status: Mapping[str, Any]) -> bool:
    optional = status.get("allow_failure") and status["status"] != "success"
    unrun = status["status"] in ("skipped", "manual")
    return not (optional or unrun or status["name"].startswith(OUR_CHECKS))


def _check(it: Mapping[str, Any]) -> Check:
    state = _CHECK_STATES.get(it["status"], CheckState.PENDING)
    summary, url = it.get("description") or "", it.get("target_url") or ""
    return Check(it["name"], state, summary, url, it["id"])


def _remark(note: Mapping[str, Any]) -> Remark:
    text, author = note["body"], note["author"]
    if position := note.get("position"):
        line = position.get("new_line") or position.get("old_line")
        text = f"{position['new_path']}{f':{line}' if line else ''}: {text}"
    return Remark("comment", note["id"], author["username"], author["id"], text)
