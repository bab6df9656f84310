"""A feature run's transitions, with the test in every host's place."""

import json

import pytest

from foreman.errors import BadInput, ForemanError
from foreman.features import continuation, flow, preconditions, steering
from foreman.features.export.diagnostics import diagnose
from foreman.features.export.run_json import manifest
from foreman.features.results import Failed, Observed
from foreman.features.state import BRIEF, PLAN, PR_BODY, VALIDATION_REPORT, FeatureHalt, Phase
from foreman.features.steps import branch, prompts
from foreman.features.steps.order import OrderContext
from tests.support.features.cast import STORY, planned, rejection
from tests.support.features.desk import Desk, ran, red

VALIDATOR, SECURITY, TESTS = "implementation-validator", "security-reviewer", "test-verifier"


def plan_of(*slices):
    return {"work-decomposer": [{"report": {"slices": list(slices)}}]}


def test_the_flow_is_in_the_order_promised():
    desk = Desk()
    assert desk.run().status == "completed"
    assert desk.played == [
        *("open", "story-writer", "codebase-researcher"),
        *("spec-writer", "work-reviewer/spec-writer"),
        *("work-decomposer", "work-reviewer/work-decomposer"),
        *("builder/a", "work-reviewer/a", "merge/a", TESTS, f"work-reviewer/{TESTS}"),
        *(VALIDATOR, SECURITY, "publish"),
    ]


def test_a_wave_is_built_within_its_limit_and_merged_before_the_next_begins():
    slices = [*map(planned, "abcd"), planned("e", "a")]
    desk = Desk(plan_of(*slices), max_parallel_slices=3)
    assert (desk.run().status, desk.most_at_once) == ("completed", 3)
    assert desk.played.index("builder/d") > desk.played.index("merge/a")
    assert desk.played.index("builder/e") > desk.played.index("merge/d")


def test_a_plan_that_breaks_a_rule_costs_no_review():
    desk = Desk(plan_of(planned("a"), planned("b", paths=["src"])))
    feature = desk.run(until="work-reviewer/work-decomposer")
    assert desk.played[-2:] == ["work-decomposer"] * 2
    assert "overlaps" in feature.steps["work-decomposer"].required_fixes[0]


@pytest.mark.parametrize(
    ("part", "setback"),
    [
        ("story-writer", lambda order: Failed("It gave no report.")),
        ("work-reviewer/spec-writer", rejection("Say more.")),
        ("builder/a", red),
        ("builder/a", lambda order: Observed("1" * 40, strays=["README.md"])),
        ("work-reviewer/a", rejection("Test it.")),
        (TESTS, red),
        (f"work-reviewer/{TESTS}", rejection("AC1 is untested.")),
        (VALIDATOR, rejection("AC1 is unmet.", "NO-GO")),
        (SECURITY, rejection("Escape it.", "BLOCK")),
    ],
)
def test_every_loop_is_bounded_by_max_retries(part, setback):
    assert Desk({part: [setback] * 2}).run().status == "completed"
    desk = Desk({part: [setback] * 9})
    assert (desk.run().status, desk.played.count(part)) == ("blocked", 3)
    assert manifest(desk.feature)["terminal_result"]["pr_url"] is None


def test_a_blocked_slice_lets_its_wave_finish_and_then_ends_the_run():
    question = {"builder/a": [lambda order: Failed("Which port?", final=True)]}
    feature = Desk(plan_of(planned("a"), planned("b"), planned("c", "b")) | question).run()
    assert [it["status"] for it in manifest(feature)["slices"]] == ["blocked", "merged", "pending"]
    assert (feature.status, "Which port?" in feature.ending["reason"]) == ("blocked", True)


def green_at_one_commit(order):
    return Observed("1" * 40, ran(0))


@pytest.mark.parametrize("between", [green_at_one_commit, red])
def test_a_rejected_commit_is_not_shown_to_a_second_reviewer(between):
    builds = [green_at_one_commit, between, green_at_one_commit]
    desk = Desk({"builder/a": builds, "work-reviewer/a": [rejection("Test it.")]})
    assert (desk.run().status, desk.played.count("work-reviewer/a")) == ("blocked", 1)


