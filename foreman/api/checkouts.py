"""Keeping what a person's checkout says of its repository."""

import re
from dataclasses import asdict

from sqlalchemy import Connection

from foreman.api.generated import tracker_pb2 as pb
from foreman.errors import BadInput
from foreman.fleet import repositories
from foreman.model.repository import parse_repository

_LONGEST_PATH = 4096


def note_checkout(connection: Connection, request: pb.Checkout) -> pb.NotedCheckout:
    url = parse_repository(request.repository).url
    if not re.fullmatch(r"[\w.:%-]{0,255}", request.ssh_hostname):
        raise BadInput("The ssh alias stands for something that is not a host's name.")
    known = repositories.find(connection, url)
    upstream, warning = _upstream(connection, request, url, known.upstream_url)
    facts = {
        "upstream_url": upstream,
        "ssh_hostname": request.ssh_hostname or known.ssh_hostname,
        "git_dir": git_dir_from(request.git_dir) or known.git_dir,
    }
    if not (request.dry_run or facts.items() <= asdict(known).items()):
        repositories.change(connection, url, **facts)
    return pb.NotedCheckout(upstream=upstream, warning=warning)


def git_dir_from(written: str) -> str:
    if written[:1] not in ("", "/") or len(written) > _LONGEST_PATH:
        raise BadInput("A checkout is named by its absolute path.")
    return written


def _upstream(
    connection: Connection, request: pb.Checkout, url: str, stored: str | None
) -> tuple[str | None, str]:
    """The one that now holds, and a warning. One that was only found never overrules a choice."""
    chosen = request.WhichOneof("upstream") == "chosen_upstream"
    if not chosen and (stored is not None or not request.found_upstream):
        return stored, ""
    written = request.chosen_upstream or request.found_upstream
    wanted = written and parse_repository(written).url
    own, old, new = (it and parse_repository(it).identity for it in (url, stored or "", wanted))
    if new == own:
        raise BadInput("A repository cannot be its own upstream. Give --repo the fork's URL.")
    if new == old or not (task := repositories.task_under_way(connection, url)):
        return wanted, ""
    said = (
        f"{task} is under way in this repository, so its pull requests must go on being opened on "
        f"{stored or url}. Finish or drop its Tasks first."
    )
    if chosen:
        raise BadInput(said)
    return stored, f"The upstream remote is not used. {said}"
