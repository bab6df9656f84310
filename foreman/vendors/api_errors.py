"""What an API's error means where a CLI passes it on without a type of its own.

These see only the error, never an agent's or a tool's text.
"""

import re
from contextlib import suppress
from datetime import datetime

from foreman.model.turn import Failure, FailureKind, Usage

_SPEND_LIMIT = re.compile(r"reached your specified (\w+ )?API usage limits", re.IGNORECASE)
_REGAINED = re.compile(r"regain access on (\d{4}-\d\d-\d\d) at (\d\d:\d\d) UTC")
_UNFUNDED = re.compile(
    r"credit balance|insufficient[_ ](quota|balance|credits|funds)|quota exceeded\. check"
    r"|out of credits|credits are depleted|spend(ing)? cap|billing[_ ]hard[_ ]limit"
    r"|upgrade to plus|payment required|status:? 402"
    r"|disabled organization|organization has been disabled",
    re.IGNORECASE,
)
_TOO_LONG = re.compile(r"too (long|large)|context[_ ](length|window)", re.IGNORECASE)


def about_money(said: str, status: int | None = None, body: str = "") -> Failure | None:
    """A spend limit lifts by itself. The others wait for a person."""
    if _SPEND_LIMIT.search(said):
        return Failure(FailureKind.RATE_LIMITED, said, _regained_at(said), reset_from_prose=True)
    if status == 402 or _UNFUNDED.search(f"{said} {body}"):
        return Failure(FailureKind.UNFUNDED, said)
    return None


def unknown(said: str, usage: Usage) -> Failure:
    suspect = not usage.total_tokens and not _TOO_LONG.search(said)
    return Failure(FailureKind.VENDOR_ERROR, said, may_be_the_accounts=suspect)


def _regained_at(said: str) -> datetime | None:
    if named := _REGAINED.search(said):
        with suppress(ValueError):
            return datetime.fromisoformat(f"{named[1]}T{named[2]}Z")
    return None
