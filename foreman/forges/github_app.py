"""Acting as a GitHub App: its private key buys tokens that last an hour."""

import re
import threading
import time
from base64 import b64decode
from dataclasses import dataclass, field
from urllib.parse import quote

from foreman.db.database import Database
from foreman.forges.errors import NoToken, Refused, ServerDown
from foreman.forges.http import Http
from foreman.model.forge import Location

LIFETIME_SECONDS = 3600
# More than the longest push.
_SPARE_SECONDS = 20 * 60
_NOT_BASE64 = re.compile(r"-----[A-Z ]+-----|\\[rn]|\s")


@dataclass(frozen=True)
class Installation:
    login: str
    token: str = field(repr=False)
    # By this machine's clock, which may not be the server's.
    expires_at: float


_known: dict[tuple[Location, str], Installation] = {}
_lock = threading.Lock()


def installation(
    location: Location, key: str, database: Database | None, *, refused: str | None = None
) -> Installation:
    """With a token that is good for a while yet. `refused` is one that GitHub has turned down."""
    with _lock:
        known = _known.get((location, key))
        if known is None or known.token == refused:
            known = _sign_in(location, key, database)
        elif known.expires_at - time.time() < _SPARE_SECONDS:
            try:
                known = _sign_in(location, key, database)
            except ServerDown:
                if known.expires_at <= time.time():
                    raise
        _known[location, key] = known
        return known


def _sign_in(location: Location, key: str, database: Database | None) -> Installation:
    server, began = location.server, time.time()
    [variable] = server.token_variables
    try:
        proof = _signed(server.app_id or "", key, int(began))
    except (ValueError, TypeError):
        raise NoToken(
            f"{variable} does not hold a GitHub App's private key. Set it to the text of the "
            ".pem file, and not to its path."
        ) from None
    http = Http(server.api_url, {"Authorization": f"Bearer {proof}"}, database)
    try:
        found = http.get(f"/repos/{quote(location.path)}/installation")
        made = http.send("POST", f"/app/installations/{found['id']}/access_tokens")
    except Refused as refusal:
        advice = f"Check the App's ID, the key in {variable}, and this machine's clock."
        if refusal.status != 401:
            advice = f"Check that it is installed on {location.path}."
        raise NoToken(f"GitHub App {server.app_id} got no token: {refusal}. {advice}") from None
    return Installation(f"{found['app_slug']}[bot]", made["token"], began + LIFETIME_SECONDS)


def _signed(app_id: str, key: str, now: int) -> str:
    """The key may be on one line, as a service's environment needs it."""
    import jwt
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
    from cryptography.hazmat.primitives.serialization import load_der_private_key

    private = load_der_private_key(b64decode(_NOT_BASE64.sub("", key)), None)
    if not isinstance(private, RSAPrivateKey):
        raise TypeError("not an RSA key")
    # GitHub takes ten minutes at most. A minute at each end allows for a clock that is off.
    return jwt.encode({"iss": app_id, "iat": now - 60, "exp": now + 540}, private, "RS256")
