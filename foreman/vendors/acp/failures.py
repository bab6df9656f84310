"""What an agent's error means. Few agents use the protocol's codes for a limit or an outage."""

import re

from foreman.model.turn import Failure, FailureKind

_CODES: dict[object, FailureKind] = {
    -32000: FailureKind.CREDENTIAL_FAILED,
    -32003: FailureKind.RATE_LIMITED,
    -32004: FailureKind.VENDOR_UNAVAILABLE,
    # Some pass on the model's HTTP status.
    401: FailureKind.CREDENTIAL_FAILED,
    402: FailureKind.UNFUNDED,
    429: FailureKind.RATE_LIMITED,
}
# These see only an error, never what an agent or a tool wrote.
_UNFUNDED = re.compile(
    r"credit balance|insufficient[_ ](quota|balance|credits|funds)|payment required"
    r"|out of credits|credits are depleted|spend(ing)? (cap|limit)",
    re.IGNORECASE,
)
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
    if _UNFUNDED.search(said):
        return Failure(FailureKind.UNFUNDED, said)
    worded = (kind for kind, pattern in _WORDS if re.search(pattern, said, re.IGNORECASE))
    usual = FailureKind.VENDOR_UNAVAILABLE if 500 <= code < 600 else FailureKind.VENDOR_ERROR
    return Failure(_CODES.get(code) or next(worded, usual), said)
