"""Reading how long a server wants its clients to wait."""

from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

UNSTATED_SECONDS = 60.0
# Every known quota is hourly, so a longer wait is a wrong clock or a wrong header.
LONGEST_SECONDS = 3600.0


def is_rate_limit(status: int, headers: Mapping[str, str], body: str) -> bool:
    """GitHub says it with a 403 or a 422, which are also how it refuses a token or a value."""
    if status in (403, 422) and "was submitted too quickly" in body:
        return True
    stated = "retry-after" in headers
    if status == 403:
        return stated or is_exhausted(headers) or "rate limit" in body.lower()
    return status == 429 or (status == 503 and stated)


def is_exhausted(headers: Mapping[str, str]) -> bool:
    return "0" in (headers.get("x-ratelimit-remaining"), headers.get("ratelimit-remaining"))


def seconds_to_wait(headers: Mapping[str, str], now: float) -> float:
    """Times are measured against the server's own clock, when it gives that."""
    with suppress(KeyError, ValueError):
        now = parsedate_to_datetime(headers["date"]).timestamp()
    seconds = UNSTATED_SECONDS
    after = headers.get("retry-after", "")
    reset = headers.get("x-ratelimit-reset") or headers.get("ratelimit-reset", "")
    with suppress(ValueError):
        if after:
            seconds = int(after) if after.isdigit() else _epoch(after) - now
        elif is_exhausted(headers):
            seconds = int(reset) - now
    return min(max(seconds, 1), LONGEST_SECONDS)


def _epoch(http_date: str) -> float:
    return parsedate_to_datetime(http_date).timestamp()
