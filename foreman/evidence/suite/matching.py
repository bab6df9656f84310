"""Which new test takes the place of which old one."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from foreman.evidence.suite.source import Case

# Whether tests that were run in the first file are still run in the second.
Collected = Callable[[str, str], bool]

_MOST_COMPARISONS = 200_000
_TITLE_WORD = re.compile(r"[^\W_]{2,}")
_TABLE = re.compile(
    r"(?i:parametri[sz]e)|\.each\b|forEach|\bfor\b|subTest|InlineData|TestCase\(|#\[case"
)
# What makes two tests the same one, from the surest sign to the weakest.
_SAME: Sequence[Callable[[Case], Hashable]] = (
    lambda it: (it.source.path, it.name, it.body),
    lambda it: (it.name, it.body),
    lambda it: (it.source.path, it.name),
    lambda it: it.body,
    lambda it: it.title,
)


@dataclass(frozen=True)
class Matches:
    pairs: list[tuple[Case, Case]]
    # Split up, or made part of another test.
    absorbed: list[Case]
    removed: list[Case]
    added: list[Case]


def match(old: Sequence[Case], new: Sequence[Case], collected: Collected) -> Matches:
    pairs: dict[Case, Case] = {}
    for key in _SAME:
        taken = set(pairs.values())
        free: defaultdict[Hashable, deque[Case]] = defaultdict(deque)
        for case in new:
            if case not in taken:
                free[key(case)].append(case)
        for case in old:
            same = None if case in pairs else free.get(key(case))
            if same and _may_follow(case, same[0], collected):
                pairs[case] = same.popleft()
    taken = set(pairs.values())
    gone, added = [it for it in old if it not in pairs], [it for it in new if it not in taken]
    real = [it for it in added if it.assertions and not it.hidden]
    if len(gone) * len(real) <= _MOST_COMPARISONS:
        pairs |= _rewritten(gone, real, collected)
    gone = [it for it in gone if it not in pairs]
    absorbed = _absorbed(gone, [it for it in real if not it.skips], pairs, collected)
    taken = {*pairs.values(), *absorbed}
    removed, added = [it for it in gone if it not in taken], [it for it in added if it not in taken]
    return Matches([*pairs.items()], absorbed, removed, added)


def _may_follow(old: Case, new: Case, collected: Collected) -> bool:
    before, after = old.source.path, new.source.path
    return (old.hidden or not new.hidden) and (before == after or collected(before, after))


def _rewritten(gone: list[Case], real: list[Case], collected: Collected) -> dict[Case, Case]:
    """Renamed and edited at once. The most alike are paired first."""
    words = {it: set(it.words) for it in (*gone, *real)}
    titles = {it: set(_TITLE_WORD.findall(it.title.lower())) - {"test", "should"} for it in words}
    scored = []
    for old in gone:
        for new in real:
            shared = len(words[old] & words[new]) / max(1, len(words[old]))
            same_calls = len(old.calls & new.calls) >= 0.7 * len(old.calls)
            same_subject = same_calls or old.title.startswith(new.title)
            same_title = len(titles[old] & titles[new]) > 0.6 * len(titles[old] | titles[new])
            if (shared >= 0.5 and same_subject) or same_title or _one_word_differs(old, new):
                scored.append((shared, old, new))
    pairs: dict[Case, Case] = {}
    taken = set()
    for _, old, new in sorted(scored, key=lambda it: -it[0]):
        if old not in pairs and new not in taken and _may_follow(old, new, collected):
            pairs[old] = new
            taken.add(new)
    return pairs


def _one_word_differs(old: Case, new: Case) -> bool:
    """As when a function is renamed, and its test with it."""
    if len(old.words) != len(new.words):
        return False
    changed = {it for it in zip(old.words, new.words, strict=True) if it[0] != it[1]}
    if len(changed) != 1:
        return False
    before, after = changed.pop()
    return old.body.replace(before, after) == new.body


def _absorbed(
    gone: list[Case], real: list[Case], pairs: dict[Case, Case], collected: Collected
) -> list[Case]:
    """Those whose values all turn up in new code that has a table, or assertions to spare."""
    if not gone:
        return []
    replaced = {new: old for old, new in pairs.items()}
    edited = [new for old, new in pairs.items() if old.body != new.body and not new.skips]
    words: defaultdict[str, set[str]] = defaultdict(set)
    spare: defaultdict[str, float] = defaultdict(float)
    for case in dict.fromkeys([*real, *edited]):
        path, before = case.source.path, replaced.get(case)
        words[path].update(case.words)
        spare[path] += len(case.assertions) - (len(before.assertions) if before else 0)
        if any(map(_TABLE.search, case.source.bare[case.start : case.end])):
            spare[path] = float("inf")
    found = []
    for case in gone[: _MOST_COMPARISONS // max(1, len(words))]:
        own, needed = set(case.words), max(1, len(case.assertions))
        for path, pool in words.items():
            held = len(own & pool) >= 0.8 * len(own) and case.calls <= pool
            here = path == case.source.path
            if held and spare[path] >= needed and (here or collected(case.source.path, path)):
                spare[path] -= needed
                found.append(case)
                break
    return found
