"""Every view of a night agrees on which Tasks are ready, and says why the others are not."""

import re

from foreman.queue import runs
from tests.flows.views.conftest import HOSTILE, assert_inert, json_plan, reporting
from tests.support.dashboard import dashboard
from tests.support.fleet import DO_THE_WORK

CLASH = "it fails with OPS-1, which comes before it."
PARTS = [
    "Ready",
    "Change",
    "Risk",
    "Size",
    "Criteria",
    "New tests",
    "Findings",
    "CI",
    "Boundaries",
    "Reports",
]


def reviewing(severity, line):
    return reporting(
        approved=severity == "minor",
        risk="low" if severity == "minor" else "high",
        summary=f"I read it. {HOSTILE}",
        criteria=[{"criterion": "It is done.", "met": True, "evidence": f"See\nCI {HOSTILE}"}],
        findings=[{"severity": severity, "path": "a.txt", "line": line, "text": f"Hm. {HOSTILE}"}],
    )


def a_night(live, origin):
    """Of five that pass their Gates, two are ready, one clashes, one is above it and one asks."""
    origin.gate("true")
    worked = reporting(
        outcome="done", summary=f"Did it. {HOSTILE}", decisions=["Skipped the docs."]
    )
    live.agent(
        f"case $FOREMAN_TURN-$FOREMAN_TASK_KEY in\nreview-asks) {reviewing('question', None)};;\n"
        f"review-*) {reviewing('minor', 3)};;\n*) {DO_THE_WORK}; {worked};;\nesac",
        "--reviews",
    )
    bounded = {"boundaries": f"Leave b alone.\n{HOSTILE}"}
    tasks = {"first": bounded, "second": {}, "clash": {}, "above": {"after": ["clash"]}, "asks": {}}
    live.submit(origin, json_plan("Night", **tasks), "--format", "json", "--stack")
    live.wait(1, expect=1)
    live.query("DELETE FROM trial_results RETURNING 1")
    live.query(f"""
        INSERT INTO trial_results (task_id, sha, base_sha, position, problem, remedy)
        SELECT t.id, b.head_sha, b.base_sha, CASE t.id WHEN 2 THEN 0 ELSE t.id END,
               CASE t.id WHEN 3 THEN '{CLASH}' END, CASE t.id WHEN 3 THEN 'Mend it.' END
        FROM tasks t JOIN branches b ON b.id = t.branch_id WHERE t.id < 5 RETURNING 1
    """)
    live.query(
        "UPDATE reviews SET status = 'skipped', answer = NULL, reason = 'it is off' "
        "WHERE task_id = 2 RETURNING 1"
    )
    live.do(runs.wake, 1)


def test_every_view_agrees_on_what_is_ready(live, origin):
    a_night(live, origin)
    summary = live.opsee("foreman wait 1", expect=1).stdout
    for said in (summary, live.opsee("foreman digest").stdout):
        assert "2 ready to review, 1 not ready yet, 2 needing a person" in said
        assert "Ready to review (2)\n- OPS-2 second" in said
        assert f"{CLASH} Mend it.\n" in said
        assert "  It was not reviewed: it is off. CI: none reported.\n" in said
    counts = live.events(1, "summary")[-1]
    assert [counts[name] for name in ("ready", "not_ready", "needing_person")] == [2, 1, 2]

    tasks = live.tasks(1)
    assert {key: (it["ready"], it["risk"]) for key, it in tasks.items()} == {
        "first": (True, "low"),
        "second": (True, None),
        "clash": (False, "low"),
        "above": (False, "low"),
        "asks": (False, "high"),
    }
    assert tasks["above"]["reason"] == "waits for OPS-3 to be ready."
    assert tasks["first"]["findings"][-1]["line"] == 3
    asks = live.json("task show 5")
    assert asks["diff"] == {"files": 1, "added": 1, "removed": 0}
    question = {"kind": "review", "severity": "question", "path": "a.txt", "line": None}
    assert asks["findings"][0] == question | {"text": f"Hm. {HOSTILE}"}
    assert re.findall(r"in_review: (\w+)", live.opsee("task list").stdout) == [
        *("ready", "ready", "held", "behind")
    ]
    assert "Ready: yes. It was not reviewed: it is off." in live.opsee("task show 2").stdout
    assert [live.opsee("foreman why", task).stdout.strip() for task in (3, 4)] == [
        f"OPS-3 is held: {CLASH} Mend it.",
        "OPS-4 is not ready yet: waits for OPS-3 to be ready.",
    ]

    [review] = live.json("foreman review")["initiatives"]
    groups = [[it["title"] for it in review[group]] for group in ("ready", "held", "not_ready")]
    assert groups == [["second", "first"], ["clash", "asks"], ["above"]]
    [together] = review["together"]
    sha = together["base_sha"]
    assert together == {
        "repository": origin.url,
        "base": "trunk",
        "base_sha": sha,
        "order": ["OPS-2", "OPS-1"],
        "passed": True,
        "clashing": ["OPS-3"],
        "base_moved": False,
    }
    text = live.opsee("foreman review --full").stdout
    assert_inert(text + live.opsee("task show 1").stdout)
    assert f"These 2 pass together on trunk at {sha[:7]}, in this order: OPS-2, OPS-1\n" in text
    first = text.partition('OPS-1 "first"')[2].partition("\n\n")[0]
    assert re.findall(r"(?m)^ {6}([A-Z].*?)  ", first) == PARTS
    assert "- decided: Skipped the docs." in first
    assert "not reviewed: it is off" in text

    with dashboard(live) as client:
        pages = [client.get(path).text for path in ("/review", "/tasks/1", "/initiatives/1")]
    assert not [page for page in pages if "<img src=x" in page or "\u202e" in page]
    assert "These 2 pass together on trunk" in pages[0]
    assert re.findall(r"<dt>(.*?)</dt>", pages[1])[:9] == PARTS[1:]
    assert "the Reviewer approved it, at low risk" in pages[1]
    assert "1 file, +1 -0; new tests: adds no test" in pages[1]
    assert re.findall(r'<td><span class="badge is-(\w+)', pages[2]) == [
        *("ready", "ready", "held", "not_ready", "held")
    ]
