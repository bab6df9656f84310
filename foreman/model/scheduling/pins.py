"""Which Accounts may serve a Task: by its pin, the choice for its role or else its Run's
--account, and by its Run's budget.

A route is a short string that is stored on the Dispatch, so that the tick can read the head of
each route's queue without walking past Tasks that cannot run.
"""

import re
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass

from foreman.errors import BadInput
from foreman.model.fleet.account import VENDORS, AccountStatus
from foreman.model.remedies import ADD_AN_ACCOUNT, joined
from foreman.model.scheduling.budget import Measure
from foreman.model.scheduling.choice import Choice, in_label, read_models
from foreman.model.task import STATUS_LABELS

ANYWHERE = ""
_CHOSEN = "model:"

_PIN = re.compile(r"foreman[\s:_-]+(vendor|account)[\s:_-]+(\S.*)", re.IGNORECASE)
_OUR_NAMESPACE = re.compile(r"foreman\s*:", re.IGNORECASE)
_NOT_PINS = {*STATUS_LABELS.values(), "foreman:defect", "foreman:fixes-base"}


@dataclass(frozen=True)
class Preference:
    """`submit --account`: that Account first, then its vendor's others."""

    name: str
    true_vendor: str


def route_of(labels: Iterable[str]) -> str:
    """A pin that cannot be read routes nowhere: ignoring it might use the very Account that
    its author was steering away from."""
    try:
        pins = _pins(labels)
    except BadInput as error:
        return f"nowhere:{error}"
    return ",".join(f"{kind}:{value}" for kind, value in sorted(pins.items()))


def route_to(choices: Iterable[Choice]) -> str:
    return _CHOSEN + "|".join(map(str, choices))


def says_who_serves(label: str) -> bool:
    """A pin or a choice, which a Task that is made from another keeps."""
    return bool(route_of([label]) or in_label(label))


def is_unreadable(route: str) -> bool:
    return route.startswith("nowhere:")


def is_chosen(route: str) -> bool:
    """Whether it comes from a choice for a role, and not from a pin."""
    return route.startswith(_CHOSEN)


def _pins(labels: Iterable[str]) -> dict[str, str]:
    pins: dict[str, str] = {}
    for label in labels:
        match = _PIN.fullmatch(label.strip())
        kind, value = (match[1].lower(), match[2].lower()) if match else ("", "")
        if (kind == "account" and "," not in value) or (kind == "vendor" and value in VENDORS):
            if pins.setdefault(kind, value) != value:
                raise BadInput(f"it has two {kind} pins that disagree. Keep one.")
        elif entry := in_label(label):
            try:
                read_models([entry])
            except BadInput as error:
                raise BadInput(f'in its label "{label}", {error}') from None
        elif match or (_OUR_NAMESPACE.match(label) and label.lower() not in _NOT_PINS):
            raise BadInput(
                f'its label "{label}" is not a pin. Write foreman:account:NAME, or '
                f"foreman:vendor: with one of {', '.join(VENDORS)}."
            )
    return pins


def eligible(
    route: str,
    preference: Preference | None,
    accounts: Sequence[AccountStatus],
    budgeted: Set[Measure] = frozenset(),
) -> list[AccountStatus]:
    """The Accounts that the route allows and the budgets can see, whatever their state."""
    if is_unreadable(route):
        return []
    if is_chosen(route):
        choices = [Choice.of(it) for it in route.removeprefix(_CHOSEN).split("|")]
        accounts = [s for s in accounts if any(it.suits(s.account) for it in choices)]
        pins = {}
    elif not (pins := dict(pin.split(":", 1) for pin in route.split(",") if pin)) and preference:
        accounts = [s for s in accounts if s.account.true_vendor == preference.true_vendor]
    return [
        status
        for status in accounts
        if pins.get("vendor", status.account.vendor) == status.account.vendor
        and pins.get("account", status.account.name.lower()) == status.account.name.lower()
        and not any(map(status.account.blind_to, budgeted))
    ]


def reviewers(accounts: Iterable[AccountStatus]) -> list[AccountStatus]:
    return [status for status in accounts if status.account.reviews]


def unseen(accounts: Iterable[AccountStatus], budgeted: Set[Measure]) -> Iterator[str]:
    """Why each that a budget cannot see does not serve under it, and the remedy."""
    for account in (status.account for status in accounts):
        for measure in sorted(budgeted):
            if why := account.blind_to(measure):
                flag = "--budget" if measure == Measure.COST else "--budget-tokens"
                instead = "" if account.blind_to(Measure.TOKENS) else " --budget-tokens 5000000"
                yield (
                    f'Account "{account.name}" does not serve, as {flag} cannot see what it '
                    f"spends: {why} To use it as it is, submit with `{flag} none{instead}`."
                )
                break


def why_all_unseen(
    routes: Iterable[str],
    preference: Preference | None,
    accounts: Sequence[AccountStatus],
    budgeted: Set[Measure],
) -> str | None:
    """Set if Accounts would serve these routes, but a budget or a ceiling can see none of them."""
    routed = {s.account.name: s for route in routes for s in eligible(route, preference, accounts)}
    seen = eligible(ANYWHERE, None, list(routed.values()), budgeted)
    if not routed or any(not status.account.blind_ceiling() for status in seen):
        return None
    return joined([*unseen(routed.values(), budgeted), *map(_out_of_action, seen)])


def _out_of_action(status: AccountStatus) -> str:
    return f'Account "{status.account.name}" is {status.state}: {status.reason}'


def why_stuck(
    route: str,
    preference: Preference | None,
    accounts: Sequence[AccountStatus],
    budgeted: Set[Measure] = frozenset(),
) -> str | None:
    """Why only a person can get work on this route moving. A pause lapses by itself."""
    if is_unreadable(route):
        return route.removeprefix("nowhere:")
    allowed = eligible(route, preference, accounts, budgeted)
    if any(not status.needs_person for status in allowed):
        return None
    if routed := eligible(route, preference, accounts):
        return joined([*unseen(routed, budgeted), *map(_out_of_action, allowed)])
    remedy = f"Add one, such as: {ADD_AN_ACCOUNT}"
    if not accounts:
        return f"there is no Account to run it. {remedy}"
    have = ", ".join(f'"{s.account.name}" ({s.account.vendor})' for s in accounts)
    if is_chosen(route):
        wanted = route.removeprefix(_CHOSEN).replace("|", " or ")
        return (
            f"no Account suits {wanted}, which was chosen for it; the fleet has {have}. If the Run "
            "Recipe chose it, push a change and run `opsee foreman check`, or overrule it for that "
            f"role, as in `submit --model worker=any`. {remedy}"
        )
    wanted = f"its pin {route}" if route else "the vendor of its Run's --account"
    return f"no Account matches {wanted}; the fleet has {have}. {remedy}"


def pauses(
    route: str,
    preference: Preference | None,
    accounts: Sequence[AccountStatus],
    budgeted: Set[Measure],
) -> str | None:
    """Set if every Account that could serve it is paused."""
    usable = [s for s in eligible(route, preference, accounts, budgeted) if not s.needs_person]
    offered = [status for status in usable if status.hosts]
    if offered and all(status.paused_until or status.ceiling_held for status in offered):
        return "; ".join(f'Account "{s.account.name}" is {s.reason}' for s in offered) + "."
    return None
