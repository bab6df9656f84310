"""Who may look at the Dashboard: whoever has followed `up`'s link, or holds an API token."""

from urllib.parse import parse_qs

from starlette.concurrency import run_in_threadpool
from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from foreman.api import auth
from foreman.db.database import Database
from foreman.errors import Unavailable
from foreman.home import Home
from foreman.web.rendering import page, problem
from foreman.web.sign_in import SIGN_OUT_PATH, Reply, SignIn, Visit

COOKIE = "opsee_token"

_MAX_FORM_BYTES = 1024
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "private, no-cache",
}


class Access:
    def __init__(self, home: Home, database: Database) -> None:
        self._database = database
        self._sign_in = SignIn(home, "dashboard", COOKIE, self._is_token)

    async def __call__(self, request: Request, onward: RequestResponseEndpoint) -> Response:
        try:
            response = await self._answer(request, onward)
        except Unavailable:
            response = problem(503, "Postgres does not answer. This page will keep trying.")
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    async def _answer(self, request: Request, onward: RequestResponseEndpoint) -> Response:
        path, query = request.scope["path"], request.scope["query_string"].decode(errors="replace")
        visit = Visit(
            path, query, request.headers, request.cookies, request.scope["scheme"] == "https"
        )
        if path.startswith("/static/"):
            return await onward(request)
        if request.method == "POST" and path == SIGN_OUT_PATH:
            return _response(self._sign_in.forget(visit))
        if request.method == "POST":
            return await self._take_form(request, visit)
        if reply := await run_in_threadpool(self._sign_in.step, visit):
            return _response(reply)
        if await run_in_threadpool(self._sign_in.admits, visit):
            return await onward(request)
        return _refusal(wrong=False)

    async def _take_form(self, request: Request, visit: Visit) -> Response:
        form = b""
        async for chunk in request.stream():
            if len(form := form + chunk) > _MAX_FORM_BYTES:
                return _refusal(wrong=True)
        secret = parse_qs(form.decode(errors="replace")).get("token", [""])[0].strip()
        if not await run_in_threadpool(self._is_token, secret):
            return _refusal(wrong=True)
        return _response(self._sign_in.remember(visit, secret))

    def _is_token(self, secret: str) -> bool:
        with self._database.transaction() as connection:
            return auth.holder_of(connection, secret) is not None


def _response(reply: Reply) -> Response:
    return HTMLResponse(reply.html, reply.status, reply.headers)


def _refusal(*, wrong: bool) -> Response:
    response = page("sign_in", {"wrong": wrong}, status=401)
    response.headers["WWW-Authenticate"] = "Bearer"
    return response
