"""Accounts: one identity at one vendor, named by where its credential lives."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from uuid import UUID

from foreman.errors import BadInput
from foreman.model.fleet import acp
from foreman.model.fleet.account_limits import Sharing
from foreman.model.fleet.idle import Idle
from foreman.model.scheduling.budget import Measure, counted
from foreman.model.turn import FailureKind, Limits
from foreman.text import rfc3339, suggest

VENDORS = ("claude", "codex", "opencode", "acp", "command")
DEFAULT_CAP = 2
MAX_CAP = 32

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)


class SourceKind(StrEnum):
    CONFIG_DIR = "config_dir"
    KEY_ENV = "key_env"
    COMMAND = "command"


class AccountState(StrEnum):
    ACTIVE = "active"
    PAUSED = "paused"
    QUARANTINED = "quarantined"
    UNFUNDED = "unfunded"


@dataclass(frozen=True)
class Account:
    name: str
    vendor: str
    source_kind: SourceKind
    source: str
    cap: int = DEFAULT_CAP
    model: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)
    id: int = 0
    reserve: int = 0  # Slots kept back for Verifiers
    sharing: Sharing = field(default_factory=Sharing)
    # What its operator says that a command writes to FOREMAN_USAGE, or that an acp agent reports.
    reports: tuple[str, ...] = ()
    # What its last turn spent without saying.
    unreported: tuple[str, ...] = ()
    # Whether it takes `review` turns.
    reviews: bool = False
    # The agent of an acp Account whose source is a credential, and how that agent takes it.
    command: str | None = None
    pass_as: str | None = None
    login_file: str | None = None

    @property
    def own_command(self) -> str | None:
        """The command line that its operator chose, where the vendor does not settle that."""
        return self.source if self.source_kind == SourceKind.COMMAND else self.command

    @property
    def argv(self) -> list[str]:
        return shlex.split(self.own_command or self.vendor)

    @property
    def known_agent(self) -> str | None:
        return acp.known_agent(self.argv) if self.vendor == "acp" else None

    @property
    def true_vendor(self) -> str:
        return acp.true_vendor(self.vendor, self.own_command or "")

    def blind_to(self, measure: Measure) -> str | None:
        """Why a limit that counts this cannot see what the Account spends, and the remedy."""
        change = f"opsee foreman account set {self.name}"
        key = "cost_usd" if measure == Measure.COST else "total_tokens"
        write = f'Have it write {{"{key}": N}} to the file $FOREMAN_USAGE'
        if (self.vendor == "codex" or self.known_agent) and measure == Measure.COST:
            return f"{self.known_agent or self.vendor} reports tokens, but no cost."
        reports = ",".join(sorted({*self.reports, measure}))
        if self.vendor == "acp" and not self.known_agent and measure not in self.reports:
            remedy = f"If it does, run `{change} --reports {reports}`."
            return f"its agent is not known to report its {measure} while it works. {remedy}"
        if self.vendor == "command" and measure not in self.reports:
            remedy = f"{write}, and run `{change} --reports {reports}`."
            return f"its command is not known to report its {measure}. {remedy}"
        if measure not in self.unreported:
            return None
        said = f"its last turn reported no {measure}."
        resume = f"`opsee foreman account resume {self.name}`"
        if self.vendor == "command":
            return f"{said} {write}, and run {resume}."
        if self.vendor == "acp":
            return f"{said} Once its agent does so while it works, run {resume}."
        return f"{said} Give it a --model for which {self.vendor} does."

    def blind_ceiling(self) -> str | None:
        """Why it may not serve at all: a ceiling of its own could never be reached."""
        sharing, change = self.sharing, f"opsee foreman account set {self.name}"
        if sharing.max_utilisation and self.vendor != "claude":
            return (
                "--max-utilisation cannot see what it uses: only Claude subscriptions report that. "
                f"To serve without that ceiling: {change} --max-utilisation none"
            )
        for measure in sorted(counted(sharing.daily_cost, sharing.daily_tokens)):
            if why := self.blind_to(measure):
                flag = f"--daily-{measure}"
                instead = " --daily-tokens 5000000" if not self.blind_to(Measure.TOKENS) else ""
                remedy = f"To serve without that ceiling: {change} {flag} none{instead}"
                return f"{flag} cannot see what it spends: {why} {remedy}"
        return None

    def shares_identity_with(self, other: "Account") -> bool:
        """Two Accounts on one login would double its cap. A command holds no login."""
        same_source = (self.source_kind, self.source) == (other.source_kind, other.source)
        return same_source and self.source_kind != SourceKind.COMMAND


@dataclass(frozen=True)
class Offer:
    """A host's word on whether it can run an Account."""

    host_id: UUID
    host: str
    live: bool
    problem: str | None = None
    quarantine: str | None = None
    quarantined_at: datetime | None = None

    @property
    def usable(self) -> bool:
        return self.live and self.problem is None and self.quarantine is None