@pytest.mark.parametrize(
    ("subject", "maker", "bad"),
    [
        ("a", "builder/a", red),
        (TESTS, TESTS, red),
        ("work-decomposer", "work-decomposer", {"report": {"slices": []}}),
    ],
)
def test_a_reviewers_fix_outlasts_red_work_and_reaches_the_next_reviewer(subject, maker, bad):
    review = f"work-reviewer/{subject}"
    desk = Desk({maker: [{}, bad], review: [rejection("Say it in Welsh.")]})
    desk.run(until=review)
    desk.run(until=maker)
    feature = desk.run(until=review)
    assert desk.played.count(maker) == 3
    assert "> - Say it in Welsh." in prompts.compose(feature, feature.orders[subject], "", {})


def test_a_review_that_is_discarded_is_asked_for_only_once_more():
    desk = Desk({SECURITY: [lambda order: Failed("It changed the worktree.")] * 9})
    assert (desk.run().status, desk.played.count(SECURITY)) == ("blocked", 2)


def test_changes_redo_what_was_shown_and_every_check_after_it():
    desk = Desk(mode="headless", max_retries=1)
    desk.answer("story")
    desk.answer("brief", "changes", note="Use a table.")
    desk.answer("brief")
    desk.answer("pre_pr", "changes", note="Rename it.")
    desk.answer("pre_pr")
    feature = desk.run()
    assert (feature.status, feature.slices["remedy-1"].mends) == ("completed", ["Rename it."])
    twice = ("spec-writer", "work-decomposer", TESTS, VALIDATOR, SECURITY)
    assert {desk.played.count(part) for part in twice} == {2}
    assert feature.head in feature.files["gates/pre_pr.question.md"]


def test_stop_ends_the_run_and_an_open_question_ends_an_autonomous_one():
    desk = Desk(mode="interactive")
    desk.answer("story", "stop")
    assert (desk.run().status, desk.played[-1]) == ("blocked", "story-writer")
    assert [step["status"] for step in manifest(desk.feature)["steps"]] == ["blocked"]
    with pytest.raises(BadInput, match="It is blocked"):
        desk.answer("story")
    unsure = {"story-writer": [{"report": STORY | {"open_questions": ["In which language?"]}}]}
    feature = Desk(unsure).run()
    assert (feature.status, feature.approvals["story"].status) == ("needs-human", "pending")


def test_the_brief_approval_is_bound_to_the_plan_as_well():
    desk = Desk(mode="headless")
    desk.answer("story")
    desk.run().files[PLAN] += "And more."
    with pytest.raises(ForemanError, match=r"plan\.md changed"):
        desk.answer("brief")


def rewriting(role, ref_name, **fields):
    """Changes a file and its recorded hash together, so that only its meaning is wrong."""

    def change(feature):
        step = feature.steps[role]
        ref = getattr(step, ref_name)
        feature.write_json(ref, json.loads(feature.files[ref]) | fields)
        step.acceptance |= feature.hashes(ref)
        step.verdict = fields.get("verdict", step.verdict)

    return change


def setting(where, name, **fields):
    return lambda feature: vars(getattr(feature, where)[name]).update(fields)


def garbling(feature):
    step = feature.steps[SECURITY]
    feature.files[step.review_ref], step.acceptance = "{not JSON", {}


def with_one_more_slice(feature):
    feature.slices["b"] = feature.slices["a"].model_copy(update={"id": "b", "phase": Phase.REVIEW})


UNMET = {
    "the story Approval was not given": setting("approvals", "story", status="pending"),
    "the brief Approval was not given": setting("approvals", "brief", status="stopped"),
    "the pre_pr Approval was not given": setting("approvals", "pre_pr", status="pending"),
    f"{PR_BODY} was changed": lambda feature: feature.files.update({PR_BODY: "Trust me."}),
    f"{BRIEF} is missing": lambda feature: feature.files.pop(BRIEF),
    f"{VALIDATOR} did not pass it": rewriting(VALIDATOR, "review_ref", verdict="NO-GO"),
    f"{VALIDATOR} judged another commit": rewriting(VALIDATOR, "review_ref", head="old"),
    "there is no validation report": setting("steps", VALIDATOR, artifact_ref=PLAN),
    f"{SECURITY} did not pass it": rewriting(SECURITY, "review_ref", verdict="BLOCK"),
    f"{SECURITY} judged another commit": rewriting(SECURITY, "review_ref", head="old"),
    f"{SECURITY} has no readable review": garbling,
    f"{TESTS} did not pass it": rewriting(TESTS, "review_ref", verdict="REJECT"),
    "the tests have not passed on this commit": rewriting(TESTS, "evidence_ref", status="fail"),
    "slice b is neither merged nor blocked": with_one_more_slice,
    "no slice is merged": setting("slices", "a", phase=Phase.BLOCKED, merge_commit=None),
    "a steering message is unchecked": lambda feature: steering.queue(feature, 1, "Wait."),
}


