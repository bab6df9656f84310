"""How a request to an outside service fails, sorted by what can be done about it."""

from foreman.errors import ForemanError, Unavailable


class ServerDown(Unavailable):
    """It did not answer, or not sensibly. A write may have taken effect all the same."""


class RateLimited(ServerDown):
    """It has asked the whole fleet to wait."""

    def __init__(self, server: str, seconds: float) -> None:
        super().__init__(f"{server} is rate limiting the fleet for another {seconds:.0f}s.")
        self.seconds = seconds


class Paced(RateLimited):
    """The fleet has written all that it may for now. It can still read."""


class Refused(ForemanError):
    """It understood the request and said no. `said` is its whole answer, in lower case."""

    def __init__(self, message: str, status: int, said: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.said = said.lower()


class NoToken(ForemanError):
    """This machine has no token for it."""


class NoAccess(ForemanError):
    """The token may not do what a pull request needs."""


class NotAFork(NoAccess):
    """The repository may not be proposed to its upstream, whatever the token."""
