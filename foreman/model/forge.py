"""Code hosts: which server a repository is on, and what the Foreman reads there."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from urllib.parse import SplitResult, unquote, urlsplit

from foreman.errors import BadInput
from foreman.model.fleet.endpoint import is_loopback
from foreman.model.repository import Repository, is_path, ssh_host
from foreman.text import suggest

# Every commit status that the Foreman sets has a name that starts with this.
OUR_CHECKS = "foreman/"


class ForgeKind(StrEnum):
    GITHUB = "github"
    GITLAB = "gitlab"
    GITEA = "gitea"


_API_PATHS = {ForgeKind.GITHUB: "/api/v3", ForgeKind.GITLAB: "/api/v4", ForgeKind.GITEA: "/api/v1"}


def is_local_http(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "http" and is_loopback(parts.hostname or "")


@dataclass(frozen=True)
class Server:
    kind: ForgeKind
    url: str
    token_variables: tuple[str, ...]
    # The GitHub App that the Foreman acts as. The variable then holds its private key.
    app_id: str | None = None
    allow_http: bool = False
    # The vendor's CLI that is asked for its login when no variable is set.
    cli: str | None = None

    @property
    def name(self) -> str:
        return urlsplit(self.url).netloc

    @property
    def hostname(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def is_hosted_github(self) -> bool:
        return self.name == "github.com" or self.name.endswith(".ghe.com")

    @property
    def api_url(self) -> str:
        if self.is_hosted_github:
            return f"https://api.{self.name}"
        return self.url + _API_PATHS[self.kind]

    @property
    def exposes_token(self) -> bool:
        """Whether its token would cross a network unencrypted, and nobody has said that it may."""
        return not (self.url.startswith("https:") or is_local_http(self.url) or self.allow_http)


KNOWN_SERVERS = (
    Server(ForgeKind.GITHUB, "https://github.com", ("GH_TOKEN", "GITHUB_TOKEN"), cli="gh"),
    Server(ForgeKind.GITLAB, "https://gitlab.com", ("GITLAB_TOKEN",), cli="glab"),
)
_ALIASES = {
    "ssh.github.com": "github.com",
    "www.github.com": "github.com",
    "altssh.gitlab.com": "gitlab.com",
}


@dataclass(frozen=True)
class Location:
    """A repository on a server. `path` is "owner/name", or longer with GitLab's subgroups."""

    server: Server
    path: str
    # The path of the fork that pull requests come from, if they do.
    fork: str | None = None


def declare(
    kind: str, url: str, token_variable: str, app_id: str = "", *, allow_http: bool = False
) -> Server:
    """Neither the URL nor the variable is echoed: either may be a token pasted by mistake."""
    kind = kind.strip().lower().replace("forgejo", "gitea")
    if kind not in tuple(ForgeKind):
        raise BadInput(f'"{kind}" is not a kind of code host. {suggest(kind, ForgeKind)}')
    pasted = re.match(r"gh[pousr]_|github_pat_|[0-9a-f]{40}$", token_variable)
    if pasted or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,99}", token_variable):
        raise BadInput("--token-env takes the name of a variable, such as FORGE_TOKEN.")
    address = re.fullmatch(
        r"(https?)://([a-z0-9_.-]+|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?((?:/[\w.~-]+)*?)"
        r"(?:/api/v\d)?/*",
        url.strip(),
        re.IGNORECASE | re.ASCII,
    )
    if not address or int(address[3] or 0) > 65535:
        raise BadInput("--url takes the server's web address, such as https://git.example.com.")
    scheme, host, port, path = address[1].lower(), address[2].lower(), address[3], address[4]
    if path.lower().endswith(".git"):
        raise BadInput("--url takes the server's web address, and not a repository's.")
    if port and int(port) != {"http": 80, "https": 443}[scheme]:
        host += f":{int(port)}"
    if app_id and kind != ForgeKind.GITHUB:
        raise BadInput("--app-id is for a GitHub App. On other code hosts, use a bot's token.")
    if app_id and not re.fullmatch(r"[0-9]{1,20}|Iv[A-Za-z0-9.]{1,30}", app_id):
        raise BadInput("--app-id takes the App ID or the Client ID from the App's settings page.")
    url = f"{scheme}://{host}{path}"
    server = Server(ForgeKind(kind), url, (token_variable,), app_id or None, allow_http)
    if server.exposes_token:
        raise BadInput(
            "Over http, its token would cross the network unencrypted. Give its https address, "
            "or add --allow-http if you trust that network."
        )
    return server


def locate(
    declared: Iterable[Server], repository_url: str, known: Repository | None = None
) -> Location | None:
    """Where its pull requests are. None for a plain remote. Of two servers with one host name,
    the port decides."""
    origin, known = _split(repository_url), known or Repository()
    if is_path(repository_url) or origin.scheme == "file":
        return None
    servers = (*declared, *KNOWN_SERVERS)
    named = _named(servers, origin.hostname)
    if not named and ssh_host(repository_url):
        named = _named(servers, known.ssh_hostname)
    if not named:
        return None
    server = max(named, key=lambda server: urlsplit(server.url).port == origin.port)
    if known.upstream_url:
        return Location(server, _path(server, known.upstream_url), _path(server, repository_url))
    return Location(server, _path(server, repository_url))


def _named(servers: Iterable[Server], hostname: str | None) -> list[Server]:
    return [it for it in servers if it.hostname == _ALIASES.get(hostname or "", hostname)]


def _split(url: str) -> SplitResult:
    return urlsplit(url if "://" in url or is_path(url) else "ssh://" + url.replace(":", "/", 1))


def _path(server: Server, url: str) -> str:
    parts = _split(url)
    path = unquote(parts.path)
    if parts.scheme in ("http", "https"):
        path = path.removeprefix(f"{urlsplit(server.url).path}/")
    return path.strip("/").removesuffix(".git")


def caveat(
    declared: Iterable[Server], repository_url: str, known: Repository | None = None
) -> str | None:
    """Why a repository on a server may get no pull requests, for whoever submits work to it."""
    if is_path(repository_url) or repository_url.lower().startswith(("file:", "git:")):
        return None
    if (location := locate(declared, repository_url, known)) is None:
        return (
            "The repository is on no known code host, so its Tasks get a branch and no pull "
            "request. If it is on GitHub Enterprise, GitLab, Gitea or Forgejo, see: "
            "opsee foreman forge add --help"
        )
    scheme, url = repository_url.partition("://")[0].lower(), location.server.url
    if scheme in ("http", "https") and not url.startswith(f"{scheme}:"):
        return f"The repository's URL is {scheme}, but git is given the token only for {url}."
    return None


class PullState(StrEnum):
    OPEN = "open"
    MERGED = "merged"
    CLOSED = "closed"


@dataclass(frozen=True)
class PullRequest:
    number: int
    url: str
    state: PullState
    draft: bool
    head: str
    head_sha: str
    base: str
    body: str
    updated_at: datetime
    merged_at: datetime | None


@dataclass(frozen=True)
class Remark:
    """A comment or, with its `kind` as "review", a whole review and its inline comments."""

    kind: str
    id: int
    author: str
    author_id: int
    text: str

    @property
    def key(self) -> str:
        return f"{self.kind}-{self.id}"


class CheckState(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    PENDING = "pending"


@dataclass(frozen=True)
class Check:
    """The latest run of one of CI's checks."""

    name: str
    state: CheckState
    summary: str = ""
    url: str = ""
    job: int | None = None  # what its log is asked for by, if the code host ran it
