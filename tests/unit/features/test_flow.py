"""A feature run's transitions, with the test in every host's place."""

import json

import pytest

from foreman.errors import BadInput, ForemanError
from foreman.features import continuation, flow, preconditions, scope, steering
from foreman.features.answers import SecurityReview
from foreman.features.export.diagnostics import diagnose
from foreman.features.export.run_json import manifest
from foreman.features.results import Failed, Observed, Unverified
from foreman.features.state import (
    BRIEF,
    DESIGN,
    PLAN,
    PR_BODY,
    VALIDATION_REPORT,
    Feature,
    FeatureHalt,
    Phase,
)
from foreman.features.steps import branch, prompts
from foreman.features.steps.order import OrderContext
from foreman.model.turn import answer_schema
from tests.support.features import cast
from tests.support.features.cast import STORY, planned, rejection
from tests.support.features.desk import Desk, defect, ran, red

VALIDATOR, SECURITY, TESTS = "implementation-validator", "security-reviewer", "test-verifier"
BROWSER = "browser-verifier"


def plan_of(*slices):
    return {"work-decomposer": [{"report": {"slices": list(slices)}}]}


def validation(verdict, **met):
    criteria = [{"criterion": k, "met": v, "code": "a:1", "test": "none"} for k, v in met.items()]
    return {"report": {"verdict": verdict, "summary": "Read it.", "criteria": criteria}}


def prompt_of(feature, subject):
    return prompts.compose(feature, feature.orders[subject], "", {})


def test_the_flow_is_in_the_order_promised():
    desk = Desk()
    assert desk.run().status == "completed"
    assert desk.played == [
        *("open", "story-writer", "codebase-researcher"),
        *("spec-writer", "work-reviewer/spec-writer"),
        *("work-decomposer", "work-reviewer/work-decomposer"),
        *("builder/a", "work-reviewer/a", "merge/a"),
        *("builder/acceptance_tests", "merge/acceptance_tests", TESTS, f"work-reviewer/{TESTS}"),
        *(BROWSER, VALIDATOR, SECURITY, "publish"),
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
        (BROWSER, defect),
        (VALIDATOR, rejection("AC1 is unmet.", "NO-GO")),
        (VALIDATOR, validation("GO", AC1=False)),
        (SECURITY, rejection("Escape it.", "BLOCK")),
    ],
)
def test_every_loop_is_bounded_by_max_retries(part, setback):
    assert Desk({part: [setback] * 2}).run().status == "completed"
    desk = Desk({part: [setback] * 9})
    assert (desk.run().status, desk.played.count(part)) == ("blocked", 3)
    assert manifest(desk.feature)["terminal_result"]["pr_url"] is None


def asking(order):
    return Failed("Which port?", final=True)


def test_a_run_goes_on_without_a_blocked_slice_and_those_that_need_it():
    story = STORY | {"acceptance_criteria": ["It greets.", "It waves."], "verification": "Wave."}
    waving = [planned(*it, acceptance=["AC2"]) for it in ("a", "ca", "dc")]
    script = plan_of(*waving, planned("b"), planned("e", "b")) | {
        "story-writer": [{"report": story}],
        "builder/a": [asking],
        VALIDATOR: [validation("GO", AC1=True, AC2=False)],
    }
    desk = Desk(script, mode="headless")
    desk.answer("story")
    desk.answer("brief")
    assert "does not meet AC2" in prompt_of(desk.run(until=VALIDATOR), VALIDATOR)
    assert scope.of(desk.feature).verification == "- AC1: It greets."
    assert "The feature is partial" in desk.run().files["gates/pre_pr.question.md"]
    desk.answer("pre_pr")

    run = manifest(feature := desk.run())
    assert [it["status"] for it in run["slices"]] == ["blocked"] * 3 + ["merged"] * 2
    assert (run["status"], run["pr_url"]) == ("partial", "https://git.test/a/b/pull/1")
    assert "does not meet AC2" in run["terminal_result"]["reason"]
    assert feature.files[PR_BODY].startswith("**This feature is partial:**")
    assert "Which port?" in feature.files[PR_BODY]
    assert diagnose(feature, {}, {})["classification"] == "terminal"

    child = Desk(script, feature=continuation.child_of(feature, "rest", None, "Use 8080."))
    child.answer("story")
    told = prompt_of(child.run(until="work-decomposer"), "work-decomposer")
    assert ("Which port?" in told, "> Use 8080." in told) == (True, True)


