"""A JSON API over HTTP, spoken to as one polite client however many machines the fleet has."""

import atexit
import json
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, NoReturn
from urllib.parse import urlencode, urljoin, urlsplit

from cachetools import LRUCache

from foreman.db.database import Database
from foreman.forges import rate_limits, retry_after
from foreman.forges.errors import Paced, RateLimited, Refused, ServerDown
from foreman.forges.rate_limits import Allowance
from foreman.model.forge import is_local_http
from foreman.model.secrets.redaction import redact
from foreman.text import clip, one_line

if TYPE_CHECKING:
    import httpx

TIMEOUT_SECONDS = 30.0
MAX_BYTES = 16 * 1024 * 1024
MAX_PAGES = 500
_MAX_REDIRECTS = 5
_LEAST_DEFAULT_PAGE = 20
_REMEMBERED_BYTES = 32 * 1024 * 1024


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes
    next_query: str | None

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")


def _weight(reply: Reply) -> int:
    return len(reply.body) + 4096  # and its headers


# The latest replies that had an ETag, by URL and credentials. Even a read reorders them.
_remembered: LRUCache[tuple[str, ...], Reply] = LRUCache(_REMEMBERED_BYTES, getsizeof=_weight)
_remembered_lock = threading.Lock()


@cache
def _client(*, proxied: bool) -> "httpx.Client":
    import httpx

    client = httpx.Client(trust_env=proxied)
    atexit.register(client.close)
    return client


