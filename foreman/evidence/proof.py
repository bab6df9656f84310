"""Whether a change's new tests fail without it."""

import re
from collections.abc import Callable, Mapping, Sequence

from foreman.evidence.changes import Content, Reading
from foreman.evidence.setup.reach import Reach
from foreman.model.checks.evidence import Proof
from foreman.model.dispatch import GateResult
from foreman.model.recipe.recipe import Gate

# Runs Gates on a commit with these files laid over it, and gives the first failure.
RunWith = Callable[[Mapping[str, Content], Sequence[Gate]], GateResult | None]

# A runner that is missing or found nothing, or a linter that stopped the command before it.
_NO_TEST_RAN = re.compile(
    r"No module named '?(?:pytest|tox|nox|coverage)\b|(?i:missing script)|No rule to make target"
    r"|\] Error 12[67]\b|imported and not used|\d problems? \(\d++ errors?|(?i:would reformat)"
    r"|Found \d++ errors?(?:\.| in \d++ files? \(checked)|no tests ran|No test files found"
)


def prove(
    reading: Reading, reaches: Sequence[Reach], own: Sequence[Reach], on_base: RunWith
) -> Proof:
    if not reading.adds_tests:
        return Proof.NO_TEST
    gates = [it.gate for it in reaches if it.runs_tests]
    # The Task's own check fails on the base anyway, unless all it does is run the new tests.
    by_design = [it.gate for it in own if it.runs_tests and any(map(it.names, reading.new_tests))]
    by_design += [it.gate for it in own if it.scripts & reading.new_tests.keys()]
    if not (gates or by_design):
        return Proof.NOT_RUN
    chosen = [*gates, *{it.name: it for it in by_design}.values()]
    failure = on_base(reading.dependencies | reading.new_tests, chosen)
    if not failure:
        return Proof.PASSES
    if not reading.adds_real_tests or not _tests_ran(failure, chosen):
        return Proof.NOT_RUN
    failed = [it for it in gates if it.name == failure.gate]
    return Proof.NOT_RUN if failed and on_base(reading.dependencies, failed) else Proof.FAILS


def _tests_ran(failure: GateResult, gates: Sequence[Gate]) -> bool:
    return (
        any(it.name == failure.gate for it in gates)
        and not failure.timed_out
        and 0 < failure.exit_code not in (126, 127, 137, 143)
        and not _NO_TEST_RAN.search(f"{failure.stdout_tail}\n{failure.stderr_tail}")
    )