def test_a_builders_word_reaches_its_reviewer_and_its_doubts_the_pull_request():
    said = {"summary": "The finding is wrong.", "doubts": ["Not tried\n# on Windows."]}
    desk = Desk({"builder/a": [lambda order: Observed("a" * 40, ran(0), **said)]})
    reviewer = prompt_of(desk.run(until="work-reviewer/a"), "a")
    assert ("> The finding is wrong." in reviewer, "> - Not tried" in reviewer) == (True, True)
    assert "> - a: Not tried" in prompt_of(desk.run(until=VALIDATOR), VALIDATOR)
    assert "\n> - a: Not tried # on Windows.\n" in desk.run().files[PR_BODY]


@pytest.mark.parametrize(
    "stuck", [["a", "b"], ["a", "acceptance_tests"]], ids=["nothing merged", "nothing tested"]
)
def test_a_run_is_partial_only_if_what_is_left_can_be_checked(stuck):
    script = plan_of(planned("a"), planned("b")) | {f"builder/{it}": [asking] for it in stuck}
    feature = Desk(script).run()
    assert (feature.status, feature.ending["reason"].count("Which port?")) == ("blocked", 2)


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
    assert "> - Say it in Welsh." in prompt_of(feature, subject)


@pytest.mark.parametrize("judge", [SECURITY, BROWSER])
def test_a_review_that_is_discarded_is_asked_for_only_once_more(judge):
    desk = Desk({judge: [lambda order: Failed("It gave no answer.")] * 9})
    assert (desk.run().status, desk.played.count(judge)) == ("blocked", 2)


def test_findings_are_records_and_only_those_that_block_are_sent_back():
    findings = [
        {"severity": "minor", "text": "A dull name."},
        {"severity": "blocking", "path": "a.py", "line": 3, "text": "Unescaped.", "gain": "All."},
    ]
    answer = {"verdict": "BLOCK", "summary": "Not yet.", "findings": findings}
    feature = Desk({SECURITY: [{"report": answer}]}).run(until="builder/remedy-1")
    assert feature.slices["remedy-1"].mends == ["a.py:3: Unescaped."]
    kept = json.loads(feature.files[f"reviews/{SECURITY}.json"])
    assert (kept["findings"][1], kept["required_fixes"]) == (findings[1], ["a.py:3: Unescaped."])
    with pytest.raises(ValueError, match="PASS cannot come with a blocking finding"):
        SecurityReview(**answer | {"verdict": "PASS"})
    assert "required_fixes" not in answer_schema(SecurityReview, strict=True)["properties"]


@pytest.mark.parametrize(
    ("part", "setback", "role"),
    [
        (TESTS, red, "builder"),
        (BROWSER, defect, "builder"),
        (f"work-reviewer/{TESTS}", rejection("AC1 is untested."), TESTS),
    ],
)
def test_a_gap_in_the_tests_goes_to_their_writer_and_a_fault_to_a_builder(part, setback, role):
    feature = Desk({part: [setback]}).run(until="builder/remedy-1")
    assert prompts.parts_of(feature, feature.orders["remedy-1"]) == [role]


def test_the_writer_of_the_acceptance_tests_may_change_nothing_else():
    brief = {"spec-writer": [{"report": cast.BRIEF | {"test_paths": ["checks", "../x"]}}]}
    feature = Desk(brief).run(until="builder/acceptance_tests")
    tests = ["tests/test_a.py", "web/a.spec.ts", "tests/data.csv", "checks/a.txt"]
    others = ["src/a.py", "pytest.ini", "package.json", ".opsee/config.yaml"]
    assert scope.strays(feature, feature.slices["acceptance_tests"], tests + others) == others


@pytest.mark.parametrize(
    ("part", "result"),
    [
        (TESTS, lambda order: Observed(order.head, ran(0), browser_skipped="it has no page")),
        (BROWSER, lambda order: Unverified("it has no page")),
    ],
)
def test_a_feature_that_is_not_tried_in_a_browser_says_so(part, result):
    feature = Desk({part: [result]}).run()
    assert (feature.status, manifest(feature)["verifier"]) == ("completed", None)
    assert "It was not tried in a browser: it has no page." in feature.files[PR_BODY]


