"""The registries and proxies in a user's settings, and the credentials that go with them."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from foreman.model.fleet.network import Destination, urls_in
from foreman.model.secrets import known

_NPM_SETTING = re.compile(r"^[ \t]*(//\S+?)/?:(\w+)[ \t]*=[ \t]*[\"']?(.*?)[\"']?[ \t]*$", re.M)
_SETTING = re.compile(r"""[ \t]*(?://\S*:)?["']?([\w.-]+)["']?[ \t]*[=:]""")
_USER_AND_PASSWORD = re.compile(r"(?<=://)[^/\s]*@")
# Where an index keeps its files, if not beside its pages.
_DOWNLOAD = re.compile(r"\.(tgz|whl|tar\.gz|zip|metadata)$")
_INDEX_PAGES = re.compile(r"/\+?simple/?$")


@dataclass(frozen=True)
class Credential:
    """With no `user`, the `secret` is a bearer token."""

    url: str
    user: str | None
    secret: str = field(repr=False)

    @property
    def origin(self) -> str:
        return urlsplit(self.url)._replace(path="", query="", fragment="").geturl()

    @property
    def place(self) -> Destination:
        return Destination.of_url(self.url) or Destination("")

    @property
    def header(self) -> str:
        if self.user is None:
            return f"Bearer {self.secret}"
        return f"Basic {b64encode(f'{self.user}:{self.secret}'.encode()).decode()}"

    @property
    def secrets(self) -> known.Secrets:
        spellings = self.secret or self.user or "", self.header.partition(" ")[2]
        return {it: f"the credential for {self.place.host}" for it in spellings if len(it) > 6}


def authorization(credentials: Sequence[Credential], method: str, url: str) -> str | None:
    """Only for reads, so that nothing can be published, and only under the registry's own path."""
    path, place = urlsplit(url).path, Destination.of_url(url)
    if method not in ("GET", "HEAD") or re.search(r"(^|[/\\])\.\.([/\\;]|$)", unquote(path)):
        return None
    there = [it for it in credentials if it.place == place and url.startswith(it.url[:5])]
    under = [it for it in there if f"{path}/".startswith(f"{urlsplit(it.url).path.rstrip('/')}/")]
    fitting = under or (there if _DOWNLOAD.search(path) else [])
    return max(fitting, key=lambda it: len(it.url)).header if fitting else None


def credentials_in(text: str, logins: Mapping[str, tuple[str, str]]) -> Iterator[Credential]:
    """Those in its URLs, in npm's settings, and in `logins`, by host, for its Python indexes."""
    for url in filter(Destination.of_url, urls_in(text)):
        parts, bare = urlsplit(url), _INDEX_PAGES.sub("/", _USER_AND_PASSWORD.sub("", url))
        if parts.username:
            yield Credential(bare, unquote(parts.username), unquote(parts.password or ""))
        # Only for an index: a code host's login must not go with any link to that host.
        elif (login := logins.get(parts.hostname or "")) and _INDEX_PAGES.search(url):
            yield Credential(bare, *login)
    registries: dict[str, dict[str, str]] = {}
    for registry, name, value in _NPM_SETTING.findall(text):
        registries.setdefault(registry, {})[name] = value
    for registry, given in registries.items():
        in_the_clear = f"http://{registry.split('/')[2]}" in text
        with suppress(ValueError, KeyError):
            yield _of_npm(f"{'http' if in_the_clear else 'https'}:{registry}/", given)


def _of_npm(url: str, given: Mapping[str, str]) -> Credential:
    if token := given.get("_authToken"):
        return Credential(url, None, token)
    if pair := given.get("_auth"):
        user, _, password = b64decode(pair).decode().partition(":")
        return Credential(url, user, password)
    return Credential(url, given["username"], b64decode(given["_password"]).decode())


def without_credentials(text: str) -> str:
    """A proxy keeps its own, which only the tool that connects can offer."""
    kept = []
    for line in text.splitlines(keepends=True):
        name = match[1] if (match := _SETTING.match(line)) else ""
        if not (known.names_a_secret(name) or name == "username"):
            kept.append(line if is_a_proxy(name) else _USER_AND_PASSWORD.sub("", line))
    return "".join(kept)


def is_a_proxy(setting: str) -> bool:
    return bool(re.fullmatch(r"(npm_config_|pip_)?((https?|ftp|all)[_-])?proxy", setting, re.I))


def as_netrc(credentials: Sequence[Credential]) -> str:
    """As pip, uv and Go read them."""
    logins = (it for it in credentials if it.user is not None)
    return "".join(
        f"machine {it.place.host} login {_quoted(it.user or '')} password {_quoted(it.secret)}\n"
        for it in logins
    )


def as_npmrc(credentials: Sequence[Credential]) -> str:
    return "".join(
        f"{it.url.partition(':')[2].rstrip('/')}/:{'_authToken' if it.user is None else '_auth'}"
        f"={it.header.partition(' ')[2]}\n"
        for it in credentials
    )


def _quoted(word: str) -> str:
    plain = re.fullmatch(r'[^\s"\\]+', word)
    return word if plain else '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'
