"""What can become of a step or a slice."""

from collections.abc import Sequence

from foreman.features.slice_rules import REMEDY
from foreman.features.state import ACCEPTANCE_TESTS, Action, Feature, Phase, Piece, Slice
from foreman.text import clip, one_line, plural


def accept(feature: Feature, piece: Piece) -> None:
    piece.phase, piece.required_fixes, piece.unconfirmed_fixes = Phase.ACCEPTED, [], []
    piece.acceptance = feature.hashes(*piece.refs)


def reopen(piece: Piece, fixes: Sequence[str]) -> None:
    piece.required_fixes = list(dict.fromkeys([*piece.unconfirmed_fixes, *fixes]))
    piece.phase, piece.acceptance, piece.inherited_from = Phase.DUE, {}, None


def ask_for_changes(piece: Piece, note: str) -> None:
    piece.unconfirmed_fixes = [note]
    reopen(piece, [])


def send_back(feature: Feature, piece: Piece, fixes: Sequence[str]) -> None:
    """For another attempt, unless that was the last that `max_retries` allows."""
    reopen(piece, fixes)
    piece.failures += 1
    why = clip(one_line("; ".join(dict.fromkeys(fixes))), 500)
    if piece.failures < feature.max_retries:
        feature.tell("rejected", f"{piece.id} is sent back: {why}")
    else:
        block(feature, piece, f"failed {plural(piece.failures, 'time')}, which is the cap: {why}")


def block(feature: Feature, piece: Piece, reason: str) -> None:
    """The run goes on without a planned slice. Anything else ends it, once the work that is under
    way beside it is in."""
    piece.phase, piece.blocked_reason = Phase.BLOCKED, reason
    feature.tell("exhausted", f"{piece.id} {reason}")


def block_dependents(feature: Feature) -> None:
    for each in sorted(feature.planned, key=lambda it: it.wave):
        needs = each.plan.depends_on if each.plan and each.phase != Phase.BLOCKED else []
        if lost := next((it for it in needs if feature.slices[it].phase == Phase.BLOCKED), None):
            block(feature, each, f'depends on "{lost}", which is blocked.')


def add_remedy(feature: Feature, fixes: Sequence[str], *, only_tests: bool = False) -> None:
    name = f"{REMEDY}{len(feature.remedies) + 1}"
    feature.slices[name] = Slice(id=name, mends=list(fixes), only_tests=only_tests)


def may_need_no_change(feature: Feature, built: Slice) -> bool:
    """A parent run may have built the slice already, the builders may have tested every criterion,
    and a red test may be a flake. Each is checked all the same. A remedy that a reviewer asked for
    always takes a change."""
    if built.id == ACCEPTANCE_TESTS:
        return True
    if built.plan:
        parent = feature.continuation["parent"] if feature.continuation else None
        return bool(parent and (parent.get("merged") or feature.head != feature.base_commit))
    tests = feature.steps.get(Action.TEST)
    return tests is not None and tests.phase == Phase.DUE and tests.verdict is None