@dataclass(frozen=True)
class AccountStatus:
    """An Account as the fleet sees it at one moment."""

    account: Account
    state: AccountState = AccountState.ACTIVE
    reason: str | None = None
    paused_until: datetime | None = None
    held: frozenset[int] = frozenset()
    # The live hosts that can run it.
    hosts: frozenset[UUID] = frozenset()
    verifying: int = 0  # how many of the held Slots are Verifiers'
    limited_for: timedelta = timedelta()  # how long the vendor has been refusing it
    # Its running turns have been given all that is left of its daily ceiling.
    ceiling_held: bool = False
    paused_for: Idle | None = None

    @property
    def free_slots(self) -> list[int]:
        if self.ceiling_held:
            return []
        # Counted, not just listed: after the cap is lowered, Slots above it may still be held.
        unheld = [slot for slot in range(1, self.account.cap + 1) if slot not in self.held]
        return unheld[: max(0, self.account.cap - len(self.held))]

    @property
    def open_slots(self) -> int:
        """Those that a Ready Task could take now, which leaves out the Verifiers' reserve."""
        if self.state != AccountState.ACTIVE or not self.hosts:
            return 0
        return max(0, len(self.free_slots) - max(0, self.account.reserve - self.verifying))

    @property
    def needs_person(self) -> bool:
        return self.state in (AccountState.QUARANTINED, AccountState.UNFUNDED)


@dataclass(frozen=True)
class RefusedTurn:
    """One whose credential was refused, or that met an unknown error before it did any work."""

    kind: str
    started_at: datetime
    ended_at: datetime
    task_id: int

    def confirms(self, earlier: Sequence["RefusedTurn"]) -> bool:
        """Whether the Account is at fault, given the refusals since its last good turn."""
        alike = [it for it in earlier if it.kind == self.kind]
        if self.kind == FailureKind.CREDENTIAL_FAILED:
            # Turns that overlap can all lose one race for a refresh token that works once.
            return any(it.ended_at <= self.started_at for it in alike)
        return any(it.task_id != self.task_id for it in alike)


def judge_account(
    name: str,
    unfunded: str | None,
    paused_until: datetime | None,
    offers: Sequence[Offer],
    paused_for: str = "rate limited",
) -> tuple[AccountState, str | None]:
    """An Account's state and the reason for it. `paused_until` is given only while it is ahead."""
    resume = f"opsee foreman account resume {name}"
    if unfunded is not None:
        return AccountState.UNFUNDED, f"{unfunded}. Add funds, then run: {resume}"
    live = [offer for offer in offers if offer.live]
    if not any(offer.usable for offer in live):
        for offer in live or offers:
            if offer.quarantine is not None:
                since = f" since {rfc3339(offer.quarantined_at)}" if offer.quarantined_at else ""
                reason = f"on host {offer.host}{since}, {offer.quarantine}"
                remedy = f"Sign in again or fix that, then run: {resume}"
                return AccountState.QUARANTINED, f"{reason}. {remedy}"
        if live:
            return AccountState.QUARANTINED, f"on host {live[0].host}, {live[0].problem}"
    if paused_until:
        return AccountState.PAUSED, f"{paused_for} until {rfc3339(paused_until)}"
    return AccountState.ACTIVE, None


def remark(name: str, offers: Sequence[Offer], pause_lapsed: datetime | None) -> str | None:
    """What is worth knowing about an Account that is active."""
    if out := ", ".join(offer.host for offer in offers if offer.live and offer.quarantine):
        return f"quarantined on {out}. Sign in there, then run: opsee foreman account resume {name}"
    return f"its pause lapsed at {rfc3339(pause_lapsed)}" if pause_lapsed else None


