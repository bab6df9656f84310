"""Repository URLs: which are allowed, and when two spell the same repository."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from foreman.errors import BadInput

PROTOCOLS = ("https", "http", "ssh", "git", "file")

_SCP_LIKE = re.compile(r"(?:\w[\w.+-]*@)?(?P<host>\w[\w.-]*):(?![:-]|//)(?P<path>.+)")


@dataclass(frozen=True)
class RepositoryUrl:
    url: str
    identity: str
    had_credentials: bool = False


@dataclass(frozen=True)
class Repository:
    """What the fleet knows of one, besides its URL."""

    # What it is a fork of, and proposes to. Empty if a person has said that there is none.
    upstream_url: str | None = None
    # The host that its URL's stands for, if that is an ssh alias.
    ssh_hostname: str | None = None
    # The `.git` of the checkout that it was last submitted from.
    git_dir: str | None = None
    # The branches that the Foreman writes, if it is a fork.
    own_branches: frozenset[str] = frozenset()


def ssh_host(url: str) -> str | None:
    """As it is typed, because an alias may have capitals. None unless git would use ssh."""
    if match := _SCP_LIKE.fullmatch(url):
        return match["host"]
    match = re.match(r"ssh://(?:[^/]*@)?(\w[\w.-]*)", url, re.IGNORECASE)
    return match[1] if match else None


def is_path(written: str) -> bool:
    """git's own rule: it is a path unless a colon comes before the first slash."""
    return ":" not in written.split("/", 1)[0]


def parse_repository(written: str) -> RepositoryUrl:
    written = written.strip()
    # Not echoed: a URL may hold a token.
    refusal = BadInput(
        "The repository must be an https, http, ssh, git or file URL, user@host:path, "
        "or an absolute path."
    )
    if not written.isprintable():
        raise refusal
    if written.startswith("/"):
        return RepositoryUrl(written, _local_identity(written))
    if match := _SCP_LIKE.fullmatch(written):
        return RepositoryUrl(written, _remote_identity(match["host"], match["path"]))
    try:
        parts = urlsplit(written)
        port = parts.port
    except ValueError:
        raise refusal from None
    if parts.scheme == "file" and parts.path.startswith("/"):
        return RepositoryUrl(written, _local_identity(unquote(parts.path)))
    if parts.scheme not in PROTOCOLS or not parts.hostname or re.search("(^|@)-", parts.netloc):
        raise refusal
    web = parts.scheme in ("http", "https")
    # A server's ssh port says nothing about which server it is; an odd web port does.
    host = f"{parts.hostname}:{port}" if web and port not in (None, 80, 443) else parts.hostname
    secret = parts.password is not None or (web and parts.username is not None)
    url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl() if secret else written
    return RepositoryUrl(url, _remote_identity(host, unquote(parts.path)), secret)


def _local_identity(path: str) -> str:
    # `x` and `x.git` stay apart here: a checkout often sits beside its own bare remote.
    return str(PurePosixPath(path)).removesuffix("/.git")


def _remote_identity(host: str, path: str) -> str:
    return f"{host}/{path.strip('/')}".lower().removesuffix(".git")
