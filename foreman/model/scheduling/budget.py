"""Budgets and daily ceilings: what they count, and how much of one a turn may use."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from enum import StrEnum

from foreman.text import dollars


class Measure(StrEnum):
    COST = "cost"
    TOKENS = "tokens"

    def written(self, amount: float) -> str:
        return dollars(amount) if self == Measure.COST else f"{amount:,.0f} tokens"


@dataclass(frozen=True)
class Spent:
    """What the turns under one limit have used, those still running included."""

    usd: float = 0
    tokens: int = 0
    # Set aside for running turns that stop themselves, and say what they cost only at their end.
    held_usd: float = 0
    holders: int = 0


@dataclass(frozen=True)
class Balance:
    measure: Measure
    limit: float
    spent: float = 0
    held: float = 0
    name: str = ""

    @property
    def is_spent(self) -> bool:
        return round(self.limit - self.spent, 9) <= 0

    @property
    def left(self) -> float:
        return max(0, round(self.limit - self.spent - self.held, 9))

    def __str__(self) -> str:
        return f"{self.name} of {self.measure.written(self.limit)}"


def balances(name: str, usd: float | None, tokens: int | None, spent: Spent) -> Iterator[Balance]:
    if usd:
        yield Balance(Measure.COST, usd, spent.usd, spent.held_usd, name)
    if tokens:
        yield Balance(Measure.TOKENS, tokens, spent.tokens, name=name)


def counted(usd: float | None, tokens: int | None) -> frozenset[Measure]:
    return frozenset(it.measure for it in balances("", usd, tokens, Spent()))


def share(balance: Balance, *, turns: int, holders: int) -> float:
    """An equal part of what is left, for one of the `turns` that can run at once."""
    return balance.left / max(1, turns - holders)


def why_stop(
    others_left: Sequence[Balance],
    used: Spent,
    unreported: Set[Measure] = frozenset(),
    held_usd: float | None = None,
) -> str | None:
    """Why a turn that has `used` this much may not go on. The balances leave that turn out."""
    for balance in others_left:
        in_dollars = balance.measure == Measure.COST
        if balance.measure in unreported:
            return f"it reports no {balance.measure}, which {balance} counts"
        # Its vendor stops it within that, by a better count than ours.
        if in_dollars and held_usd and round(held_usd, 9) <= balance.left:
            continue
        if (used.usd if in_dollars else used.tokens) >= balance.left:
            return f"nothing is left for it of {balance}"
    return None
