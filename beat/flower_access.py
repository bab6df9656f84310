"""Who may look at Flower: whoever has followed `up`'s link, or has its password.

Flower's own check leaves out some of its addresses, such as /metrics. This one is before them all.
"""

from typing import Any
from urllib.parse import unquote

from tornado.httputil import HTTPMessageDelegate, HTTPServerRequest
from tornado.web import Application, RequestHandler

from foreman.api.auth import is_same
from foreman.home import Home
from foreman.web.sign_in import BASIC_CHALLENGE, Reply, SignIn, Visit

_REFUSAL = "For a new link that signs in, run <code>opsee foreman up --detach</code>"


def demand_secret(flower: Application, home: Home, password: str) -> None:
    sign_in = SignIn(home, "flower", "opsee_flower", lambda it: is_same(it, password))
    refusal = Reply(401, BASIC_CHALLENGE if password else {}, _REFUSAL)
    onward = flower.find_handler

    def find_handler(request: HTTPServerRequest, **options: Any) -> HTTPMessageDelegate:
        cookies = {name: it.value for name, it in request.cookies.items()}
        secure = request.protocol == "https"
        visit = Visit(unquote(request.path), request.query, request.headers, cookies, secure)
        reply = sign_in.step(visit)
        if not reply and (request.path == "/healthcheck" or sign_in.admits(visit)):
            return onward(request, **options)
        return flower.get_handler_delegate(request, _Replying, {"reply": reply or refusal})

    flower.find_handler = find_handler  # type: ignore[method-assign, assignment]
    flower.settings["log_function"] = lambda _: None  # an address may hold a link's secret


class _Replying(RequestHandler):
    def initialize(self, reply: Reply) -> None:
        self._reply = reply

    def check_xsrf_cookie(self) -> None:
        """It changes nothing."""

    def prepare(self) -> None:
        self.set_status(self._reply.status)
        for name, value in self._reply.headers.items():
            self.set_header(name, value)
        self.finish(self._reply.html or None)