class Http:
    """Cheap to make. Raises `Refused`, or `ServerDown` and its kind `RateLimited`.

    `headers` go to the server of `base_url` and to no other, and `renew` gives others in place of
    those that it turns down. `write_gap` is the least time between two writes from anywhere in
    the fleet, and `content` limits how many there are. With no `database` there is no fleet, and
    only the gap is kept. Call it outside any transaction.
    """

    def __init__(
        self,
        base_url: str,
        headers: Mapping[str, str],
        database: Database | None,
        *,
        renew: Callable[[Mapping[str, str]], Mapping[str, str]] | None = None,
        content: Allowance | None = None,
        write_gap: float = 0,
        timeout: float = TIMEOUT_SECONDS,
    ) -> None:
        self._base = base_url.rstrip("/")
        self._headers = headers
        self._database = database
        self._renew = renew
        self._content = content
        self._write_gap = write_gap
        self._timeout = timeout
        self.server = urlsplit(base_url).netloc
        # How many requests it has made, and how many of those were answered "not modified".
        self.requests = self.unmodified = 0

    def get(self, path: str, **params: object) -> Any:
        """Conditional, where the server gave an ETag last time."""
        return self._json(self._read(path, urlencode(params)))

    def pages(self, path: str, within: str | None = None, **params: object) -> Iterator[Any]:
        """The items of a list, a page at a time. `within` is their key, if a page is an object."""
        query = urlencode(params)
        size = int(str(params.get("per_page") or params.get("limit") or _LEAST_DEFAULT_PAGE))
        for _ in range(MAX_PAGES):
            reply = self._read(path, query)
            page = self._json(reply)
            items = (page[within] if within else page) or ()
            if reply.next_query:
                size = len(items)
            elif len(items) >= size:
                # When the list grows, a full page gains a link to the next and keeps its ETag.
                with _remembered_lock:
                    _remembered.pop(self._key(path, query), None)
            yield from items
            # Only the link's query is used: behind a proxy, its host is often not one of ours.
            if reply.next_query in (None, query):
                return
            query = reply.next_query or ""
        raise ServerDown(f"{self.server} lists more than {MAX_PAGES} pages of {path}.")

    def send(self, method: str, path: str, body: object = None, *, content: bool = True) -> Any:
        """`content` is whether the server counts it as making some."""
        self._pace(self._content if content else None)
        return self.ask(method, path, body)

    def ask(self, method: str, path: str, body: object = None) -> Any:
        """For a request that has a write's method and changes nothing, so it is not paced."""
        # In ASCII, because Gitea's decoder can break a character that straddles its buffer's end.
        content = None if body is None else json.dumps(body)
        kind = {"Content-Type": "application/json"}
        return self._json(self._request(method, self._base + path, kind, content=content))

    def upload(self, path: str, field: str, name: str, content: bytes) -> Any:
        self._pace(self._content)
        return self._json(self._request("POST", self._base + path, files={field: (name, content)}))

    def end_of(self, path: str) -> str:
        """A text such as a log, of which only the last `MAX_BYTES` are kept."""
        return self._request("GET", self._base + path, keep_end=True).text

    def hold(self, seconds: float) -> NoReturn:
        """Makes the whole fleet wait. For a service with its own way of saying so."""
        self._hold(seconds)
        raise RateLimited(self.server, seconds)

    def _hold(self, seconds: float) -> None:
        if self._database:
            with self._database.transaction() as connection:
                rate_limits.hold(connection, self.server, seconds)

    def _pace(self, allowance: Allowance | None) -> None:
        wait = self._write_gap
        if self._database and (wait or allowance):
            with self._database.transaction() as connection:
                if seconds := rate_limits.held_for(connection, self.server):
                    raise RateLimited(self.server, seconds)
                if allowance and not rate_limits.take(connection, self.server, allowance):
                    raise Paced(self.server, allowance.seconds_each)
                wait = rate_limits.book_write(connection, self.server, self._write_gap)
        time.sleep(wait)

    def _key(self, path: str, query: str) -> tuple[str, ...]:
        return (self._base + path + (f"?{query}" if query else ""), *self._headers.values())

    def _read(self, path: str, query: str) -> Reply:
        key = self._key(path, query)
        url = key[0]
        with _remembered_lock:
            known = _remembered.get(key)
        reply = self._request("GET", url, {"If-None-Match": known.headers["etag"]} if known else {})
        if known and reply.status == 304:
            reply = known
            self.unmodified += 1
        if "etag" in reply.headers:
            with _remembered_lock:
                _remembered[key] = reply
        return reply

    def _request(
        self, method: str, url: str, extra: Mapping[str, str] | None = None, **options: Any
    ) -> Reply:
        if self._database:
            with self._database.transaction() as connection:
                if seconds := rate_limits.held_for(connection, self.server):
                    raise RateLimited(self.server, seconds)
        what = f"{method} {urlsplit(url).path}"
        for _ in range(_MAX_REDIRECTS):
            ours = urlsplit(url)[:2] == urlsplit(self._base)[:2]
            headers = {**self._headers, **(extra or {})} if ours else {}
            reply = self._exchange(method, url, headers, **options)
            if ours and reply.status == 401 and self._renewed():
                reply = self._exchange(method, url, {**headers, **self._headers}, **options)
            if reply.status not in (301, 302, 303, 307, 308):
                return self._judge(what, reply, ours=ours)
            url = urljoin(url, reply.headers.get("location", ""))
            if method != "GET" and urlsplit(url)[:2] != urlsplit(self._base)[:2]:
                break
        elsewhere = one_line(urlsplit(url).netloc)
        raise Refused(f"{self.server} redirects {what} to {elsewhere}. Check its URL.", 300)

    def _renewed(self) -> bool:
        refused = self._headers
        self._headers = self._renew(refused) if self._renew else refused
        return self._headers != refused

    def _exchange(
        self, method: str, url: str, headers: dict[str, str], keep_end: bool = False, **content: Any
    ) -> Reply:
        import httpx

        self.requests += 1
        deadline, body = time.monotonic() + self._timeout, bytearray()
        try:
            # Not built by the client, which would add the cookies of other callers' replies.
            request = httpx.Request(
                method,
                url,
                headers={"User-Agent": "opsee-foreman", "Accept-Encoding": "gzip", **headers},
                extensions={"timeout": httpx.Timeout(self._timeout).as_dict()},
                **content,
            )
            # A proxy would be handed the token of a server on this machine unencrypted.
            response = _client(proxied=not is_local_http(url)).send(request, stream=True)
            try:
                for chunk in response.iter_bytes():
                    body += chunk
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("timed out")
                    if len(body) > MAX_BYTES and not keep_end:
                        raise ServerDown(f"{self.server} answered with over {MAX_BYTES:,} bytes.")
                    del body[:-MAX_BYTES]
            finally:
                response.close()
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            said = self._safe(str(error) or type(error).__name__)
            raise ServerDown(f"{self.server} did not answer: {said}.") from None
        link = response.links.get("next")
        next_query = urlsplit(link["url"]).query if link else None
        return Reply(response.status_code, response.headers, bytes(body), next_query)

    def _judge(self, what: str, reply: Reply, *, ours: bool) -> Reply:
        if reply.status < 400:
            if ours and retry_after.is_exhausted(reply.headers):
                self._hold(retry_after.seconds_to_wait(reply.headers, time.time()))
            return reply
        if ours and retry_after.is_rate_limit(reply.status, reply.headers, reply.text):
            self.hold(retry_after.seconds_to_wait(reply.headers, time.time()))
        message = f"{self.server} answered {reply.status} to {what}: {self._safe(reply.text)}"
        if reply.status >= 500 or reply.status in (408, 429):
            raise ServerDown(message)
        raise Refused(message, reply.status, reply.text)

    def _json(self, reply: Reply) -> Any:
        try:
            return json.loads(reply.body) if reply.body else None
        except ValueError:
            raise ServerDown(f"{self.server} did not answer in JSON. Is it that API?") from None

    def _safe(self, said: str) -> str:
        """A proxy's error page may echo the request."""
        tokens = [
            value.split()[-1]
            for name, value in self._headers.items()
            if name.lower() in ("authorization", "private-token") and value.strip()
        ]
        return clip(one_line(redact(said, tokens)[:2000]), 300).rstrip(".")
