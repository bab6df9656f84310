"""What a feature run does next. Each stage of the flow gives its orders, or None if it is over."""

from foreman.features import approvals, pieces, preconditions, scope, steering
from foreman.features.answers import PASSING
from foreman.features.state import (
    ACCEPTANCE_TESTS,
    PANEL,
    PLANNING,
    Action,
    Feature,
    Order,
    Phase,
    Piece,
    Slice,
)

Orders = list[Order] | None


def proceed(feature: Feature) -> list[Order]:
    """Moves the run as far as it can go with no host, and returns the orders to dispatch."""
    if feature.status != "running" or feature.halt:
        return []
    wanted = next(orders for stage in _FLOW if (orders := stage(feature)) is not None)
    new = [order for order in wanted if order.subject not in feature.orders]
    feature.orders |= {order.subject: order for order in new}
    every = (*feature.steps.values(), *feature.slices.values())
    stuck = [it for it in every if it.phase == Phase.BLOCKED]
    left_out = scope.left_out(feature)
    is_fatal = len(stuck) > len(left_out) or 0 < len(left_out) == len(feature.planned)
    if is_fatal and not feature.orders and feature.status == "running":
        feature.finish("blocked", " ".join(f"{_named(it)} {it.blocked_reason}" for it in stuck))
    return new


def _named(piece: Piece) -> str:
    return f'{"Slice" if isinstance(piece, Slice) else "Step"} "{piece.id}"'


def _work_on(feature: Feature, piece: Piece, action: Action) -> Orders:
    if piece.phase == Phase.ACCEPTED:
        return None
    if piece.phase == Phase.BLOCKED:
        return []
    if piece.phase == Phase.DUE:
        piece.phase, piece.attempts = Phase.WORKING, piece.attempts + 1
    if piece.phase == Phase.WORKING:
        return [Order(action=action, subject=piece.id, head=feature.head)]
    action = Action.MERGE if piece.phase == Phase.MERGE else Action.REVIEW
    return [Order(action=action, subject=piece.id, head=piece.head)]


def _approval(feature: Feature, name: str) -> Orders:
    return None if approvals.obtained(feature, name) else []


def _open(feature: Feature) -> Orders:
    return None if feature.head else [Order(action=Action.OPEN, subject=Action.OPEN)]


def _steering(feature: Feature) -> Orders:
    """Nothing new starts while a message is unchecked, and the check waits for work under way."""
    if not feature.unchecked_steering:
        return None
    if not steering.protected_state(feature):
        steering.deliver(feature)
        steering.acknowledge(feature, conflict=False)
        return None
    if feature.orders:
        return []
    steering.deliver(feature)
    return [Order(action=Action.CHECK_STEERING, subject=Action.CHECK_STEERING, head=feature.head)]


def _story(feature: Feature) -> Orders:
    story = feature.step(Action.STORY)
    if story.phase == Phase.REVIEW:  # by a person, and by no agent
        return _approval(feature, "story")
    return _work_on(feature, story, Action.STORY)


def _planning(feature: Feature) -> Orders:
    for role in PLANNING:
        if role == Action.DESIGN and not feature.needs_design:
            continue
        if (orders := _work_on(feature, feature.step(role), role)) is not None:
            return orders
    return _approval(feature, "brief")


def _wave(feature: Feature) -> Orders:
    pieces.block_dependents(feature)
    left_out = scope.left_out(feature)
    unmerged = [
        it for it in feature.slices.values() if it.phase != Phase.ACCEPTED and it not in left_out
    ]
    if not unmerged:
        return None if len(left_out) < len(feature.planned) else []
    number = min(each.wave for each in unmerged)
    wave = [each for each in unmerged if each.wave == number and each.phase != Phase.BLOCKED]
    # Those that have begun keep their places until they are merged.
    building: list[Slice] = sorted(wave, key=lambda each: not each.attempts)
    merging = any(order.action == Action.MERGE for order in feature.orders.values())
    orders = []
    for each in building[: feature.max_parallel_slices]:
        if each.phase == Phase.MERGE:
            if merging:
                continue
            merging = True
        orders += _work_on(feature, each, Action.BUILD) or []
    return orders


def _on_the_head(feature: Feature, role: Action) -> Orders:
    """A pass holds only for the commit that it was given to."""
    step = feature.step(role)
    if not step.attempts:
        step.unconfirmed_fixes = feature.inherited_fixes.get(role, [])
    if step.phase == Phase.ACCEPTED and step.head != feature.head:
        pieces.reopen(step, [])
    return _work_on(feature, step, role)


def _integration(feature: Feature) -> Orders:
    if feature.inherited_fixes and feature.is_as_inherited:
        pieces.add_remedy(feature, [fix for its in feature.inherited_fixes.values() for fix in its])
        return _wave(feature)
    if ACCEPTANCE_TESTS not in feature.slices and Action.TEST not in feature.steps:
        feature.slices[ACCEPTANCE_TESTS] = Slice(id=ACCEPTANCE_TESTS, only_tests=True)
        return _wave(feature)
    return _on_the_head(feature, Action.TEST)


def _browser(feature: Feature) -> Orders:
    return None if feature.browser_skipped else _on_the_head(feature, Action.VERIFY)


def _panel(feature: Feature) -> Orders:
    """Both members judge a commit before any remedy, so that one remedy mends all they find."""
    members = [feature.step(role) for role in PANEL]
    if any(member.phase == Phase.BLOCKED for member in members):
        return []
    if unheard := [role for role in PANEL if feature.step(role).head != feature.head]:
        return [order for role in unheard for order in _on_the_head(feature, role) or []]
    if against := [member for member in members if member.verdict not in PASSING]:
        pieces.add_remedy(feature, [fix for member in against for fix in member.required_fixes])
        return _wave(feature)
    return _approval(feature, "pre_pr")


def _publish(feature: Feature) -> Orders:
    if Action.PUBLISH not in feature.orders and preconditions.refuse(feature):
        return []
    return [Order(action=Action.PUBLISH, subject=Action.PUBLISH, head=feature.head)]


_FLOW = (_open, _steering, _story, _planning, _wave, _integration, _browser, _panel, _publish)