def pause_end(now: datetime, reset_at: datetime | None, *, from_prose: bool) -> datetime:
    """When a rate-limited Account is tried again. A date read from prose is trusted less."""
    if reset_at is None:
        return now + timedelta(hours=1)
    if reset_at <= now:
        return now + timedelta(minutes=1)
    return min(reset_at, now + timedelta(days=1 if from_prose else 8))


def check_name(name: str, what: str) -> None:
    if not _NAME.fullmatch(name):
        raise BadInput(
            f'"{name}" cannot name {what}. Use up to 64 letters, digits, dots, dashes and '
            "underscores, starting with a letter or digit."
        )


def check_account(account: Account) -> None:
    check_name(account.name, "an Account")
    if account.vendor not in VENDORS:
        raise BadInput(f'Unknown vendor "{account.vendor}". {suggest(account.vendor, VENDORS)}')
    check_source(account.source_kind, account.source)
    (_check_acp if account.vendor == "acp" else _check_other_vendor)(account)
    if not 1 <= account.cap <= MAX_CAP:
        raise BadInput(f"The cap must be from 1 to {MAX_CAP}, not {account.cap}.")
    if not 0 <= account.reserve < account.cap:
        raise BadInput(
            f"--reserve {account.reserve} leaves none of the cap of {account.cap} for new work."
        )
    account.sharing.check()
    if account.reports and (account.known_agent or account.vendor not in ("command", "acp")):
        agent = account.known_agent or account.vendor
        raise BadInput(f"--reports is for a command. What {agent} reports is known.")
    if not set(account.reports) <= set(Measure):
        raise BadInput("--reports takes cost, tokens, cost,tokens or none.")
    if account.model and not re.fullmatch(r"\w\S*", account.model):
        raise BadInput(f'"{account.model}" is not a model name.')
    for name in account.env:
        if not _VARIABLE.fullmatch(name):
            raise BadInput("--env takes NAME=VALUE, where NAME is an environment variable.")
        if _SECRET_NAME.search(name):
            raise BadInput(
                f"{name} looks like a secret, and --env values are stored. "
                "Set it in the host's environment and name it with --key-env."
            )
    account.limits.check()


def _check_other_vendor(account: Account) -> None:
    by_command = account.source_kind == SourceKind.COMMAND
    if (account.vendor == "command") != by_command or account.command is not None:
        wanted = "--command" if account.vendor == "command" else "--config-dir or --key-env"
        raise BadInput(f"A {account.vendor} Account takes {wanted}.")
    if account.pass_as or account.login_file:
        raise BadInput("--pass-as and --login-file are for the acp vendor.")


def _check_acp(account: Account) -> None:
    if account.own_command is None:
        raise BadInput("An acp Account needs its agent's command, like --command 'gemini --acp'.")
    check_source(SourceKind.COMMAND, account.own_command)
    acp.check_command(account.argv)
    if account.pass_as and not _VARIABLE.fullmatch(account.pass_as):
        raise BadInput("--pass-as takes the name of an environment variable.")
    if account.source_kind == SourceKind.CONFIG_DIR:
        acp.check_login(account.known_agent, account.pass_as, account.login_file)
    elif account.login_file:
        raise BadInput("--login-file goes with --config-dir.")
    elif account.source_kind == SourceKind.COMMAND and (account.pass_as or account.command):
        raise BadInput("Name the agent's credential with --key-env or --config-dir.")


def check_source(kind: SourceKind, source: str) -> None:
    if kind == SourceKind.KEY_ENV and not _VARIABLE.fullmatch(source):
        # Not echoed: the likeliest mistake is pasting the key itself.
        raise BadInput("--key-env takes the name of an environment variable, not the key in it.")
    if kind == SourceKind.CONFIG_DIR and not source.startswith("/"):
        raise BadInput("The config directory must be an absolute path.")
    if kind == SourceKind.COMMAND:
        try:
            words = shlex.split(source)
        except ValueError as error:
            raise BadInput(f"The command cannot be split into words: {error}.") from None
        if not words:
            raise BadInput("The command is empty.")
