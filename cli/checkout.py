"""Telling the fleet what only this machine knows of a repository."""

import os
import subprocess
from dataclasses import dataclass

import click

from cli.output import note
from cli.plan_file import repository_of
from cli.session import Session
from foreman.api.generated import tracker_pb2 as pb
from foreman.api.generated.tracker_pb2_grpc import TrackerStub
from foreman.errors import BadInput
from foreman.git.aliases import ssh_hostname
from foreman.model.repository import Repository, is_path, parse_repository
from foreman.text import one_line

_PATIENCE_SECONDS = 5
_FETCH_SECONDS = 60
_UPSTREAM = "upstream"
# What `opsee init` writes, which is no sign that a fork has gone its own way.
_SET_UP = (
    *(".opsee", ".claude", ".agents", ".codex", ".mcp.json"),
    *("docs/agents", "AGENTS.md", "CLAUDE.md"),
)

upstream_option = click.option(
    "--upstream",
    metavar="URL",
    help="What a fork starts from and proposes to: a URL, a remote or none [the upstream remote].",
)


@dataclass(frozen=True)
class _Found:
    url: str = ""
    doubt: str = ""


def tell_of_checkout(
    session: Session, repository: str, upstream: str | None, *, dry_run: bool = False
) -> str:
    """`upstream` is as it was typed. Gives this directory's `.git`, if it is a checkout of it."""
    is_here, known = is_origin(repository), known_here(repository)
    request = pb.Checkout(
        repository=repository,
        ssh_hostname=known.ssh_hostname or "",
        git_dir=known.git_dir or "",
        dry_run=dry_run,
    )
    if upstream is not None:
        request.chosen_upstream = _chosen(upstream)
    call = session.api.stub(TrackerStub).NoteCheckout
    noted = session.api.call(call, request)
    # Only while nothing is settled, since finding out may take a fetch.
    if is_here and not noted.HasField("upstream"):
        if (found := _find_upstream()).url:
            request.found_upstream = found.url
            noted = session.api.call(call, request)
        noted.warning = noted.warning or found.doubt
    if noted.warning:
        note(f"Warning: {one_line(noted.warning)}")
    if noted.upstream:
        note(f"This is a fork. Work starts from {one_line(noted.upstream)}, and is proposed there.")
    return request.git_dir if is_here else ""


def known_here(repository: str) -> Repository:
    """What its ssh alias stands for, and where its checkout is."""
    git_dir = None
    if (is_here := is_origin(repository)) or is_path(repository):
        where = "." if is_here else repository
        git_dir = git("-C", where, "rev-parse", "--path-format=absolute", "--git-common-dir")
    hostname = ssh_hostname(repository, git("config", "core.sshCommand"), os.environ)
    return Repository(ssh_hostname=hostname, git_dir=git_dir)


def is_origin(repository: str) -> bool:
    """Whether this directory is a checkout of it."""
    try:
        return (
            parse_repository(repository).identity == parse_repository(repository_of(None)).identity
        )
    except BadInput:
        return False


def git(*args: str, seconds: float = _PATIENCE_SECONDS) -> str:
    """Empty if it fails. With no terminal, it cannot stop to ask for a password."""
    try:
        return subprocess.run(
            ["git", *args],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=seconds,
            start_new_session=True,
            env=os.environ | {"GIT_TERMINAL_PROMPT": "0"},
        ).stdout.strip()
    except (OSError, subprocess.TimeoutExpired):
        return ""


def _chosen(written: str) -> str:
    if written.strip().lower() in ("", "none"):
        return ""
    if url := _url_of(written.strip()):
        return url
    if is_path(written) and not os.path.isdir(os.path.expanduser(written)):
        raise BadInput("--upstream takes a git URL, the name of a remote here, or none.")
    return repository_of(written)


def _url_of(remote: str) -> str:
    url = git("config", "--get", f"remote.{remote}.url")
    if url and is_path(url):  # git reads a relative one from the top of the checkout
        return os.path.realpath(os.path.join(git("rev-parse", "--show-toplevel"), url))
    return url


def _find_upstream() -> _Found:
    """A team that keeps a fork with changes of its own has such a remote too, and would not want
    its night's work sent to strangers."""
    if not (url := _url_of(_UPSTREAM)) or is_origin(url):
        return _Found()
    ours, theirs = _default_tip("origin"), _default_tip(_UPSTREAM)
    if not (ours and theirs):
        why = "this checkout could not compare origin with its upstream remote"
    elif _has_changes_of_its_own(ours, theirs):
        why = "origin's default branch has changes that its upstream remote lacks"
    else:
        return _Found(url)
    return _Found(
        doubt=f"Work is proposed to origin, because {why}. To settle where it goes, add "
        "`--upstream upstream` or `--upstream none`."
    )


def _default_tip(remote: str) -> str:
    """Its commits are then in this checkout. No ref here is moved."""
    tip = git("ls-remote", remote, "HEAD").partition("\t")[0]
    if tip and not git("cat-file", "-t", tip):
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        git("fetch", *options, "--refmap=", remote, "HEAD", seconds=_FETCH_SECONDS)
    return tip if tip and git("cat-file", "-t", tip) else ""


def _has_changes_of_its_own(ours: str, theirs: str) -> bool:
    others = (":/", *(f":(top,exclude){name}" for name in _SET_UP))
    span = ("--count", "--no-merges", "--full-history", ours, f"^{theirs}")
    return git("rev-list", *span, "--", *others, seconds=_FETCH_SECONDS) != "0"
