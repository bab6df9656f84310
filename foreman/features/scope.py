"""What a run delivers, which is less than its story once a slice is blocked, and what it may
change on the way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from foreman.evidence import conventions
from foreman.evidence.conventions import Role
from foreman.features import paths
from foreman.features.state import Feature, Phase, Slice
from foreman.text import clip, one_line


@dataclass(frozen=True)
class Scope:
    title: str
    # What it can be held to, as a list, and what a Verifier is to try.
    acceptance: str
    verification: str
    # The integration test's commands, besides the Gates.
    commands: Sequence[str]
    # The tests that its merged work had leave to remove or loosen.
    may_change: Sequence[str]
    # Of a partial run: its blocked slices, their criteria, and a sentence that names both.
    left_out: Sequence[Slice] = ()
    unmet: Sequence[str] = ()
    lacking: str | None = None


def left_out(feature: Feature) -> list[Slice]:
    return [each for each in feature.planned if each.phase == Phase.BLOCKED]


def of(feature: Feature) -> Scope:
    blocked = left_out(feature)
    merged = [each.plan for each in feature.planned if each.plan and each.merge_commit]
    loosened = [*feature.may_change, *(pattern for plan in merged for pattern in plan.may_change)]
    owed = {name for each in blocked if each.plan for name in each.plan.acceptance}
    kept = [f"{name}: {text}" for name, text in feature.criteria.items() if name not in owed]
    # If every criterion needed a blocked slice, the others still have their goals.
    acceptance = "\n".join(f"- {one_line(it)}" for it in kept or (plan.goal for plan in merged))
    whole = Scope(
        title=feature.title,
        acceptance=acceptance,
        verification=feature.verification or acceptance,
        commands=[feature.test_command, *(feature.source.checks if feature.source else ())],
        may_change=list(dict.fromkeys(loosened)),
    )
    if not blocked:
        return whole
    unmet = [name for name in feature.criteria if name in owed]
    names = clip(", ".join(f'slice "{each.id}"' for each in blocked), 500)
    return replace(
        whole,
        title=f"Partial: {feature.title}",
        # The story's own steps, and its Task's checks, are for the whole feature.
        verification=acceptance,
        commands=[feature.test_command],
        left_out=blocked,
        unmet=unmet,
        lacking=f"it lacks {names}, and so does not meet {', '.join(unmet)}.",
    )


def strays(feature: Feature, built: Slice, files: Sequence[str]) -> list[str]:
    """Those of `files` that it had no right to change."""
    if built.only_tests:
        others = (it for it in files if conventions.role(it) not in (Role.TEST, Role.TEST_DATA))
        return paths.strays(others, list(filter(paths.is_pattern, feature.test_paths)))
    return paths.strays(files, built.plan.paths) if built.plan else []
