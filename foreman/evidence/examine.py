"""Was a check weakened, and do the change's new tests prove anything?"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from foreman.evidence import trees
from foreman.evidence.changes import Content
from foreman.evidence.proof import RunWith, prove
from foreman.evidence.reading import read_change, read_fix
from foreman.evidence.setup.reach import follow
from foreman.evidence.weakening import judge
from foreman.git import history
from foreman.git.mirror import Mirror
from foreman.model.checks.evidence import Proof
from foreman.model.checks.finding import Finding, FindingKind, Severity
from foreman.model.dispatch import GateResult
from foreman.model.recipe.recipe import Gate
from foreman.text import clip, one_line, storable

MOST_FINDINGS = 40
_MOST_ALIKE = 3
_MOST_FIXES = 8


@dataclass(frozen=True)
class Rules:
    # The recipe's Gates that the change triggers. All have passed on it.
    gates: Sequence[Gate]
    # The Task's own checks, which fail on the base by design.
    own_gates: Sequence[Gate]
    protected: Sequence[str]
    may_change: Sequence[str]


# Runs the Gates in a fresh checkout of a commit, and gives the first failure.
RunGates = Callable[[str, Sequence[Gate]], GateResult | None]


def examine(
    mirror: Mirror,
    start: str,
    sha: str,
    rules: Rules,
    run: RunGates,
    before_fixes: Sequence[tuple[str, str]] = (),
) -> tuple[Proof, list[Finding]]:
    """`before_fixes` are the Task's earlier commits that were sent back, each after its start."""

    def on(commit: str) -> RunWith:
        def run_with(contents: Mapping[str, Content], gates: Sequence[Gate]) -> GateResult | None:
            return run(trees.commit_with(mirror, commit, contents), gates)

        return run_with

    reaches = follow(rules.gates, rules.own_gates, partial(trees.files, mirror, start))
    gates, own = reaches[: len(rules.gates)], reaches[len(rules.gates) :]
    protected = trees.matching(mirror, start, sha, rules.protected)
    changed = history.differences(mirror, start, sha)
    modules = trees.new_go_modules(mirror, start, changed)
    reading = read_change(changed, partial(trees.edits, mirror), reaches, protected, modules)
    allowed = trees.matching(mirror, start, sha, rules.may_change if reading.old_checks else ())
    findings = judge(reading, gates, own, allowed, on(sha))

    # A test that the Task wrote and then dropped leaves no trace against the base.
    seen = {(it.path, it.text) for it in reading.suspects}
    for before in [it for it in dict.fromkeys(before_fixes) if it[1] != sha][::-1][:_MOST_FIXES]:
        then = follow(rules.gates, rules.own_gates, partial(trees.files, mirror, before[1]))
        fix = read_fix(mirror, before, (start, sha), then)
        fix.suspects = [it for it in fix.suspects if (it.path, it.text) not in seen]
        seen |= {(it.path, it.text) for it in fix.suspects}
        allowed = trees.matching(mirror, before[1], sha, rules.may_change if fix.suspects else ())
        found = judge(fix, gates, own, allowed, on(sha), of_a_fix=True)
        found += [it for it in fix.remarks if it.kind == FindingKind.CHANGED_TEST]
        findings += [replace(it, text=f"In a fix turn, {it.text}") for it in found]

    proof = prove(reading, gates, own, on(start))
    if proof == Proof.PASSES:
        text = "Its new tests pass without the change, so they do not show that it works."
        findings.append(Finding(FindingKind.NEW_TESTS, Severity.MINOR, text))
    remarks = sorted(reading.remarks, key=lambda it: it.kind != FindingKind.NEW_TESTS)
    return proof, _bounded([*findings, *remarks])


def _bounded(findings: Sequence[Finding]) -> list[Finding]:
    """The blocking ones first, and every file named once before any is named again."""
    count = Counter[object]()
    ranked = []
    for it in dict.fromkeys(findings):
        count[key := (it.path, it.kind, it.severity)] += 1
        if count[key] <= _MOST_ALIKE:
            ranked.append((it.severity != Severity.BLOCKING, count[key], key, it))
    shown = []
    for _, number, key, it in sorted(ranked, key=lambda it: it[:2])[:MOST_FINDINGS]:
        text = clip(one_line(storable(it.text)), 400).removesuffix(".") + "."
        if number == _MOST_ALIKE and count[key] > _MOST_ALIKE:
            text += f" The file has {count[key]:,} of this kind."
        shown.append(replace(it, text=text, path=it.path and clip(storable(it.path), 400)))
    if (left := len(ranked) - len(shown)) > 0:
        shown[-1] = Finding(shown[-1].kind, Severity.MINOR, f"{left + 1:,} more are not shown.")
    return shown
