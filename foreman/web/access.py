"""Who may look: anyone on this machine's loopback, and otherwise the holder of an API token."""

import re
from urllib.parse import parse_qs

from starlette.concurrency import run_in_threadpool
from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from foreman.api import auth
from foreman.db.database import Database
from foreman.errors import Unavailable
from foreman.web.rendering import page, problem

COOKIE = "opsee_token"

_LOOPBACK_NAMES = re.compile(r"(localhost|127(\.[0-9]+){3}|\[::1\])(:[0-9]+)?", re.IGNORECASE)
_MAX_FORM_BYTES = 1024
_SIGNED_IN_SECONDS = 30 * 86_400
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}


class SignIn:
    def __init__(self, database: Database, *, open_to_loopback: bool) -> None:
        self._database = database
        self._open_to_loopback = open_to_loopback

    async def __call__(self, request: Request, onward: RequestResponseEndpoint) -> Response:
        try:
            if await self._admits(request):
                response = await onward(request)
            elif request.method == "POST":
                response = await self._sign_in(request)
            else:
                response = _refusal(wrong=False)
        except Unavailable:
            response = problem(503, "Postgres does not answer. This page will keep trying.")
        response.headers.update(_HEADERS)
        return response

    async def _admits(self, request: Request) -> bool:
        # By name too: another site's page can point a name of its own at this machine.
        local = _LOOPBACK_NAMES.fullmatch(request.headers.get("host", ""))
        proxied = "x-forwarded-for" in request.headers or "forwarded" in request.headers
        if self._open_to_loopback and local and not proxied:
            return True
        if request.scope["path"].startswith("/static/"):
            return True
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        secret = bearer if scheme.lower() == "bearer" else request.cookies.get(COOKIE, "")
        return request.method != "POST" and await run_in_threadpool(self._is_token, secret)

    async def _sign_in(self, request: Request) -> Response:
        form = b""
        async for chunk in request.stream():
            if len(form := form + chunk) > _MAX_FORM_BYTES:
                return _refusal(wrong=True)
        secret = parse_qs(form.decode(errors="replace")).get("token", [""])[0].strip()
        if not await run_in_threadpool(self._is_token, secret):
            return _refusal(wrong=True)
        # One slash and no backslash, or a browser would read the path as another site.
        path, query = "/" + request.scope["path"].lstrip("/\\"), request.url.query
        response = RedirectResponse(f"{path}?{query}" if query else path, 303)
        secure = request.scope["scheme"] == "https"
        response.set_cookie(COOKIE, secret, _SIGNED_IN_SECONDS, httponly=True, secure=secure)
        return response

    def _is_token(self, secret: str) -> bool:
        if not secret:
            return False
        with self._database.transaction() as connection:
            return auth.holder_of(connection, secret) is not None


def _refusal(*, wrong: bool) -> Response:
    response = page("sign_in", {"wrong": wrong}, status=401)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response
