"""Signing in to the Dashboard or to Flower, whatever serves the request.

A browser sends a cookie to every port of a host, and on loopback an agent can listen on one. So
there it gets none: a script hands the secret to its store of Basic credentials, which is by port.
"""

import re
import secrets
import threading
import time
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from hashlib import sha256
from html import escape
from urllib.parse import parse_qsl, quote, urlencode

from foreman.api.auth import is_same
from foreman.home import Home
from foreman.web import links

BASIC_CHALLENGE = {"WWW-Authenticate": 'Basic realm="Opsee Foreman"'}
# A used link lingers in a browser's history and command line, so it soon stops working.
USED_LINK_SECONDS = 300

_COOKIE_SECONDS = 30 * 86_400
_LOOPBACK_NAMES = re.compile(r"((.+\.)?localhost|127(\.[0-9]+){3}|0\.0\.0\.0|\[::1?\])(:[0-9]+)?")
# At the top, so that the browser then sends the credentials with every path.
_CHALLENGE_PATH = "/sign-in"
SIGN_OUT_PATH = "/sign-out"
# A browser cannot be told to forget Basic credentials, so it is given these in their place.
_NOBODY = "signed-out"
_SCRIPT = """
const { path, secret, onward } = document.body.dataset;
const request = new XMLHttpRequest();
request.open("GET", path, true, "opsee", secret);
request.onloadend = () => location.replace(onward);
request.send();
"""
_SCRIPT_POLICY = (
    "default-src 'self'; img-src data:; frame-ancestors 'none'; "
    f"script-src 'sha256-{b64encode(sha256(_SCRIPT.encode()).digest()).decode()}'"
)


@dataclass(frozen=True)
class Visit:
    path: str
    query: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    cookies: Mapping[str, str] = field(repr=False)
    secure: bool

    @property
    def onward(self) -> str:
        """Its address, without a link's secret."""
        kept = [it for it in parse_qsl(self.query, True) if it[0] != links.PARAMETER]
        # One slash and no backslash, or a browser would read the path as another site.
        path = quote("/" + self.path.lstrip("/\\"))
        return f"{path}?{urlencode(kept)}" if kept else path


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    html: str = field(default="", repr=False)


class SignIn:
    def __init__(
        self, home: Home, service: str, cookie: str, accepts: Callable[[str], bool]
    ) -> None:
        """`accepts` knows the service's lasting secrets, such as tokens."""
        self._home, self._link = home, links.secret_name(service)
        self._cookie, self._accepts = cookie, accepts
        # What a link is exchanged for. It ends with this process, because an open tab would go on
        # sending it to whoever took the port next.
        self._session = secrets.token_hex(24)
        self._used_links: dict[str, float] = {}
        self._lock = threading.Lock()

    def admits(self, visit: Visit) -> bool:
        offered = (_in_header(visit.headers), visit.cookies.get(self._cookie, ""))
        return any(is_same(it, self._session) or self._accepts(it) for it in offered if it)

    def step(self, visit: Visit) -> Reply | None:
        """The answer to a visit that is a step in signing in."""
        if visit.path == _CHALLENGE_PATH:
            return Reply(204) if self.admits(visit) else Reply(401, BASIC_CHALLENGE)
        if visit.path == SIGN_OUT_PATH:
            replaced = _in_header(visit.headers) == _NOBODY
            return Reply(204) if replaced else Reply(401, BASIC_CHALLENGE)
        if not (offered := dict(parse_qsl(visit.query)).get(links.PARAMETER)):
            return None
        if self._use_link(offered):
            return self.remember(visit, self._session)
        return Reply(303, {"Location": visit.onward})

    def forget(self, visit: Visit) -> Reply:
        reply = self.remember(replace(visit, path="/", query=""), _NOBODY, SIGN_OUT_PATH)
        expired = {"Set-Cookie": f"{self._cookie}=; Max-Age=0; Path=/"}
        return replace(reply, headers={**reply.headers, **expired})

    def remember(self, visit: Visit, secret: str, path: str = _CHALLENGE_PATH) -> Reply:
        """Has the visitor send the secret from now on."""
        headers = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}
        is_browser = "text/html" in visit.headers.get("accept", "")
        if is_browser and _LOOPBACK_NAMES.fullmatch(visit.headers.get("host", "").lower()):
            html = (
                '<!doctype html><title>Signing in</title><link rel="icon" href="data:,">'
                f'<body data-path="{path}" data-secret="{escape(secret)}" '
                f'data-onward="{escape(visit.onward)}">'
                f"<noscript>Signing in needs JavaScript.</noscript><script>{_SCRIPT}</script>"
            )
            return Reply(200, headers | {"Content-Security-Policy": _SCRIPT_POLICY}, html)
        terms = f"HttpOnly; Max-Age={_COOKIE_SECONDS}; Path=/; SameSite=Lax"
        cookie = f"{self._cookie}={secret}; {terms}{'; Secure' if visit.secure else ''}"
        return Reply(303, headers | {"Location": visit.onward, "Set-Cookie": cookie})

    def _use_link(self, offered: str) -> bool:
        with self._lock:
            now = time.monotonic()
            if is_same(offered, unused := self._home.secret(self._link)):
                (self._home.secrets / self._link).unlink()
                self._used_links[unused] = now
            recent = (it for it, at in self._used_links.items() if now - at < USED_LINK_SECONDS)
            return any(is_same(offered, it) for it in recent)


def _in_header(headers: Mapping[str, str]) -> str:
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return value.strip() if scheme.lower() == "bearer" else ""
    try:
        return b64decode(value).decode().partition(":")[2]
    except ValueError:
        return ""
