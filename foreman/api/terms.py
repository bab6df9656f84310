"""The terms that a submit sets on its Run, checked and named by their columns."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection

from foreman.api.generated import runs_pb2 as pb
from foreman.api.messages import limits_from
from foreman.errors import BadInput
from foreman.fleet import accounts
from foreman.model.fleet.account import Account
from foreman.model.roles import ROLES, read_role
from foreman.model.scheduling.choice import Models, read_models, unsuited
from foreman.text import clip

_REVIEWER = re.compile(r"\w[\w./-]{0,254}")
# Each field of the request, with its column and the most that it may be.
_CEILINGS = {
    "max_open": ("max_open", 1e6),
    "budget": ("budget_usd", 1e12),
    "budget_tokens": ("budget_tokens", 1e15),
    "period": ("period", 366 * 86_400),
}


def terms_from(request: pb.SubmitRequest) -> dict[str, object]:
    """Only those that it names, so that the rest stay as the Run has them."""
    limits = limits_from(request.limits)
    limits.check()
    terms = {it.name: getattr(limits, it.name) for it, _ in request.limits.ListFields()}
    given = {descriptor.name for descriptor, _ in request.ListFields()}
    terms |= {name: getattr(request, name) for name in given & {"stack", "review", "escalate"}}
    if request.reviewers:
        terms["reviewers"] = _reviewers(",".join(request.reviewers))
    for field, (column, most) in _CEILINGS.items():
        if not 0 <= (value := getattr(request, field)) <= most:
            raise BadInput(f"--{field.replace('_', '-')} is out of range.")
        if field in given:
            terms[column] = (timedelta(seconds=value) if field == "period" else value) or None
    if "until" in given:
        terms["deadline"] = _deadline(request.until) if request.until else None
    return terms


def account_named(connection: Connection, name: str) -> Account | None:
    """`none` takes the Run's choice away, unless that is an Account's name."""
    known = {account.name.lower() for account in accounts.registered(connection)}
    return None if name.lower() in {"", "none"} - known else accounts.by_name(connection, name)


def models_from(connection: Connection, entries: Sequence[str]) -> Models:
    """What these --model flags say of each role that they name. `none` gives it no choice."""
    removed: list[str] = []
    given = []
    try:
        for entry in entries:
            role, equals, choice = entry.rpartition("=")
            if choice.strip().lower() == "none":
                removed += [read_role(role)] if equals else ROLES
            else:
                given.append(entry)
        new = read_models(given)
    except BadInput as error:
        raise BadInput(f"--model: {error}") from None
    if new and (problem := next(unsuited(new, accounts.registered(connection)), None)):
        raise BadInput(f"--model: {problem} See: opsee foreman account list")
    return dict.fromkeys(removed, ()) | new


def overlaid(old: Models, given: Models) -> Models:
    return {role: choices for role, choices in {**old, **given}.items() if choices}


def _deadline(written: str) -> datetime:
    try:
        deadline = datetime.fromisoformat(written)
    except ValueError:
        raise BadInput(f'--until cannot read "{clip(written, 80)}" as a time.') from None
    if deadline.tzinfo is None or deadline <= datetime.now(UTC):
        raise BadInput("--until must be in the future, and a full date needs its UTC offset.")
    return deadline


def _reviewers(written: str) -> list[str]:
    names = [name.strip().removeprefix("@") for name in written.split(",") if name.strip()]
    for name in names:
        if not _REVIEWER.fullmatch(name):
            raise BadInput(f'--reviewer takes a user name on the code host, not "{name}".')
    return list(dict.fromkeys(names))
