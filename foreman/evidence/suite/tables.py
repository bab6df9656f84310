"""The tables of cases that a test is run over. A row that is dropped is a test that is removed."""

import re
from dataclasses import dataclass
from functools import cache

from foreman.evidence.suite.source import Case, Source

_LOOP = re.compile(
    r"\b(?:range|in|of) (\w++)\s*+[:{)]|\b(\w++)\.forEach\b|\.each\((\w++)\)"
    r'|parametrize\("", (\w++)'
)
_ASSIGNED = re.compile(r"\s*+(?:(?:var|let|const) )?(\w++)(?::[^=]{1,80}| :?)=")


@dataclass(frozen=True, eq=False)
class _Table:
    rows: int
    words: frozenset[str]


class Tables:
    """Remembers each table, since many tests may share one."""

    def __init__(self) -> None:
        self._table = cache(_table)
        self._shared = cache(lambda source: _assignments(source, source.rest))
        self._shrank = cache(lambda old, new: new.rows < old.rows and new.words <= old.words)

    def shrank(self, old: Case, new: Case) -> bool:
        """Whether one lost rows, and gained nothing in their place."""
        before, after = self._of(old), self._of(new)
        return any(self._shrank(it, after[name]) for name, it in before.items() if name in after)

    def grew(self, old: Case, new: Case) -> bool:
        before, after = self._of(old), self._of(new)
        return any(it.rows < after[name].rows for name, it in before.items() if name in after)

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
    end = end or source.block_end(start, start + 2000)
    rows, depth, row_is_next = 0, 0, False
    for mark in re.findall(r"\w++|\S", "\n".join(source.bare[start:end])):
        if mark in ")]}":
            depth, row_is_next = max(0, depth - 1), False
            continue
        rows += row_is_next
        depth += mark in "[{" or (mark == "(" and depth > 0)
        row_is_next = depth == 1 and mark in ",[{"
    return _Table(rows, frozenset(re.findall(r"\w++", "\n".join(source.code[start:end]))))
