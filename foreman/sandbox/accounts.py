"""What a confined turn has of its Account: a directory of its own, a login, and a gateway.

The directory holds the user's settings and this Workspace's sessions, and goes when the turn ends.
So nothing that an agent leaves there is obeyed later, and it sees no other conversation.
"""

import json
import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from foreman.model.fleet.account import Account, SourceKind
from foreman.model.fleet.network import Destination, destinations_in
from foreman.sandbox.confinement import Confinement
from foreman.sandbox.files import Files
from foreman.sandbox.keys import STAND_IN_END
from foreman.sandbox.login import Login
from foreman.sandbox.sandbox import Site
from foreman.untrusted import scratch_directory
from foreman.vendors.claude_identity import is_default_directory


@dataclass(frozen=True)
class Layout:
    """A vendor's directory, which `variable` names, and its servers."""

    variable: str
    login: str
    sessions: str
    settings: tuple[str, ...]
    hosts: tuple[str, ...]


_ANTHROPIC = ("*.anthropic.com", "claude.ai", "*.claude.com")
_OPENAI = ("*.openai.com", "chatgpt.com")
LAYOUTS = {
    "claude": Layout(
        "CLAUDE_CONFIG_DIR",
        ".credentials.json",
        "projects",
        (
            *("settings.json", "keybindings.json", "CLAUDE.md", "agents", "commands", "hooks"),
            *("output-styles", "plugins", "rules", "skills"),
        ),
        _ANTHROPIC,
    ),
    "codex": Layout(
        "CODEX_HOME",
        "auth.json",
        "sessions",
        (
            *("*config.toml", "AGENTS*.md", "hooks.json", "agents", "plugins", "prompts", "rules"),
            "skills",
        ),
        _OPENAI,
    ),
    "opencode": Layout(
        "XDG_DATA_HOME",
        "opencode/auth.json",
        "opencode/opencode.db",
        (),
        (*_ANTHROPIC, *_OPENAI, "opencode.ai", "*.opencode.ai", "models.dev", "openrouter.ai"),
    ),
}
_OPENCODE_SETTINGS = ("opencode.json*", "AGENTS.md", "agent*", "command*", "skill*")
_GATEWAY = re.compile(r"""(?:url|endpoint|proxy)["']?\s*[:=]\s*["']?(\S+)""", re.IGNORECASE)


@dataclass
class Loan:
    """`account` is as the turn must see it."""

    account: Account
    files: Files = field(default_factory=Files)
    # The text of the settings that it was given.
    settings: list[str] = field(default_factory=list)

    @property
    def destinations(self) -> list[Destination]:
        """Its vendor's servers, and the gateways that its settings name."""
        layout = LAYOUTS.get(self.account.vendor)
        named = [*self.account.env.values(), *_GATEWAY.findall("\n".join(self.settings))]
        usual = [Destination(host, 443) for host in layout.hosts] if layout else []
        return [*usual, *destinations_in(" ".join(named))]


def directory_of(account: Account) -> Path:
    """opencode's is in $XDG_DATA_HOME, and people name either."""
    named = Path(account.source)
    return named.parent if (account.vendor, named.name) == ("opencode", "opencode") else named


@contextmanager
def lend(account: Account, site: Site, host: Confinement) -> Iterator[Loan]:
    if not (layout := LAYOUTS.get(account.vendor)):
        yield Loan(account)
        return
    with ExitStack() as stack:
        loan, added, theirs = Loan(account), {}, None
        if account.source_kind == SourceKind.CONFIG_DIR:
            theirs = directory_of(account)
            own, shared = stack.enter_context(Login(theirs / layout.login, layout.login).lent())
            _show(loan, theirs, layout.settings, own)
            loan.account = replace(account, source=str(own))
            if account.vendor == "claude":
                # Its lock is there too, so that two turns never both use the refresh token.
                added["CLAUDE_SECURESTORAGE_CONFIG_DIR"] = str(shared / "login")
                loan.files |= Files(writable=[shared])
        else:
            own = stack.enter_context(scratch_directory("turn-", site.private))
            added[layout.variable] = str(own)
        if account.vendor == "claude":
            is_default = theirs and is_default_directory(theirs, host.user_home)
            _write_claude_state(own, host.user_home if is_default else theirs, site.files.writable)
        if account.vendor == "opencode":
            settings = host.user_config / "opencode"
            _show(loan, settings, _OPENCODE_SETTINGS, own / "config" / "opencode")
            added["XDG_CONFIG_HOME"] = str(own / "config")
        sessions = _link_sessions(layout, site.private / "sessions" / account.vendor, own)
        loan.files |= Files(writable=[own, sessions])
        loan.account = replace(loan.account, env={**account.env, **added})
        yield loan


def _show(loan: Loan, theirs: Path, patterns: tuple[str, ...], own: Path) -> None:
    """Files are copied, since a vendor expects to change them. Directories are read-only."""
    own.mkdir(parents=True, exist_ok=True)
    for entry in (entry for pattern in patterns for entry in theirs.glob(pattern)):
        if entry.is_dir():
            (own / entry.name).symlink_to(entry)
            # A skill is often a link into a collection.
            links = [it for it in entry.iterdir() if it.is_symlink()]
            loan.files |= Files([entry, *links])
        elif entry.is_file():
            shutil.copyfile(entry, own / entry.name)
            if entry.suffix != ".md":
                loan.settings.append(entry.read_text(errors="replace"))


def _write_claude_state(own: Path, theirs: Path | None, trusted: Collection[Path]) -> None:
    """Who is signed in, without the user's projects, or MCP servers and their tokens."""
    state = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": [STAND_IN_END]}}
    with suppress(OSError, ValueError, TypeError):
        state |= json.loads((theirs / ".claude.json").read_bytes()) if theirs else {}
    state.pop("mcpServers", None)
    # Or each `attach` would ask. A Workspace's own settings are never loaded.
    projects = {str(path): {"hasTrustDialogAccepted": True} for path in trusted}
    (own / ".claude.json").write_text(json.dumps({**state, "projects": projects}))


def _link_sessions(layout: Layout, kept: Path, own: Path) -> Path:
    link = own / layout.sessions
    link.parent.mkdir(exist_ok=True)
    kept.mkdir(parents=True, exist_ok=True)
    link.symlink_to(kept / link.name if os.path.splitext(link.name)[1] else kept)
    return kept
