"""Local servers that give the documented replies of GitHub and GitLab, awkward ones included.

Each holds one repository, and has the methods with which a test plays the people who use it.
"""

import json
import os
import re
import shlex
import subprocess
import threading
from base64 import b64decode
from datetime import UTC, datetime, timedelta
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support.servers.gitea import BOT, USERS
from tests.support.tools import write_program

# Another tool, with write access: a GitLab access token's bot, or an app in Linear.
TOOL = "project_1_bot_0a1b"
APP = "foreman[bot]"
ACCOUNTS = (*USERS, TOOL, APP)


class LocalServer:
    """`answer(request)` gives a status, a body and perhaps headers. `script` goes first."""

    def __init__(self):
        self.requests, self.script, self.at_once = [], [], threading.Lock()
        server = self

        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                url = urlsplit(self.path)
                raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = SimpleNamespace(
                    method=self.command,
                    path=url.path,
                    query=dict(parse_qsl(url.query)),
                    headers=self.headers,
                    body=json.loads(raw) if raw[:1] == b"{" else raw,
                )
                status, content, headers = server._reply(request)
                self.send_response(status)
                for name, value in {"Content-Length": len(content), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._http.handle_error = lambda *_: None  # a client that has given up
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=[0.01], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def answer(self, request):
        return 200, {}

    def _reply(self, request):
        with self.at_once:
            self.requests.append(request)
            status, body, *headers = self.script.pop(0) if self.script else self.answer(request)
        request.status = status
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        return status, content, headers[0] if headers else {}


def route(method, pattern):
    def register(function):
        function.route = method, re.compile(pattern)
        return function

    return register


class CodeHost(LocalServer):
    token, default_branch = "made-up-token-1234", "trunk"
    etags = True
    # What the token may not do, as patterns of "METHOD /path". "PUSH" is git's.
    denied = ()

    def __init__(self, origin=None):
        super().__init__()
        self.git_url = f"{self.url}/{getattr(self, 'path', '')}.git"
        self.origin, self.pulls, self.statuses, self.logs = origin, {}, [], {}
        self._ids, self._shas = count(100), {}
        self._routes = [it for it in map(self.__getattribute__, dir(self)) if hasattr(it, "route")]

    def answer(self, request):
        if ".git/" in request.path:
            return self._serve_git(request)
        path = request.path.removeprefix(self.api).removeprefix(self.prefix)
        if not self.accepts(request.headers.get("Authorization", "").removeprefix("Bearer "), path):
            return 401, {"message": "Bad credentials"}
        if any(re.fullmatch(it, f"{request.method} {path}") for it in self.denied):
            return 403, self.forbidden
        for handler in self._routes:
            method, pattern = handler.route
            if method == request.method and (match := pattern.fullmatch(path)):
                numbers = (int(it) if re.fullmatch(r"\d{1,9}", it) else it for it in match.groups())
                return self._conditional(request, *handler(request, *numbers))
        return 404, {"message": "Not Found"}

    def accepts(self, token, path):
        return token == self.token

    def _serve_git(self, request):
        """`origin`, through git's own server."""
        basic = b64decode(request.headers.get("Authorization", "").removeprefix("Basic "))
        if not self.accepts(basic.decode().partition(":")[2], ""):
            return 401, b"", {"WWW-Authenticate": "Basic"}
        if "PUSH" in self.denied and request.query.get("service") == "git-receive-pack":
            return 403, b"Write access to repository not granted.", {"Content-Type": "text/plain"}
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.origin.bare),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": BOT,
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path.partition(".git")[2],
            "QUERY_STRING": urlencode(request.query),
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
        }
        argv = ["git", "http-backend"]
        said = subprocess.run(argv, input=request.body, env=env, capture_output=True).stdout
        head, _, body = said.partition(b"\r\n\r\n")
        return 200, body, dict(line.split(": ", 1) for line in head.decode().splitlines())

    def refuse_pushes(self, condition, words):
        """While that shell `condition`, which may use $old, $new and $ref, holds."""
        write_program(
            self.origin.bare / "hooks" / "pre-receive",
            f"while read old new ref; do if {condition}; then\n"
            f"printf '%s\\n' {shlex.quote(words)}; exit 1; fi; done",
        )

    def _conditional(self, request, status, body, headers=None):
        headers = dict(headers or {})
        if self.etags and request.method == "GET" and status == 200:
            headers["ETag"] = f'W/"{sha1(repr(body).encode()).hexdigest()}"'
            if request.headers["If-None-Match"] == headers["ETag"]:
                return 304, b"", {"ETag": headers["ETag"]}
        return status, body, headers

    def page(self, request, items, within=None):
        size = min(int(request.query.get("per_page", self.page_size)), 100)
        number, headers = int(request.query.get("page", 1)), {}
        if number * size < len(items):
            query = urlencode(request.query | {"page": number + 1})
            headers["Link"] = f'<{self.url}{request.path}?{query}>; rel="next"'
        shown = items[(number - 1) * size : number * size]
        return 200, {"total_count": len(items), within: shown} if within else shown, headers

    def sha_of(self, ref):
        branches = self.origin.branches() if self.origin else self._shas
        return branches.get(ref, ref)

    def now(self):
        """A second on from the last time, so that no two changes tie."""
        moment = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=next(self._ids))
        return moment.isoformat().replace("+00:00", "Z")

    def new_pull(self, head, base, title, body, **more):
        number = len(self.pulls) + 1
        fields = {"state": "open", "merged_at": None, "fork": False, "draft": False} | more
        self.pulls[number] = SimpleNamespace(
            number=number, head=head, base=base, title=title, body=body, **fields
        )
        self.touch(number, comments=[], reviews=[], reviewers=[])
        return self.pulls[number]

    def touch(self, number, **changes):
        vars(self.pulls[number]).update(changes, updated_at=self.now())
        return self.pulls[number]

    def is_open(self, head):
        return any((p.head, p.state, p.fork) == (head, "open", False) for p in self.pulls.values())

    def user(self, name):
        return {"id": ACCOUNTS.index(name) + 1, "login": name, "username": name}

    def note(self, number, user, text, **more):
        note = {"id": next(self._ids), "body": text, "user": self.user(user), **more}
        self.touch(number).comments.append(note | {"author": note["user"]})
        return note

    def edit_note(self, note_id, text):
        notes = (note for pull in self.pulls.values() for note in pull.comments)
        note = next(note for note in notes if note["id"] == note_id)
        note["body"] = text
        return 200, note

    @route("GET", "/user")
    def _user(self, request):
        return 200, self.user(BOT)

    def push(self, branch):
        self._shas[branch] = sha1(f"{branch} {next(self._ids)}".encode()).hexdigest()
        return self._shas[branch]

    def merge(self, number):
        self.touch(number, state="merged", merged_at=self.now())

    def close(self, number):
        self.touch(number, state="closed")

    def say(self, number, user, text):
        self.note(number, user, text)

    def reviewers(self, number):
        return self.pulls[number].reviewers

    def status(self, sha, name):
        return next((it["state"] for it in self.statuses[::-1] if it["key"] == (sha, name)), None)
