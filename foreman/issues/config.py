"""An issue sync with an outside tracker: its configuration, and what it reads there."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256
from urllib.parse import urlsplit

from foreman.errors import BadInput
from foreman.model.plans.plan import DISPATCH_LABEL
from foreman.model.task import STATUS_LABELS, Priority, TaskState
from foreman.text import clip, suggest

# Each kind's usual server and token variable.
KINDS = {
    "github": ("https://github.com", "GITHUB_TOKEN"),
    "gitlab": ("https://gitlab.com", "GITLAB_TOKEN"),
    "gitea": ("", "GITEA_TOKEN"),
    "linear": ("https://api.linear.app", "LINEAR_API_KEY"),
}
SHOWN_STATES = (TaskState.RUNNING, TaskState.IN_REVIEW, TaskState.BLOCKED, TaskState.DONE)
STATUS_NAMES = frozenset(STATUS_LABELS[state] for state in SHOWN_STATES)
POLL_SECONDS = 10.0

_SEGMENT = r"(?!\.\.?(?:/|$))[\w.-]+"
_SOURCES = {
    "github": (rf"{_SEGMENT}/{_SEGMENT}", "OWNER/REPOSITORY"),
    "gitea": (rf"{_SEGMENT}/{_SEGMENT}", "OWNER/REPOSITORY"),
    "gitlab": (rf"{_SEGMENT}(/{_SEGMENT})+", "GROUP/PROJECT"),
    "linear": (r"[A-Za-z0-9]+", "a team's key, such as ENG"),
}


@dataclass(frozen=True)
class IssueSync:
    name: str
    kind: str
    url: str
    source: str
    token_env: str
    label: str = DISPATCH_LABEL
    # Who may dispatch. If nobody is named, everyone with write access may.
    dispatchers: tuple[str, ...] = ()
    # The tracker's workflow state for each of a Task's.
    states: Mapping[str, str] = field(default_factory=dict)
    every_seconds: float = POLL_SECONDS
    id: int = 0
    initiative_id: int = 0


def check_sync(sync: IssueSync) -> None:
    if sync.kind not in KINDS:
        raise BadInput(f'Unknown kind "{clip(sync.kind, 40)}". {suggest(sync.kind, KINDS)}')
    pattern, shape = _SOURCES[sync.kind]
    if not re.fullmatch(pattern, sync.source, re.ASCII):
        where = " The server's address goes in --url." if "://" in sync.source else ""
        raise BadInput(f"For {sync.kind}, the source is {shape}.{where}")
    if not sync.url:
        raise BadInput(f"For {sync.kind}, name the server, as in --url https://git.example.com")
    if not re.fullmatch(r"\w[\w./-]{0,254}", sync.name):
        raise BadInput("A mirror's name is made of letters, digits and . _ - /")
    # Neither is echoed: a token may have been pasted in by mistake.
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./~-]*)?", sync.url) or not _host(sync.url):
        raise BadInput("--url must be the server's http or https address, with no credentials.")
    if not re.fullmatch(r"(?!OPSEE_)[A-Z_][A-Z0-9_]{0,99}", sync.token_env):
        raise BadInput("--token-env is the name of a variable of your own, such as GITHUB_TOKEN.")
    if not re.fullmatch(r"[^,]{1,50}", sync.label) or sync.label.lower() in STATUS_NAMES:
        raise BadInput("--label has 1 to 50 characters, has no comma, and is no Status Label.")
    for state, name in sync.states.items():
        if state not in SHOWN_STATES:
            raise BadInput(f'A Task has no state "{state}" to map. {suggest(state, SHOWN_STATES)}')
        if name.lower() == sync.label.lower():
            raise BadInput(f'"{name}" dispatches an issue, so it cannot stand for a state.')
    if not 0.1 <= sync.every_seconds <= 86_400:
        raise BadInput("--every must be from 0.1 seconds to 24 hours.")


def _host(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


@dataclass(frozen=True)
class Issue:
    id: str  # what the tracker's API calls it
    key: str  # what people call it
    url: str
    title: str
    body: str
    labels: tuple[str, ...]
    open: bool
    author: str
    created_at: datetime
    updated_at: datetime
    comments: int = 0
    priority: Priority | None = None  # where the tracker has such a field

    def wears(self, label: str) -> bool:
        return label.lower() in map(str.lower, self.labels)

    @property
    def wording(self) -> str:
        return _digest((self.title, self.body))

    @property
    def fingerprint(self) -> str:
        """Of all of it, since a tracker's clock may count only whole seconds."""
        return _digest(self)


def _digest(value: object) -> str:
    return sha256(ascii(value).encode()).hexdigest()


@dataclass(frozen=True)
class IssueEvent:
    """Something that someone did to an issue. `by` is empty for a bot or a deleted user."""

    by: str
    at: datetime
    id: str = ""


@dataclass(frozen=True)
class History:
    labelled: IssueEvent  # the latest time that the dispatch label was added
    edits: tuple[IssueEvent, ...] = ()  # to the title or the text
    # False if the tracker will not say whether the text was edited.
    complete: bool = True


@dataclass(frozen=True)
class IssueComment:
    id: str
    by: str
    body: str