@pytest.mark.parametrize(
    ("stack", "parts"),
    [
        ("backend", ["builder", "backend-builder"]),
        ("Front-End", ["builder", "frontend-builder"]),
        ("docs", ["builder"]),
    ],
)
def test_a_slices_stack_picks_its_builder(stack, parts):
    feature = Desk(plan_of(planned("a", stack=stack))).run(until="builder/a")
    assert prompts.parts_of(feature, feature.orders["a"]) == parts
    assert prompt_of(feature, "a").startswith(f"You are the {parts[-1]} of")


def test_a_design_brief_is_approved_with_the_brief_built_from_and_reused():
    script = {"story-writer": [{"report": STORY | {"needs_design": True}}], "builder/a": [red] * 3}
    desk = Desk(script, mode="headless")
    desk.answer("story")
    assert "> A green button." in prompt_of(desk.run(until="spec-writer"), "spec-writer")
    desk.answer("brief", "changes", note="Make it blue.")
    designer = prompt_of(desk.run(until="design-interpreter"), "design-interpreter")
    assert "> - Make it blue." in designer
    desk.answer("brief")
    assert DESIGN in desk.feature.approvals["brief"].shown
    builder = prompt_of(desk.run(until="builder/a"), "a")
    assert ("> A green button." in builder, "> There is a README." in builder) == (True, True)

    child = Desk(feature=continuation.child_of(desk.run(), "again", None, ""))
    child.answer("story")
    assert DESIGN in child.run().approvals["brief"].shown
    assert "design-interpreter" not in child.played


def test_a_writer_is_shown_what_its_reviewer_is():
    desk = Desk()
    for subject, maker in (("spec-writer",) * 2, (TESTS, "builder/acceptance_tests")):
        made = prompt_of(desk.run(until=maker), maker.rpartition("/")[2])
        bar = made.partition("will hold it to\n")[2].partition("\n\n")[0]
        assert bar.count("\n- ") > 3
        assert bar in prompt_of(desk.run(until=f"work-reviewer/{subject}"), subject)


def test_a_run_that_was_stored_after_its_tests_goes_on_without_the_steps_that_it_lacked():
    stored = Desk(mode="headless")
    stored.answer("story")
    stored.answer("brief")
    feature = stored.run(until=f"work-reviewer/{TESTS}")
    state = feature.model_dump(mode="json", exclude={"browser_skipped", "source", "verification"})
    del state["slices"]["acceptance_tests"]
    desk = Desk(feature=Feature(**state, files=feature.files))
    desk.answer("pre_pr")
    assert desk.run().status == "completed"
    assert desk.played == [f"work-reviewer/{TESTS}", VALIDATOR, SECURITY, "publish"]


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
    f"{BROWSER} did not pass it": rewriting(BROWSER, "review_ref", verdict="FAIL"),
    f"{BROWSER} judged another commit": rewriting(BROWSER, "review_ref", head="old"),
    "acceptance_tests is blocked": setting("slices", "acceptance_tests", phase=Phase.BLOCKED),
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
    review = run["continuation"]["review"]
    assert {"kind": "review", "ref": review["ref"], "hash": review["hash"]} in run["continuation"][
        "parent_reviews"
    ]
    with pytest.raises(BadInput, match="not a current review"):
        continuation.child_of(parent, "again", "../../x.json", "")


@pytest.mark.parametrize("merged", [False, True])
def test_a_continuation_keeps_the_doubts_about_the_work_that_it_proposes(merged):
    unsure = [lambda order: Observed("a" * 40, ran(0), doubts=["Not tried."])]
    parent = Desk({"builder/a": unsure, VALIDATOR: [lambda order: Failed("It crashed.")] * 9}).run()
    child = continuation.child_of(parent, "again", None, "", (parent.head, merged))
    assert ("a: Not tried." in Desk(feature=child).run().files[PR_BODY]) is not merged


def test_a_continuation_names_its_worktrees_even_before_its_branch_is_opened():
    child = continuation.child_of(Desk({"builder/a": [red] * 3}).run(), "again", None, "")
    shown = manifest(child)["continuation"]
    assert shown["parent"]["worktree"] == ".opencode/worktrees/feature-greet"
    assert shown["target"]["worktree"] == ".opencode/worktrees/feature-again"
    assert all(shown["target"].values())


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
