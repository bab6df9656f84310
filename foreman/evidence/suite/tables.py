"""The tables of cases that a test is run over. A row that is dropped is a test that is removed."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import pairwise, takewhile

from foreman.evidence.suite.source import Case, Source, is_under, squeezed

_LOOP = re.compile(
    r"^\s*+for\b.{0,200}\b(?:range|in|of) (\w++)\s*+[:{)]|\b(\w++)\.forEach\b"
    r'|\.each\((\w++)\)|parametrize\("", (\w++)'
)
_ASSIGNED = re.compile(r"\s*+(?:(?:var|let|const) )?(\w++)(?::[^=]{1,80}| :?)=")


@dataclass(frozen=True, eq=False)
class _Table:
    rows: int
    words: frozenset[str]
    lines: Counter[str]
    source: Source


class Tables:
    """Remembers each table, since many tests may share one."""

    def __init__(self) -> None:
        self._table = cache(_table)
        self._shared = cache(lambda source: _assignments(source, source.rest))
        self._lines = cache(lambda source: _lines(source.code))
        self._shrank = cache(self._lost_rows)

    def shrank(self, old: Case, new: Case) -> bool:
        """Whether one lost rows, and gained nothing in their place."""
        before, after = self._of(old), self._of(new)
        return any(self._shrank(it, after[name]) for name, it in before.items() if name in after)

    def grew(self, old: Case, new: Case) -> bool:
        before, after = self._of(old), self._of(new)
        return any(it.rows < after[name].rows for name, it in before.items() if name in after)

    def _lost_rows(self, old: _Table, new: _Table) -> bool:
        if new.rows >= old.rows or not new.words <= old.words:
            return False
        # A row that went to another table, as from the valid to the invalid, is still checked.
        before, after = self._lines(old.source), self._lines(new.source)
        return any(after[line] < before[line] for line in old.lines - new.lines)

    def _of(self, case: Case) -> dict[str, _Table]:
        """By the name of its variable. The one in the test's own heading has none."""
        source, found = case.source, {}
        if case.title_line > case.start or ".each" in source.bare[case.header]:
            end = case.title_line if case.title_line > case.start else case.start + 1
            found[""] = self._table(source, case.start, end)
        local = _assignments(source, case.own)
        # In JavaScript, a loop may be around the test.
        for at in (max(0, case.start - 1), *case.own):
            for name in map("".join, _LOOP.findall(source.bare[at])):
                if (first := local.get(name, self._shared(source).get(name))) is not None:
                    found[name] = self._table(source, first, None)
        return found


def _assignments(source: Source, lines: list[int]) -> dict[str, int]:
    return {it[1]: at for at in reversed(lines) if (it := _ASSIGNED.match(source.bare[at]))}


def _table(source: Source, start: int, end: int | None) -> _Table:
    """Its rows are the items of its outermost lists."""
    bare = source.bare
    below = takewhile(
        lambda at: is_under(bare[at], bare[start]) or bare[at].lstrip().startswith(("}", "]")),
        range(start + 1, len(bare)),
    )
    end = end or max(below, default=start) + 1
    rows, depth, row_is_next = 0, 0, False
    marks = re.findall(r"\w++|\S", "\n".join(bare[start:end]))
    for before, mark in pairwise(["@", *marks]):
        if mark in ")]}":
            depth, row_is_next = max(0, depth - 1), False
            continue
        rows += row_is_next
        depth += mark in "[{" or (mark == "(" and (depth > 0 or before in ",="))
        row_is_next = depth == 1 and mark in ",[{("
    code = source.code[start:end]
    return _Table(rows, frozenset(re.findall(r"\w++", "\n".join(code))), _lines(code), source)


def _lines(code: list[str]) -> Counter[str]:
    return Counter(squeezed(it).rstrip(",") for it in code)
