"""What the protocol leaves to each agent: its credential, its settings and its accounting."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from foreman.model.fleet.account import Account, SourceKind
from foreman.model.turn import Failure, Usage
from foreman.vendors.protocol import TurnRequest

# Set on an Account by the sandbox, to the directory where the Workspace's sessions are kept.
SESSIONS = "OPSEE_ACP_SESSIONS"


@dataclass(frozen=True)
class SessionLog:
    """Where an agent records each request as it ends. The protocol has a total only at the end."""

    directory: str
    # A pattern within it. `{id}` is the session's, and `{short}` the first 8 characters of that.
    files: str
    # Texts by which to tell the lines that matter.
    usage: str
    failures: tuple[str, ...] = ()
    # Whether resuming may start a new file under the old one's name.
    is_overwritten: bool = False


@dataclass(frozen=True)
class Request:
    """One request to the model."""

    id: str
    model: str | None
    usage: Usage


@dataclass
class Start:
    """What is added to the Account's command. None of it is secret."""

    arguments: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    log: SessionLog | None = None
    # Added to the prompt.
    note: str = ""


class Agent:
    """One of which only the protocol is known. The others' classes override this."""

    # The variables that could choose another credential or server. Only the Account may set them.
    reserved: re.Pattern[str] | None = None
    hosts: tuple[str, ...] = ()
    # Whether `start` passes these on, so that the protocol need not.
    is_given_the_model = False
    is_given_the_servers = False
    # Whether it writes to its login.
    refreshes = True
    # What it prints when it would wait for a person to sign in, and not fail.
    sign_in_prompt: str | None = None

    def __init__(self, account: Account) -> None:
        self.account = account

    @property
    def key_variable(self) -> str:
        return self.account.pass_as or self.account.source

    @property
    def server(self) -> tuple[str, str] | None:
        """The variable that says where the key is sent, and its default."""
        return None

    @property
    def login(self) -> Path:
        return Path(self.account.source, self.account.login_file or "")

    @property
    def has_login(self) -> bool:
        return self.account.source_kind == SourceKind.CONFIG_DIR

    def start(self, request: TurnRequest, home: Path) -> Start:
        """`home` is an empty directory that lasts for this turn."""
        named = self.has_login and self.account.pass_as
        return Start(env={named: self.account.source} if named else {})

    def read_record(self, record: dict[str, Any]) -> Request | Failure | None:
        return None

    def _furnish(self, directory: Path, request: TurnRequest, usual: str, sessions: str) -> Path:
        """Links in the login and the sessions, and nothing else of the user's. Returns those."""
        directory.mkdir(exist_ok=True)
        theirs = Path(request.env.get("HOME") or Path.home(), usual)
        if self.has_login:
            theirs = self.login.parent
            (directory / self.login.name).symlink_to(self.login)
        kept = Path(self.account.env.get(SESSIONS) or theirs / sessions)
        kept.mkdir(parents=True, exist_ok=True)
        (directory / sessions).symlink_to(kept)
        return kept
