"""Runs one turn of any vendor: under a guard, within its limits, with its answer validated."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from pydantic import ValidationError

from foreman.guard.lease import Lease
from foreman.guard.program import now
from foreman.guard.running import Command, LaunchFailed, Tail, run_guarded
from foreman.model.fleet.account import Account
from foreman.model.secrets.redaction import Redactor, redact
from foreman.model.turn import (
    DEFAULT_STALL_MS,
    DEFAULT_TURN_MS,
    MAX_ANSWER_CHARS,
    MAX_ANSWER_ITEMS,
    Denial,
    Failure,
    FailureKind,
    TurnResult,
    Usage,
    describe_invalid,
)
from foreman.text import clip, storable
from foreman.untrusted import scratch_directory
from foreman.vendors.acp.turn import AcpTurn
from foreman.vendors.claude import ClaudeTurn
from foreman.vendors.codex import CodexTurn
from foreman.vendors.command import CommandTurn
from foreman.vendors.opencode import OpencodeTurn
from foreman.vendors.protocol import (
    Confine,
    Confined,
    Launch,
    McpServer,
    TerminalSession,
    TurnRequest,
    VendorTurn,
)

TURNS: dict[str, type[VendorTurn]] = {
    "claude": ClaudeTurn,
    "codex": CodexTurn,
    "opencode": OpencodeTurn,
    "acp": AcpTurn,
    "command": CommandTurn,
}
# How long an agent that has reported may take to exit: in silence, and at all.
LINGER_SECONDS = 10.0
LONGEST_LINGER_SECONDS = 60.0
# How long a CLI may wait out a rate limit before its Slot is better used elsewhere.
PATIENCE_SECONDS = 120.0
# The request that reaches a limit is paid for, and may be the last. The agent has this long to
# report, unless it spends again.
LAST_WORD_SECONDS = 1.0

# Is shown a turn as it runs and when it is over, however it ends. Says why it may spend no more.
ReadMeter = Callable[[VendorTurn], str | None]


class Observer(Protocol):
    def line(self, text: str) -> None:
        """A line of the transcript, with no secret in it."""

    def session(self, session_id: str) -> None:
        """The session, as soon as the vendor names it."""

    def poll(self) -> None:
        """Called several times a second while the turn runs."""


def run_turn(
    request: TurnRequest, lease: Lease, observer: Observer, meter: ReadMeter = lambda _: None
) -> TurnResult:
    with scratch_directory("opsee-turn-") as scratch:
        turn = TURNS[request.account.vendor](request, scratch)
        watch = _Watch(turn, observer, meter)
        answer, failure = None, None
        match watch.run(lease):
            case Failure() as failed:
                failure = replace(failed, message=_clean(failed.message, request))
            case text:
                try:
                    answer = _clean(request.answer.model_validate_json(text).model_dump(), request)
                except ValidationError as error:
                    failure = Failure(FailureKind.INVALID_REPORT, describe_invalid(error))
    return TurnResult(
        answer,
        failure,
        turn.session_id,
        turn.model or request.account.model,
        turn.usage,
        str(watch.output),
        turn.utilisation,
        turn.cost_estimated,
        (turn.unreported | turn.usage.lacks()) if answer else (turn.unreported or None),
        denials=tuple(Denial(*_clean([*it], request)) for it in turn.denials[:MAX_ANSWER_ITEMS]),
    )


def interactive_command(session: TerminalSession) -> Launch:
    """What to run in `visit.cwd` with the terminal inherited, and its whole environment."""
    argv, added = TURNS[session.account.vendor].interactive(session)
    return argv, {**session.env, **session.account.env, **added}


def open_sandbox(
    confine: Confine | None,
    account: Account,
    key: str | None,
    scratch: Path,
    servers: Sequence[McpServer],
) -> AbstractContextManager[Confined]:
    return (
        confine(scratch, servers) if confine else nullcontext(Confined(account, key, lambda it: it))
    )


def _clean(value: Any, request: TurnRequest) -> Any:
    """Bounded, storable and without secrets. Redacted again here because JSON can escape them."""
    if isinstance(value, dict):
        return {name: _clean(item, request) for name, item in value.items()}
    if isinstance(value, list):
        return [_clean(item, request) for item in value[:MAX_ANSWER_ITEMS]]
    if isinstance(value, str):
        return clip(storable(redact(value, request.secrets)), MAX_ANSWER_CHARS)
    return value


class _Watch:
    def __init__(self, turn: VendorTurn, observer: Observer, meter: ReadMeter) -> None:
        self.output = Tail()
        self._turn = turn
        self._observer = observer
        self._meter = meter
        self._reached_limit: tuple[float, Usage] | None = None
        self._stderr = Tail()
        self._started = self._progressed = now()
        self._reported_at: float | None = None
        self._session_id: str | None = None
        self._cut_short: Failure | None = None

    def run(self, lease: Lease) -> Failure | str:
        request = self._turn.request
        take_stdout = partial(self._take, self._turn.read, Redactor(request.secrets))
        take_stderr = partial(
            self._take, self._turn.read_stderr, Redactor(request.secrets), tail=self._stderr
        )
        try:
            with self._command() as command:
                exit_code = run_guarded(
                    command,
                    lease,
                    on_stdout=take_stdout,
                    on_stderr=take_stderr,
                    should_stop=self._should_stop,
                )
        except LaunchFailed as error:
            return Failure(FailureKind.LAUNCH_FAILED, str(error))
        finally:
            self._read_meter()
        failure = self._turn.hopeless or self._cut_short
        return failure or self._turn.conclude(exit_code or 0, str(self._stderr))

    @contextmanager
    def _command(self) -> Iterator[Command]:
        turn, request = self._turn, self._turn.request
        asked = request.account, request.key, turn.scratch, request.mcp_servers
        with open_sandbox(request.confine, *asked) as confined:
            turn.request = replace(request, account=confined.account, key=confined.key)
            argv, added = turn.prepare()
            env = {**request.env, **confined.account.env, **added}
            yield confined.around(Command(argv, request.cwd, env, turn.prompt().encode()))

    def _take(
        self, read: Callable[[str], bool], redactor: Redactor, line: str, tail: Tail | None = None
    ) -> None:
        progress = read(line)
        if self._turn.is_for_counting(line):
            return
        line = storable(redactor(line))
        if tail:
            tail.add(line)
        self.output.add(line)
        self._observer.line(line)
        if self._turn.session_id and self._turn.session_id != self._session_id:
            self._session_id = self._turn.session_id
            self._observer.session(self._session_id)
        if progress:
            self._progressed = now()

    def _read_meter(self) -> str | None:
        self._turn.read_files()
        return self._meter(self._turn)

    def _had_last_word(self, moment: float) -> bool:
        since, usage = self._reached_limit = self._reached_limit or (moment, self._turn.usage)
        late = moment - since > LAST_WORD_SECONDS and not self._turn.has_reported()
        return late or self._turn.usage != usage

    def _should_stop(self) -> bool:
        moment = now()
        self._observer.poll()
        overspent = self._read_meter()
        # Time that the observer spent waiting for the database is not the agent's silence.
        self._progressed += now() - moment
        if self._turn.hopeless:
            return True
        if not overspent:
            self._reached_limit = None
        elif self._had_last_word(moment):
            if not self._turn.has_reported():
                self._cut_short = Failure(FailureKind.OVER_BUDGET, overspent)
            return True
        if self._turn.has_reported():
            self._reported_at = self._reported_at or moment
            silent = moment - max(self._reported_at, self._progressed)
            return silent > LINGER_SECONDS or moment - self._reported_at > LONGEST_LINGER_SECONDS
        self._reported_at = None
        limits = self._turn.request.limits
        stall = (limits.stall_timeout_ms or DEFAULT_STALL_MS) / 1000
        wall_clock = (limits.turn_timeout_ms or DEFAULT_TURN_MS) / 1000
        if moment - self._started > wall_clock:
            self._cut_short = Failure(FailureKind.TIMED_OUT, f"still running after {wall_clock:g}s")
        elif self._turn.waiting_out and moment - self._progressed > min(stall, PATIENCE_SECONDS):
            self._cut_short = self._turn.waiting_out
        elif moment - self._progressed > stall:
            self._cut_short = Failure(FailureKind.STALLED, f"no progress for {stall:g}s")
        return self._cut_short is not None
