"""What an agent's error means. Few agents use the protocol's codes for a limit or an outage."""

import re

from foreman.model.turn import Failure, FailureKind
from foreman.vendors import api_errors

_CODES: dict[object, FailureKind] = {
    -32000: FailureKind.CREDENTIAL_FAILED,
    -32003: FailureKind.RATE_LIMITED,
    -32004: FailureKind.VENDOR_UNAVAILABLE,
    # Some pass on the model's HTTP status.
    401: FailureKind.CREDENTIAL_FAILED,
    429: FailureKind.RATE_LIMITED,
}
# These see only an error, never what an agent or a tool wrote.
_STATUS = r"(?:^|error:? |status(?: code)?\W{1,3}|HTTP |code\W{1,3})"
_WORDS = (
    (
        FailureKind.RATE_LIMITED,
        rf"{_STATUS}429\b|rate.?limit|usage.?limit|too many requests|resource_exhausted"
        r"|quota exceeded|exceeded your (current )?quota",
    ),
    (
        FailureKind.CREDENTIAL_FAILED,
        rf"{_STATUS}401\b|unauthori[sz]ed|unauthenticated|authentication.(failed|required|error)"
        r"|(invalid|incorrect) (x-)?api.?key|api.?key.(not valid|invalid|expired)|invalid_grant",
    ),
    (
        FailureKind.VENDOR_UNAVAILABLE,
        rf"{_STATUS}5\d\d\b|overloaded|service unavailable|timed out|fetch failed"
        r"|\bE(CONN[A-Z]+|TIMEDOUT|NOTFOUND)\b|could not connect|connection (error|refused|reset)",
    ),
)


def failure_of(code: object, said: str) -> Failure:
    code = code if isinstance(code, int) else 0
    if failure := api_errors.about_money(said, code):
        return failure
    worded = (kind for kind, pattern in _WORDS if re.search(pattern, said, re.IGNORECASE))
    usual = FailureKind.VENDOR_UNAVAILABLE if 500 <= code < 600 else FailureKind.VENDOR_ERROR
    return Failure(_CODES.get(code) or next(worded, usual), said)
