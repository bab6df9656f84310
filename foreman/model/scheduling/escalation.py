"""When a Task is escalated, and to whom."""

from collections.abc import Sequence, Set

from foreman.model.dispatch import Step
from foreman.model.ending import Ending
from foreman.model.fleet.account import Account, AccountStatus
from foreman.model.outcome import Outcome
from foreman.model.roles import ESCALATION, WORKER
from foreman.model.scheduling.budget import Measure
from foreman.model.scheduling.choice import Choice, program_of
from foreman.model.scheduling.choices import Choices
from foreman.model.scheduling.pins import Preference, eligible

HOW_TO_CHOOSE = f"Name a stronger model or another vendor with --model {ESCALATION}=VENDOR/MODEL."

_AT_THE_CAP = (Outcome.GATE_FAILED, Outcome.WEAKENED, Outcome.REJECTED, Outcome.DEFECTS_REMAIN)
_GAVE_UP = (Outcome.HANDOFF_INCOMPLETE, Outcome.FAILED)


def is_out_of_fixes(ending: Ending, step: Step) -> bool:
    """A question is for a person, and no model mends a host, a recipe or a red base."""
    gave_up = ending.outcome in _GAVE_UP and step in (Step.GATE, Step.REVISE)
    return ending.successor is None and (gave_up or ending.outcome in _AT_THE_CAP)


def is_for_a_gate(ending: Ending, step: Step) -> bool:
    """Of one that is out of fixes. An attempt remembers a failed Gate even once it has passed."""
    gave_up = ending.outcome in _GAVE_UP and step == Step.GATE
    return gave_up or ending.outcome == Outcome.GATE_FAILED


def candidates(
    choices: Choices,
    failed: Account,
    preference: Preference | None,
    accounts: Sequence[AccountStatus],
    budgeted: Set[Measure],
) -> list[Choice]:
    """Those chosen for the role, or else any other vendor's. Never what has just `failed`."""
    chosen = [it for it in choices.of(ESCALATION) if it != Choice()]
    before = program_of(failed), choices.model(WORKER, failed)
    found = []
    for status in eligible(choices.route(ESCALATION), preference, accounts, budgeted):
        account, name = status.account, status.account.name.lower()
        model = choices.model(ESCALATION, account)
        suited = [it for it in chosen if it.suits(account)]
        if not chosen:
            differs = program_of(account) != program_of(failed)
        else:
            # An Account that is named may have a stronger model in settings of its own.
            named = account.id != failed.id and any(it.account for it in suited)
            differs = bool(suited) and (named or (program_of(account), model) != before)
        if differs and not status.needs_person:
            found.append(Choice(account=name, model=None if model == account.model else model))
    return found
