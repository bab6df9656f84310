"""Whether what is suspect in a change hides a failure. Only running the old checks can tell."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from foreman.evidence.changes import Content, Reading
from foreman.evidence.proof import RunWith
from foreman.evidence.setup.reach import Reach
from foreman.git.history import ABSENT
from foreman.model.checks.finding import Finding, FindingKind, Severity
from foreman.model.dispatch import GateResult
from foreman.model.recipe.recipe import Gate

_MOST_DIRECTORIES = 5


def judge(
    reading: Reading,
    reaches: Sequence[Reach],
    own: Sequence[Reach],
    allowed: Collection[str],
    on_new_code: RunWith,
    *,
    of_a_fix: bool = False,
) -> list[Finding]:
    """Suspects are blocking if the old checks fail, and still do with the ordinary work kept."""
    permitted = [it for it in reading.suspects if it.path in allowed]
    suspects = [it for it in reading.suspects if it.path not in allowed]
    findings = [_with(it, "The Task's may_change allows it") for it in permitted]
    gates = _gates(reading, suspects, reaches, own)
    if not gates:
        return findings + [_with(it, "No Gate could show what that hides") for it in suspects]

    paths = {it.path for it in suspects} - reading.unread_by_gates
    undone = {path: it for path, it in reading.suspects_undone.items() if path in paths}
    left_as_is = reading.unread_by_gates.union(allowed)
    old_checks = {path: it for path, it in reading.old_checks.items() if path not in left_as_is}
    changed = [it for it in reading.remarks if it.kind == FindingKind.CHANGED_TEST and not of_a_fix]
    moved = {move: it for move, it in reading.moved.items() if left_as_is.isdisjoint(move)}
    is_worth_a_run = old_checks and (undone or changed or moved)
    failure = on_new_code(old_checks, gates) if is_worth_a_run else None
    if failure:
        findings += _moved_out_of_sight(moved, gates, on_new_code, failure)
    hidden = failure if undone else None
    if hidden and undone != old_checks:
        hidden = on_new_code(undone, gates)
    if failure and changed and not hidden:
        text = f"The base's version of the tests fails on the new code: {_ending(failure)}."
        findings.append(replace(changed[0], text=text, line=None))

    for it in suspects:
        # No run can clear a file that no Gate reads, so any failure of the old checks holds it.
        if cause := hidden or (failure if it.path in reading.unread_by_gates else None):
            findings.append(_hiding(it, cause))
        else:
            findings.append(_with(it, "That hid no failure of a Gate"))
    return findings


def _moved_out_of_sight(
    moved: Mapping[tuple[str, str], Content],
    gates: list[Gate],
    on_new_code: RunWith,
    cause: GateResult,
) -> Iterator[Finding]:
    """Only a run can tell where a runner looks. Files in one directory are tried together."""
    by_directory: dict[str, list[tuple[str, str]]] = {}
    for move in moved:
        by_directory.setdefault(posixpath.dirname(move[1]), []).append(move)
    for moves in list(by_directory.values())[:_MOST_DIRECTORIES]:
        if not on_new_code({new: moved[old, new] for old, new in moves}, gates):
            for old, new in moves:
                text = f"its tests are moved to {new}, which no Gate runs"
                yield _hiding(Finding(FindingKind.REMOVED_TEST, Severity.MINOR, text, old), cause)


def _hiding(finding: Finding, cause: GateResult) -> Finding:
    why = f"The earlier checks fail on the new code: {_ending(cause)}"
    return replace(_with(finding, why), severity=Severity.BLOCKING)


def _gates(
    reading: Reading, suspects: Sequence[Finding], reaches: Sequence[Reach], own: Sequence[Reach]
) -> list[Gate]:
    """An old test need not please a linter, and the old checks lack what the change adds."""
    added = [path for path, it in reading.old_checks.items() if it == ABSENT]

    def needs_new_work(reach: Reach) -> bool:
        words = set(re.findall(r"[\w:-]+|\w+", reach.gate.command.replace("::", " ")))
        named = reach.arguments | reach.scripts
        return bool(words & reading.new_names or named.intersection(added))

    scripts = {path for it in (*reaches, *own) for path in it.scripts}
    of_setup = any(it.kind == FindingKind.TEST_SETUP or it.path in scripts for it in suspects)
    usable = [*reaches, *(it for it in own if not needs_new_work(it))]
    return [it.gate for it in usable if of_setup or it.runs_tests]


def _ending(failure: GateResult) -> str:
    how = "timed out" if failure.timed_out else f"exited {failure.exit_code}"
    return f'"{failure.gate}" {how}'


def _with(finding: Finding, sentence: str) -> Finding:
    return replace(finding, text=f"{finding.text}. {sentence}.")
