"""What the Foreman can do on a code host. It cannot merge, approve, or mark a draft as ready."""

from collections.abc import Iterator
from typing import Protocol

from foreman.forges.http import Http
from foreman.model.forge import Check, CheckState, PullRequest, Remark

# Under the least that any code host allows.
MAX_TITLE_CHARS = 240
MAX_BODY_CHARS = 60_000


class Forge(Protocol):
    """One repository. Each method may raise `Refused` or `ServerDown`."""

    http: Http

    def may_push(self) -> bool:
        """Whether the token's user may."""

    def propose_nothing(self) -> None:
        """Asks for a pull request with no branches. How it is refused shows what the token may."""

    def whoami(self) -> str: ...

    def find(self, head: str) -> PullRequest | None:
        """The open pull request from that branch of ours, and not of some other fork."""

    def get(self, number: int) -> PullRequest: ...

    def latest_first(self) -> Iterator[PullRequest]:
        """Every pull request, by when it was last updated. Pages are read as they are needed."""

    def open(self, head: str, base: str, title: str, body: str, *, draft: bool) -> PullRequest: ...

    def describe(self, number: int, body: str) -> None: ...

    def retarget(self, number: int, base: str) -> None: ...

    def close(self, number: int) -> None: ...

    def reopen(self, number: int) -> None: ...

    def request_review(self, number: int, reviewer: str) -> None:
        """`reviewer` is a user's name, or "organisation/team"."""

    def comments(self, number: int) -> list[Remark]: ...

    def reviews(self, number: int) -> list[Remark]:
        """Those that ask for something: submitted, and neither approving nor dismissed."""

    def comment(self, number: int, body: str) -> int: ...

    def edit_comment(self, number: int, comment_id: int, body: str) -> None: ...

    def attach(self, number: int, name: str, content: bytes) -> str | None:
        """The image's URL, or None if this code host takes no uploads."""

    def set_status(
        self, pull: PullRequest, sha: str, name: str, state: CheckState, summary: str
    ) -> bool:
        """False if it is withheld for now, because it would be taken for the team's CI."""

    def checks(self, ref: str, number: int | None = None) -> list[Check]:
        """Of a commit or a branch, less the Foreman's own and those that were skipped.

        One that was cancelled has given no answer, and so is pending. With the `number` of a pull
        request, they include those that ran on a trial merge of it.
        """

    def log(self, job: int) -> str: ...

    def may_write(self, number: int, remark: Remark) -> bool:
        """Whether its author has write access."""
