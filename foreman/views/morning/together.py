"""Which Tasks pass together on each base branch, and in what order."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from foreman.model.checks.readiness import Standing, TrialResult


@dataclass(frozen=True)
class Tried:
    task: str
    standing: Standing | None
    trial: TrialResult
    repository_id: int
    repository: str
    base: str | None
    base_moved: bool


@dataclass(frozen=True)
class Together:
    repository: str
    base: str | None
    base_sha: str | None
    order: Sequence[str]
    passed: bool
    clashing: Sequence[str]
    base_moved: bool


def by_base(tried: Iterable[Tried]) -> list[Together]:
    bases: dict[tuple[int, str | None], list[Tried]] = defaultdict(list)
    for it in tried:
        bases[it.repository_id, it.base].append(it)
    return [_together(sorted(those, key=lambda it: it.trial.position)) for those in bases.values()]


def _together(tried: Sequence[Tried]) -> Together:
    offered = (Standing.READY, Standing.PENDING)
    passing = [it for it in tried if it.standing in offered and not it.trial.problem]
    first = (passing or tried)[0]
    return Together(
        repository=first.repository,
        base=first.base,
        base_sha=first.trial.base_sha,
        order=[it.task for it in passing],
        passed=bool(passing),
        clashing=[it.task for it in tried if it.trial.problem],
        base_moved=first.base_moved,
    )