@pytest.mark.parametrize("reason", UNMET)
def test_each_precondition_alone_refuses_the_pull_request(reason):
    feature = Desk().run(until="publish")
    order, feature.mode = feature.orders.pop("publish"), "headless"
    assert (preconditions.unmet(feature), VALIDATION_REPORT in feature.files) == ([], True)
    UNMET[reason](feature)
    assert preconditions.unmet(feature) == [reason]
    on_the_host = branch.publish(OrderContext(None, feature, order))
    assert on_the_host == Failed(f"No pull request was opened: {reason}.")
    assert "publish" not in [it.action for it in flow.proceed(feature)]


@pytest.mark.parametrize(
    ("url", "canonical"),
    [
        ("https://github.com/a/b/pull/7", True),
        ("https://gitlab.com/a/b/c/-/merge_requests/7", True),
        ("https://github.com/a/b/pull/17", False),
        ("https://github.com/a/b/issues/7", False),
        ("javascript:x//pull/7", False),
    ],
)
def test_a_pull_requests_address_must_be_that_of_its_number(url, canonical):
    assert preconditions.is_canonical(url, 7) is canonical


def test_steering_waits_for_work_under_way_and_holds_back_the_rest():
    desk = Desk()
    steering.queue(desk.run(until="builder/a"), 1, "Be brief.")
    steering.queue(desk.run(until="steering-checker"), 2, "And kind.")
    feature = desk.run(until="publish")
    after = desk.played[desk.played.index("builder/a") :]
    assert after[1:4] == ["steering-checker", "steering-checker", "work-reviewer/a"]
    assert [steer.outcome for steer in feature.steering] == ["applied-prospectively"] * 2
    with pytest.raises(ForemanError, match="pull request is being opened"):
        steering.queue(feature, 3, "Too late.")


def test_steering_that_would_undo_accepted_state_ends_the_run_and_undoes_nothing():
    desk = Desk({"steering-checker": [{"report": {"conflict": True}}]})
    steering.queue(desk.run(until=TESTS), 1, "Drop slice a.")
    run = manifest(desk.run())
    assert (run["status"], run["slices"][0]["status"]) == ("needs-human", "merged")
    found = run["terminal_result"]["artifacts"]
    assert found["reason_code"] == "accepted-state-conflict"
    assert {"gate:brief", "step:spec-writer", "slice:a"} <= set(found["protected_state"].split(","))
    assert "Drop" not in json.dumps(run)


@pytest.mark.parametrize("spoilt", [None, BRIEF, "reviews/spec-writer.json"])
def test_a_child_reuses_the_brief_only_while_it_is_what_was_accepted(spoilt):
    parent = Desk({"builder/a": [red] * 3}).run()
    if spoilt:
        parent.files[spoilt] += " "
    before = parent.model_copy(deep=True)
    desk = Desk(feature=continuation.child_of(parent, "again", None, ""))
    run = manifest(desk.run())
    assert (run["status"], parent) == ("completed", before)
    assert run["continuation"]["planning_reuse"]["eligible"] is (spoilt is None)
    assert ("spec-writer" in desk.played) is (spoilt is not None)
    assert set(run["gates"]) == {"story", "brief", "pre_pr"}
    with pytest.raises(BadInput, match="not a current review"):
        continuation.child_of(parent, "again", "../../x.json", "")


def test_the_most_pressing_diagnostic_comes_first():
    assert diagnose(Desk().run(until="open"), {}, {})["summary"] == "No diagnostics"
    lapsed = diagnose(Desk().run(until="open"), {0: "north"}, {})["items"][0]
    assert (lapsed["condition"], lapsed["authoritative"]) == ("stale-heartbeat", False)
    feature = Desk(mode="headless").run()
    feature.halt = FeatureHalt(cause="cancelled", reason="Cancelled.")
    found = diagnose(feature, {}, {})
    assert [item["classification"] for item in found["items"]] == ["needs-human", "recoverable"]
    feature.files.clear()
    found = diagnose(feature, {}, {})
    assert (found["status"], found["severity"], found["authoritative"]) == (
        "error",
        "critical",
        False,
    )
