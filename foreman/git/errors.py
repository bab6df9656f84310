"""How git work fails, sorted by what can be done about it."""

from foreman.errors import ForemanError


class GitFailed(ForemanError):
    """A git command failed in a way that trying again will not mend."""


class RemoteFailed(GitFailed):
    """The remote did not answer, or would not. It may later."""


class Forbidden(GitFailed):
    """The Foreman never does this, whoever asks."""
