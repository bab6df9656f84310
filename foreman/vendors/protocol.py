"""What every vendor is asked, and what it must be able to tell."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from foreman.errors import BadInput
from foreman.guard.running import Command
from foreman.model.fleet.account import Account
from foreman.model.scheduling.budget import Measure
from foreman.model.turn import (
    CompletionReport,
    Denial,
    Failure,
    Limits,
    Usage,
    Utilisation,
    VendorSession,
)

# A command line, and the variables that it adds to the environment.
Launch = tuple[list[str], dict[str, str]]


@dataclass(frozen=True)
class McpServer:
    """A program that the vendor's CLI starts, and whose tools it offers the agent."""

    name: str
    argv: Sequence[str]
    # These reach a command line, so they are no place for a secret.
    env: Mapping[str, str] = field(default_factory=dict)
    # None allows them all.
    tools: Sequence[str] | None = None
    # Claude Code refuses a call to any other tool, but still offers it unless it is named here.
    withheld: Sequence[str] = ()


@dataclass(frozen=True)
class Confined:
    """The Account and its key as a sandboxed agent has them, and how to put its command inside."""

    account: Account
    key: str | None = field(repr=False)
    around: Callable[[Command], Command]


# Opens the sandbox for one turn, given its scratch directory and its MCP servers.
Confine = Callable[[Path, Sequence[McpServer]], AbstractContextManager[Confined]]


@dataclass(frozen=True)
class TurnRequest:
    prompt: str
    cwd: Path
    account: Account
    # Already without secrets. The vendor adds this Account's own, and only that.
    env: Mapping[str, str]
    key: str | None = field(default=None, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)
    limits: Limits = field(default_factory=Limits)
    # For a vendor that `keeps_to_a_cost`.
    max_usd: float | None = None
    resume: VendorSession | None = None
    # The turn's `FOREMAN_*` variables.
    about: Mapping[str, str] = field(default_factory=dict)
    answer: type[BaseModel] = CompletionReport
    mcp_servers: Sequence[McpServer] = ()
    # No shell and no file tools: only the tools of `mcp_servers`.
    restricted: bool = False
    confine: Confine | None = None


@dataclass(frozen=True)
class TerminalSession:
    """A session with a person at the terminal: one to resume, or a new one."""

    account: Account
    cwd: Path
    env: Mapping[str, str]
    key: str | None = field(default=None, repr=False)
    resume: str | None = None
    prompt: str | None = None
    mcp_servers: Sequence[McpServer] = ()
    # A directory for the vendor's own use, which lasts as long as the session.
    scratch: Path | None = None


class VendorTurn(ABC):
    """One turn: how to start the agent, and a reader of what it prints."""

    # Whether it stops itself at `max_usd`. The others are stopped by the cost that they stream.
    keeps_to_a_cost = False

    session_id: str | None = None
    model: str | None = None
    # So far.
    usage: Usage = Usage()
    cost_estimated = False
    # What it is known to be spending without saying.
    unreported: frozenset[Measure] = frozenset()
    utilisation: tuple[Utilisation, ...] = ()
    denials: tuple[Denial, ...] = ()
    # Set by a reader that sees the turn cannot succeed, to have it stopped at once.
    hopeless: Failure | None = None
    # A failure that the CLI is waiting out in silence, perhaps for hours.
    waiting_out: Failure | None = None

    def __init__(self, request: TurnRequest, scratch: Path) -> None:
        self.request = request
        self.scratch = scratch

    @abstractmethod
    def prepare(self) -> Launch:
        """The prompt goes on stdin."""

    def prompt(self) -> str:
        return self.request.prompt

    @staticmethod
    def interactive(session: TerminalSession) -> Launch:
        raise BadInput(
            f"Account {session.account.name} runs a command, which has no interactive session. "
            "Use a claude, codex or opencode Account."
        )

    @abstractmethod
    def read(self, line: str) -> bool:
        """Takes a line of stdout. True if it shows progress: a retry notice does not."""

    def read_stderr(self, line: str) -> bool:
        return False

    def read_files(self) -> None:  # noqa: B027 (most have none)
        """Takes in what the agent reports elsewhere than in its output."""

    def is_for_counting(self, line: str) -> bool:
        """Whether the line was asked for only to count usage, and is no part of the transcript."""
        return False

    @abstractmethod
    def has_reported(self) -> bool:
        """Whether the agent has had its last word, even though it may still be running."""

    @abstractmethod
    def conclude(self, exit_code: int, stderr_tail: str) -> Failure | str:
        """The failure, or the answer as JSON text that is yet to be validated."""


def mcp_config(servers: Sequence[McpServer]) -> str:
    """The `mcpServers` document that most MCP clients read."""
    described = {
        server.name: {"command": server.argv[0], "args": server.argv[1:], "env": dict(server.env)}
        for server in servers
    }
    return json.dumps({"mcpServers": described})


def json_object(line: str) -> dict[str, Any]:
    """The line's object. Anything else a CLI prints reads as an empty one."""
    try:
        return as_object(json.loads(line))
    except (ValueError, RecursionError):
        return {}


def as_object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_text(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def sum_of(*values: object) -> Any:
    """The sum of those that are amounts, or None if none is."""
    amounts = [v for v in values if isinstance(v, int | float) and 0 <= v < 2**53]
    return sum(amounts) if amounts else None
