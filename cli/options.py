"""Argument types and options that several commands share."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from foreman.api.generated import fleet_pb2 as pb
from foreman.model.duration import read_duration

Command = Callable[..., Any]

_SCALES = {"": 1, "k": 1000, "m": 1000**2}
_NAMED_PERIODS = {"day": "1d", "daily": "1d", "week": "7d", "weekly": "7d"}
_DECIMAL = r"[0-9]{1,12}(?:\.[0-9]{1,9})?|\.[0-9]{1,9}"


def _whole_number(written: str) -> int:
    """Digits and nothing else: `0x10` and `1_0` are more likely slips than sixteen and ten."""
    if not re.fullmatch(r"[0-9]{1,15}", written):
        raise click.BadParameter(f'"{written}" is not a whole number.')
    return int(written)


def _milliseconds(written: str, bare_unit: str = "ms") -> int:
    if (length := read_duration(written, bare=bare_unit, unit="ms")) is None:
        raise click.BadParameter(f'"{written}" is not a duration. Write it like 90s, 10m or 2h.')
    return round(length)


def _parsed(name: str, parse: Callable[[str], object]) -> "click.ParamType[Any]":
    kind: click.ParamType[Any] = click.types.FuncParamType(lambda value: parse(str(value)))
    kind.name = name
    return kind


def _limit(name: str, parse: Callable[[str], int]) -> "click.ParamType[Any]":
    """The API takes zero for none, but a zero that is typed is more likely a slip."""

    def convert(written: str) -> int:
        if written.strip().lower() == "none":
            return 0
        if not (number := parse(written)):
            raise click.BadParameter("it must be above zero, or none.")
        return number

    return _parsed(name, convert)


NUMBER = _parsed("n", _whole_number)
_STEPS = _limit("n", _whole_number)
DURATION = _limit("duration", _milliseconds)
SECONDS = _parsed("seconds", lambda written: _milliseconds(written, "s") / 1000)

json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON on stdout.")
model_option = click.option(
    "--model",
    "models",
    metavar="ROLE=CHOICE",
    multiple=True,
    help="Who takes a role's turns: VENDOR[/MODEL] or account:NAME[/MODEL]. May be repeated.",
)
slots_option = click.option(
    "--slots", type=click.IntRange(1, 1024), help="Dispatches that the host runs at once [8]."
)


def limit_options(command: Command) -> Command:
    """Hands the command its three limits as one `limits` argument."""

    @click.option("--max-turns", type=_STEPS, help="Agentic turns in one vendor turn (not codex).")
    @click.option(
        "--stall-timeout",
        type=DURATION,
        help="Stop a turn after this long without progress [15m]. A bare number is milliseconds.",
    )
    @click.option("--turn-timeout", type=DURATION, help="Stop a turn after this long [2h].")
    @wraps(command)
    def with_limits(
        *args: Any,
        max_turns: int | None,
        stall_timeout: int | None,
        turn_timeout: int | None,
        **options: Any,
    ) -> Any:
        limits = pb.Limits(
            max_turns=max_turns, stall_timeout_ms=stall_timeout, turn_timeout_ms=turn_timeout
        )
        return command(*args, limits=limits, **options)

    return with_limits


def _ceiling(name: str, like: str, parse: Callable[[str], float | None]) -> "click.ParamType[Any]":
    def convert(value: object) -> float:
        written = str(value).strip().lower()
        if written == "none":
            return 0
        if not (number := parse(written)):
            raise click.BadParameter(f'"{value}" is not {like}, or none.')
        return number

    kind: click.ParamType[Any] = click.types.FuncParamType(convert)
    kind.name = name
    return kind


def _dollars(written: str) -> float | None:
    match = re.fullmatch(rf"\$?({_DECIMAL})", written)
    return float(match[1]) if match else None


def _tokens(written: str) -> int | None:
    match = re.fullmatch(rf"([0-9]{{1,15}})|({_DECIMAL})([km])", written)
    return round(float(match[1] or match[2]) * _SCALES[match[3] or ""]) if match else None


def _count(written: str) -> int | None:
    return int(written) if re.fullmatch(r"[0-9]{1,6}", written) else None


def _period(written: str) -> int:
    return round(read_duration(_NAMED_PERIODS.get(written, written), bare=None) or 0)


DOLLARS = _ceiling("usd", "an amount above zero, such as 25 or 0.50", _dollars)
TOKENS = _ceiling("tokens", "a number above zero, such as 500000 or 2M", _tokens)
COUNT = _ceiling("n", "a whole number above zero", _count)
PERCENT = _ceiling("percent", "a percentage, such as 80", lambda it: _count(it.removesuffix("%")))
PERIOD = _ceiling("period", "day, week or a length such as 12h", _period)
