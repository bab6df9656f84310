"""The part of GitHub's API that Gitea copies."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any
from urllib.parse import quote

from foreman.forges.http import Http
from foreman.model.forge import CheckState, PullRequest, PullState, Remark

Json = Mapping[str, Any]

_WRITERS = ("write", "admin", "owner")
_STATUS_NAMES = {
    CheckState.PASSED: "success",
    CheckState.FAILED: "failure",
    CheckState.PENDING: "pending",
}
_PASSING = ("success", "neutral", "warning")
_FAILING = ("failure", "error", "timed_out", "startup_failure")


class GitHubLike:
    def __init__(self, http: Http, path: str) -> None:
        self.http = http
        self._owner = path.partition("/")[0]
        self._repo = f"/repos/{quote(path)}"

    def may_push(self) -> bool:
        repository = self.http.get(self._repo)
        # An app's token is shown no permission at all, whatever it may do.
        permissions = repository.get("permissions") or {}
        allowed = permissions.get("push") or not permissions.get("pull")
        return bool(allowed and not repository.get("archived"))

    def propose_nothing(self) -> None:
        self.http.ask("POST", f"{self._repo}/pulls", {})

    def whoami(self) -> str:
        return str(self.http.get("/user")["login"])

    def get(self, number: int) -> PullRequest:
        return pull_request(self.http.get(f"{self._repo}/pulls/{number}"))

    def describe(self, number: int, body: str) -> None:
        self.http.send("PATCH", f"{self._repo}/pulls/{number}", {"body": body})

    def retarget(self, number: int, base: str) -> None:
        self.http.send("PATCH", f"{self._repo}/pulls/{number}", {"base": base})

    def close(self, number: int) -> None:
        self.http.send("PATCH", f"{self._repo}/pulls/{number}", {"state": "closed"})

    def reopen(self, number: int) -> None:
        self.http.send("PATCH", f"{self._repo}/pulls/{number}", {"state": "open"})

    def request_review(self, number: int, reviewer: str) -> None:
        _, is_team, name = reviewer.rpartition("/")
        wanted = {"team_reviewers" if is_team else "reviewers": [name]}
        self.http.send("POST", f"{self._repo}/pulls/{number}/requested_reviewers", wanted)

    def comments(self, number: int) -> list[Remark]:
        listed = self.http.pages(f"{self._repo}/issues/{number}/comments", per_page=100)
        return [_remark("comment", comment, comment["body"] or "") for comment in listed]

    def comment(self, number: int, body: str) -> int:
        made = self.http.send("POST", f"{self._repo}/issues/{number}/comments", {"body": body})
        return int(made["id"])

    def edit_comment(self, number: int, comment_id: int, body: str) -> None:
        self.http.send("PATCH", f"{self._repo}/issues/comments/{comment_id}", {"body": body})

    def set_status(
        self, pull: PullRequest, sha: str, name: str, state: CheckState, summary: str
    ) -> bool:
        status = {
            "state": _STATUS_NAMES[state],
            "context": name,
            "description": summary,
            "target_url": pull.url,
        }
        self.http.send("POST", f"{self._repo}/statuses/{sha}", status, content=False)
        return True

    def log(self, job: int) -> str:
        return self.http.end_of(f"{self._repo}/actions/jobs/{job}/logs")

    def _is_writer(self, login: str) -> bool:
        path = f"{self._repo}/collaborators/{quote(login, safe='')}/permission"
        return self.http.get(path)["permission"] in _WRITERS


def pull_request(pull: Json) -> PullRequest:
    merged_at = datetime.fromisoformat(pull["merged_at"]) if pull.get("merged_at") else None
    return PullRequest(
        number=pull["number"],
        url=pull["html_url"],
        state=PullState.MERGED if merged_at or pull.get("merged") else PullState(pull["state"]),
        draft=bool(pull.get("draft")),
        head=pull["head"]["ref"],
        head_sha=pull["head"]["sha"],
        base=pull["base"]["ref"],
        body=pull.get("body") or "",
        updated_at=datetime.fromisoformat(pull["updated_at"]),
        merged_at=merged_at,
    )


def check_state(word: str | None) -> CheckState:
    """From a status's state, or a check run's conclusion."""
    if word in _FAILING:
        return CheckState.FAILED
    return CheckState.PASSED if word in _PASSING else CheckState.PENDING


def from_branch(pulls: Iterable[Json], head: str) -> PullRequest | None:
    for pull in pulls:
        source, target = (pull[end].get("repo") or {} for end in ("head", "base"))
        if pull["head"]["ref"] == head and source.get("id") == target.get("id"):
            return pull_request(pull)
    return None


def review(whole: Json, inline: Iterable[tuple[Json, int | None]]) -> Remark:
    """`inline` has each of its comments with the line that it is on."""
    placed = (f"{it['path']}{f':{line}' if line else ''}: {it['body']}" for it, line in inline)
    return _remark("review", whole, "\n\n".join(filter(None, (whole.get("body"), *placed))))


def _remark(kind: str, item: Json, text: str) -> Remark:
    user = item.get("user") or {"login": "ghost", "id": 0}  # a deleted account
    return Remark(kind, item["id"], user["login"], user.get("id", 0), text)
