"""A choice of who takes a role's turns: a vendor or an Account, and perhaps a model."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from foreman.errors import BadInput
from foreman.model.fleet.account import VENDORS, Account, SourceKind, check_name
from foreman.model.roles import read_role
from foreman.text import clip, one_line

ANY = "any"

# By role, its choices as they are stored. An Account that suits any one of them may serve.
Models = Mapping[str, Sequence[str]]

# Any other vendor is a way to run many agents, each with models of its own.
_ONE_AGENT = ("claude", "codex", "opencode")
_MODEL = re.compile(r"\w[\w.:/@+\[\]-]{0,199}", re.ASCII)
_LABEL = re.compile(r"foreman[\s:_-]+models?[\s:_-]+(\S.*)", re.IGNORECASE)


@dataclass(frozen=True)
class Choice:
    """With no vendor and no Account, it is any Account, on its own model."""

    vendor: str | None = None
    account: str | None = None
    model: str | None = None

    @classmethod
    def of(cls, stored: str) -> "Choice":
        who, _, model = stored.partition("/")
        if who.startswith("account:"):
            return cls(account=who.removeprefix("account:"), model=model or None)
        return cls(None if who == ANY else who, model=model or None)

    def __str__(self) -> str:
        who = f"account:{self.account}" if self.account else self.vendor or ANY
        return f"{who}/{self.model}" if self.model else who

    def suits(self, account: Account) -> bool:
        name = account.name.lower()
        named = self.vendor in (None, account.vendor) and self.account in (None, name)
        # opencode hands its key to whichever provider the model names.
        keyed = (account.vendor, account.source_kind) == ("opencode", SourceKind.KEY_ENV)
        if keyed and self.model and _provider(self.model) != _provider(account.model):
            return False
        return named


def read_choice(written: str) -> str:
    """As a person typed it. Returns it as it is stored."""
    who, slash, model = (part.strip() for part in written.partition("/"))
    who = re.sub(r"\s*:\s*", ":", who.lower()).removeprefix("vendor:")
    said = clip(one_line(written), 80)
    if who.startswith("account:"):
        check_name(who.removeprefix("account:"), "an Account")
    elif who not in (*VENDORS, ANY) or (who == ANY and slash):
        raise BadInput(
            f'"{said}" names no vendor, and a model suits only one. Write VENDOR/MODEL, VENDOR, '
            f"account:NAME/MODEL, account:NAME or {ANY}. The vendors are {', '.join(VENDORS)}."
        )
    elif slash and who not in _ONE_AGENT:
        raise BadInput(
            f'"{said}" could reach any agent that is run by {who}. Write account:NAME/MODEL.'
        )
    if slash and not _MODEL.fullmatch(model):
        raise BadInput(f'"{said}" does not end in a model name.')
    return f"{who}{slash}{model}"


def read_models(entries: Iterable[str]) -> dict[str, list[str]]:
    """From entries of the form ROLE=CHOICE, or ROLE=CHOICE,CHOICE."""
    models: dict[str, list[str]] = {}
    for entry in entries:
        role, equals, choices = entry.partition("=")
        if not equals:
            said = clip(one_line(entry), 80)
            raise BadInput(f'"{said}" names no role. Write it like triage=claude/haiku.')
        models.setdefault(read_role(role), []).extend(map(read_choice, choices.split(",")))
    return models


def unsuited(models: Models, accounts: Sequence[Account]) -> Iterator[str]:
    """What is wrong with each choice that no Account could take."""
    for role, choices in models.items():
        for choice in map(Choice.of, choices):
            if choice == Choice() or any(map(choice.suits, accounts)):
                continue
            hint = ""
            if any(map(replace(choice, model=None).suits, accounts)):
                hint = " An opencode key goes only to the provider in its Account's own --model."
            yield f"no Account suits {role}={choice}.{hint}"


def in_label(label: str) -> str | None:
    """The ROLE=CHOICE of a label such as `foreman:model:worker=claude/opus`."""
    match = _LABEL.fullmatch(label.strip())
    return match[1] if match else None


def program_of(account: Account) -> tuple[str, str]:
    """Accounts with the same answer run the same program."""
    return account.true_vendor, account.source if account.vendor == "command" else ""


def _provider(model: str | None) -> str | None:
    return model.partition("/")[0] if model and "/" in model else None
