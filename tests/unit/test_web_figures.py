"""The layouts of the graph, the timeline and the diff."""

import re
from datetime import UTC, datetime, timedelta
from itertools import combinations

from foreman.model.checks.failure_lines import tells_of_failure
from foreman.model.checks.finding import Finding, FindingKind, Severity
from foreman.model.fleet.idle import Idle
from foreman.views.usage.capacity import use_of
from foreman.views.usage.timeline import IdleSpan, TurnSpan, halts_in
from foreman.web import diff, graph, markup, timeline

DUSK = datetime(2030, 1, 1, 18, tzinfo=UTC)
PATCH = """\
diff --git a/a b.py b/a b.py
--- a/a b.py
+++ b/a b.py
@@ -7,2 +7,3 @@ def f():
 same
--- removed, though it looks like a heading
+added
+last
diff --git "a/\\303\\251.png" "b/\\303\\251.png"
Binary files differ
diff --git a/old b/a/new name
rename from old
rename to a/new name
"""


def after(minutes):
    return DUSK + timedelta(minutes=minutes)


def span(began, ended, outcome="completed"):
    return TurnSpan("OPS-1", "A", "implement", "a", "north", after(began), after(ended), outcome)


def test_a_graph_has_no_overlap_and_no_edge_through_a_task():
    links = [(1, 2), (1, 3), (2, 4), (3, 4), (1, 4), (4, 5), (1, 5), (6, 5)]
    laid = graph.lay_out(range(1, 13), links)
    wide, high = laid.node
    assert all(laid.corners[a][0] + wide < laid.corners[b][0] for a, b in links)
    for (x1, y1), (x2, y2) in combinations(laid.corners.values(), 2):
        assert abs(x1 - x2) > wide or abs(y1 - y2) > high
    assert all(x + wide < laid.width and y + high < laid.height for x, y in laid.corners.values())
    for edge in laid.edges:
        for passes_x, passes_y in re.findall(r"(\d+) (\d+)H", edge.path)[1:]:
            column = [y for x, y in laid.corners.values() if x == int(passes_x)]
            assert not any(y <= int(passes_y) <= y + high for y in column)


def test_turns_that_overlap_get_rows_of_their_own_and_slivers_are_drawn_as_one():
    turns = [span(0, 30), span(10, 20), span(25, 50, "stalled")]
    [track] = timeline.lay_out({"a": 3}, turns, DUSK, after(100)).tracks
    assert [[(bar.left, bar.right, bar.look) for bar in row] for row in track.rows] == [
        [(0, 30, "implement")],
        [(10, 20, "implement"), (25, 50, "failed")],
        [],
    ]
    slivers = [span(n, n + 0.9, "stalled" if n == 77 else "completed") for n in range(10_000)]
    [[row]] = (it.rows for it in timeline.lay_out({}, slivers, DUSK, after(10_000)).tracks)
    assert [(it.look, it.count) for it in row] == [
        ("several", 77),
        ("failed", 1),
        ("several", 9922),
    ]


def test_a_halt_lasts_until_a_person_lifts_it():
    events = [
        (1, after(0), {"kind": "control", "action": "pause"}),
        (2, after(2), {"kind": "breaker", "state": "tripped", "reason": "spent"}),
        (1, after(5), {"kind": "control", "action": "resume"}),
    ]
    assert {it.run_id: it.ended_at for it in halts_in(events)} == {1: after(5), 2: None}


def test_every_minute_of_every_slot_is_a_turn_or_has_a_cause():
    spans = [
        IdleSpan("a", 2, Idle.NO_WORK, after(-50), after(20)),
        IdleSpan("a", 3, Idle.RATE_LIMIT, after(20), after(60)),
    ]
    use = use_of([span(-5, 10), span(5, 30)], spans, DUSK, after(50))
    assert (use.in_turns / 60, use.total / 60) == (35, 2 * 20 + 3 * 30)
    assert {cause: it / 60 for cause, it in use.idle.items()} == {"rate_limit": 80, "no_work": 15}


def test_a_finding_goes_to_its_line_or_else_to_the_top_of_its_file():
    def at(line):
        return Finding(FindingKind.REVIEW, Severity.MINOR, "Hm.", "a b.py", line)

    files = diff.lay_out(PATCH, [at(8), at(99)], at_lines=True)
    assert [it.path for it in files] == ["a b.py", "é.png", "a/new name"]
    assert [(it.kind, it.number, it.findings) for it in files[0].lines[1:]] == [
        ("same", 7, []),
        ("removed", 8, []),
        ("added", 8, [at(8)]),
        ("added", 9, []),
    ]
    assert files[0].findings == [at(99)]
    assert diff.lay_out(PATCH, [at(8)], at_lines=False)[0].findings == [at(8)]


def test_marking_a_part_of_a_text_leaves_the_rest_escaped():
    assert tells_of_failure("\x1b[31mFAIL\x1b[0m src/sum.test.ts")
    assert markup.failure("<b>\nFAILED <i>\nend") == "&lt;b&gt;\n<mark>FAILED &lt;i&gt;</mark>\nend"
    marked = markup.commands("<b> See: opsee foreman why 1")
    assert marked.startswith("&lt;b&gt; See: <button")
    assert "<code>opsee foreman why 1</code>" in marked
