"""Whether what is suspect in a change hides a failure. Only running the old checks can tell."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from foreman.evidence.changes import Reading
from foreman.evidence.proof import RunWith
from foreman.evidence.setup.reach import Reach
from foreman.git.history import ABSENT
from foreman.model.checks.finding import Finding, FindingKind, Severity
from foreman.model.dispatch import GateResult
from foreman.model.recipe.recipe import Gate


def judge(
    reading: Reading,
    reaches: Sequence[Reach],
    own: Sequence[Reach],
    allowed: Collection[str],
    on_new_code: RunWith,
    *,
    of_a_fix: bool = False,
) -> list[Finding]:
    findings = [
        _with(it, "The Task's may_change allows it")
        for it in reading.suspects
        if it.path in allowed
    ]
    suspects = [it for it in reading.suspects if it.path not in allowed]
    gates = _gates(reading, suspects, reaches, own)
    paths = {it.path for it in suspects} - reading.unread_by_gates
    undone = {path: it for path, it in reading.suspects_undone.items() if path in paths}
    # The narrow run decides, so it comes first. It leaves the ordinary work as it is.
    failure = on_new_code(undone, gates) if undone and gates else None
    held = suspects if failure else []
    changed = [it for it in reading.remarks if it.kind == FindingKind.CHANGED_TEST]
    old_checks = {path: it for path, it in reading.old_checks.items() if path not in allowed}
    unread = [it for it in suspects if it.path in reading.unread_by_gates]
    if not failure and changed and gates and old_checks and old_checks != undone and not of_a_fix:
        failure = on_new_code(old_checks, gates)
        held = unread if failure else []
        if failure:
            text = f"The base's version of the tests fails on the new code: {_ending(failure)}."
            findings.append(replace(changed[0], text=text, line=None))
    if held and failure:
        why = f"With that undone, the checks fail on the new code: {_ending(failure)}"
        findings += [replace(_with(it, why), severity=Severity.BLOCKING) for it in held]
    else:
        held = []
    harmless = "That hid no failure of a Gate" if gates else "No Gate could show what that hides"
    kept = set(held)
    return findings + [_with(it, harmless) for it in suspects if it not in kept]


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
