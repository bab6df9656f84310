"""Whether an edit to one test makes it check less, as against checking something else."""

from collections import Counter
from dataclasses import dataclass

from foreman.evidence.suite.source import Case, squeezed
from foreman.evidence.suite.tables import Tables
from foreman.model.checks.finding import FindingKind as Kind


@dataclass(frozen=True)
class Weakness:
    kind: Kind
    text: str
    at: int


def weakness(old: Case, new: Case, tables: Tables) -> Weakness | None:
    before = _conditions(old)
    if len(new.skips) > len(old.skips) or _conditions(new) - before:
        added = (at for at in new.skips if squeezed(new.source.code[at]) not in before)
        text = "is now skipped, cut short or allowed to fail"
        return Weakness(Kind.SKIPPED_TEST, text, next(added, new.header))
    had = _own_assertions(old)
    if not new.assertions and (had or (old.calls and not new.calls and not old.is_group)):
        return Weakness(Kind.REMOVED_TEST, "no longer asserts anything", new.header)
    fewer = len(new.assertions) < len(old.assertions) and _own_assertions(new) < had
    # An expected failure has an assertion of its own, which goes when the test is let run on.
    runs_more = len(new.skips) < len(old.skips)
    if fewer and not runs_more and old.body != new.body and set(new.words) <= set(old.words):
        return Weakness(Kind.REMOVED_TEST, "lost an assertion, and gained nothing", new.header)
    if tables.shrank(old, new):
        return Weakness(Kind.REMOVED_TEST, "lost cases from its table", new.header)
    return None


def _own_assertions(case: Case) -> Counter[str]:
    return Counter(squeezed(case.source.code[at]) for at in {*case.own} & {*case.assertions})


def _conditions(case: Case) -> Counter[str]:
    """The text of each skip, since a wider condition skips more. A new reason changes nothing."""
    source = case.source
    return Counter(
        squeezed(source.bare[at] if "reason" in source.code[at] else source.code[at])
        for at in case.skips
        if at != case.header and at not in source.early_exits
    )
