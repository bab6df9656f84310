"""How git work fails, sorted by what can be done about it."""

import re
from pathlib import Path

from foreman.errors import ForemanError

_DENIED = re.compile(
    r"Authentication failed|Permission denied|could not read (Username|Password)"
    r"|Host key verification failed|returned error: 40[134]|repository( '.*')? not found"
    # git-lfs
    r"|Authentication required|Authorization error|Repository or object not found"
    r"|over its data quota|exceeded its LFS budget",
    re.IGNORECASE,
)


class GitFailed(ForemanError):
    """A git command failed in a way that trying again will not mend."""


class RemoteFailed(GitFailed):
    """The remote did not answer, or would not. It may later."""

    @property
    def denied(self) -> bool:
        """Whether it answered, and turned us away. git runs in the C locale."""
        return bool(_DENIED.search(str(self)))


class PushRejected(GitFailed):
    """The commits cannot be pushed until a rule, or the means of meeting it, is mended."""


class BranchMoved(GitFailed):
    """A branch is at a commit that the Foreman did not push."""

    def __init__(self, branch: str, tip: str) -> None:
        super().__init__(
            f'"{branch}" on the remote is at {tip[:10]}, which the Foreman did not push, '
            "so it is left alone."
        )
        self.tip = tip


class Rewired(GitFailed):
    """A Workspace's git leads somewhere else, or nowhere."""

    def __init__(self, part: Path) -> None:
        super().__init__(
            f"the Workspace's git was rewired: {part} leads elsewhere, is missing, or is not the "
            "kind of file that git makes."
        )


class Forbidden(GitFailed):
    """The Foreman never does this, whoever asks."""
