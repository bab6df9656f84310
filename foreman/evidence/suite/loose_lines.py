"""Comparing the lines that are in no test: a helper's, or all those of a home-made script."""

import re
from collections import Counter
from dataclasses import dataclass, field

from foreman.evidence.suite.source import Source, squeezed

_IMPORT = re.compile(r"\s*+(?:import|from|use|using|require|package)\b|.{0,200}\brequire\(")
_SAYS = re.compile(r"\s*+(?:echo|printf|print|puts|console\.log)\b[^;&|>]*+;?\s*+$")
_VALUE = re.compile(r'"[^"]*+"|\d++')
_RUNS = re.compile(
    r"^\s*+(?:for|exit|set|exec)\b|\bexit\b|(?i:test|spec)s?[/_.]|[/_.](?:test|spec)| -k | --"
)


@dataclass
class LooseLines:
    """Lines of the old version and of the new, counted from 0."""

    # An assertion, or a value in a line, that became another.
    changed: list[tuple[int, int]] = field(default_factory=list)
    lost_assertions: list[int] = field(default_factory=list)
    new_assertions: list[int] = field(default_factory=list)
    # The rest, but for imports and messages.
    lost: list[int] = field(default_factory=list)
    gained: list[int] = field(default_factory=list)


def compare(old: Source, new: Source) -> LooseLines:
    found = LooseLines()
    lost, gained = _only_in(old, new), _only_in(new, old)
    asserting = {at for at in gained if new.asserts(at)}
    alike: dict[str, list[int]] = {}
    for at in reversed(gained):
        alike.setdefault(_shape(new, at), []).append(at)
    unpaired = []
    for at in lost:
        same = alike.get(_shape(old, at))
        if same and _may_be_an_expectation(old, at, new, same[-1]):
            found.changed.append((at, same.pop()))
        else:
            unpaired.append(at)
    taken = {after for _, after in found.changed}
    free = sorted(asserting - taken, reverse=True)
    for at in unpaired:
        if not old.asserts(at):
            found.lost.append(at)
        elif free and _may_be_an_expectation(old, at, new, free[-1]):
            found.changed.append((at, free.pop()))
        else:
            found.lost_assertions.append(at)
    found.new_assertions = free[::-1]
    found.gained = [at for at in gained if at not in asserting and at not in taken]
    return found


def is_emptied(old: Source, new: Source, lost: int) -> bool:
    """Whether the helper that held a lost assertion is still there, and no helper asserts."""
    above = (old.code[at] for at in reversed(old.rest) if at <= lost)
    header = next((it for it in above if re.search(r"\b(?:def|func|function|fn)\b|=>", it)), "")
    kept = {squeezed(new.code[at]) for at in new.rest}
    return squeezed(header) in kept and not any(map(new.asserts, new.rest))


def _may_be_an_expectation(old: Source, before: int, new: Source, after: int) -> bool:
    if old.asserts(before):
        return new.asserts(after) and _failures(old, before) <= _failures(new, after)
    return not _RUNS.search(old.code[before]) and not re.search(r"=\s*+[01]\s*+$", old.code[before])


def _failures(source: Source, at: int) -> int:
    return len(re.findall(r"\bexit[ (][1-9]|\w=1\b", source.bare[at]))


def _only_in(source: Source, other: Source) -> list[int]:
    known, found = Counter(squeezed(other.code[at]) for at in other.rest), []
    for at in source.rest:
        line = source.code[at]
        known[text := squeezed(line)] -= 1
        if known[text] < 0 and not _IMPORT.match(line) and not _SAYS.match(source.bare[at]):
            found.append(at)
    return found


def _shape(source: Source, at: int) -> str:
    return _VALUE.sub("", squeezed(source.code[at]))
