from dataclasses import replace
from types import SimpleNamespace

import pytest

from foreman.issues.write_back import is_news
from foreman.model.checks.ci import Ci, CiState
from foreman.model.checks.merge_order import stacks_of
from foreman.model.checks.readiness import Standing, TrialResult
from foreman.model.remedies import commands_in, joined, split_remedy
from foreman.model.situation import Section, situation_of
from foreman.model.summary import summarise
from foreman.model.task import TaskState
from foreman.model.task_view import Blocker, TaskView
from foreman.model.turn import Usage
from foreman.rendering import render
from foreman.views.checks_text import caveats
from foreman.views.morning.review_text import ReviewedFeature
from foreman.views.morning.together import Tried, by_base

IN_REVIEW = TaskView(1, 1, "k", "A", TaskState.IN_REVIEW, "low", 1, "ops-1", None, (), ())


@pytest.mark.parametrize(
    ("standing", "listed", "section"),
    [
        (Standing.READY, "ready", Section.READY),
        (Standing.HELD, "needing_person", Section.HELD),
        (Standing.BEHIND, "not_ready", Section.NOT_READY),
        (Standing.PENDING, "not_ready", Section.NOT_READY),
    ],
)
def test_a_task_in_review_is_listed_once_by_its_standing(standing, listed, section):
    task = replace(IN_REVIEW, standing=standing)
    summary, it = summarise([task], None), situation_of(task)
    assert [name for name, tasks in vars(summary).items() if tasks == [(task, it)]] == [listed]
    assert (it.section, summary.failed) == (section, listed == "needing_person")


def behind(*blockers):
    waiting = replace(IN_REVIEW, id=9, state=TaskState.TODO, branch=None, reason="waits for them.")
    return replace(waiting, after=(1,), blockers=[Blocker(*it) for it in blockers])


def test_a_blocker_that_may_be_stalled_is_not_said_to_run():
    assert situation_of(behind(("OPS-1", TaskState.RUNNING))).remedy.startswith("See: ")
    assert situation_of(behind(("OPS-1", TaskState.BLOCKED))).remedy.startswith("OPS-1 is blocked")


def test_the_summary_names_a_merge_only_if_a_task_waits_for_it():
    ready = [replace(IN_REVIEW, id=it, standing=Standing.READY) for it in (1, 2)]
    merge, answer = ("OPS-2", TaskState.IN_REVIEW), ("OPS-3", TaskState.BLOCKED)
    assert summarise([*ready, behind(merge)], None).next_merge == "OPS-2"
    assert summarise([*ready, behind(answer)], None).next_merge is None
    assert summarise([*ready, behind(merge, answer)], None).next_merge is None


def test_a_long_reason_keeps_its_end_and_stands_apart_from_its_remedy():
    reason = f"It failed with: {'a line of output ' * 99}. It waits for a green base"
    task = replace(IN_REVIEW, state=TaskState.BLOCKED, reason=reason, remedy="Try again.")
    [it] = summarise([task], None).needing_person
    assert it.reason.startswith("It failed with")
    assert it.reason.endswith("for a green base.")
    assert len(it.reason) < 610


def test_the_top_of_a_stack_is_not_offered_for_merging_first():
    below = [Blocker(it, TaskState.IN_REVIEW) for it in ("OPS-2", "OPS-3")]
    it = situation_of(replace(IN_REVIEW, standing=Standing.READY, blockers=below))
    assert it.sentence("OPS-1").endswith("stacked on OPS-2, OPS-3, which must be merged first.")
    assert "task done" not in it.remedy
    diamond = {"a": [], "alone": [], "b": [], "c": ["a", "b"], "d": ["c"]}
    assert stacks_of(diamond) == dict.fromkeys("abcd", "a")


def test_a_command_stays_whole_and_apart_from_the_words_around_it():
    said = joined(["It is out. Then run: opsee foreman account resume a", 'Host "h" is lost.'])
    assert commands_in(said) == ["opsee foreman account resume a"]
    assert split_remedy(said)[0] == "It is out."
    assert commands_in("Run: opsee task drop 1; rm -r ~") == []


def test_each_base_has_an_order_of_those_that_passed_and_are_not_held_back():
    def tried(task, standing, position, base="main", problem=None):
        return Tried(task, standing, TrialResult("abc", position, problem), 1, "url", base, False)

    main, release = by_base(
        [
            tried("waits for CI", Standing.PENDING, 4),
            tried("ready", Standing.READY, 3),
            tried("red", Standing.HELD, 2),
            tried("behind", Standing.BEHIND, 1),
            tried("blocked", None, 0),
            tried("clash", Standing.HELD, 0, "release", "it fails."),
        ]
    )
    assert (main.order, main.passed, main.clashing) == (["ready", "waits for CI"], True, [])
    assert (release.order, release.passed, release.clashing) == ([], False, ["clash"])


def test_ci_that_held_nothing_is_not_shown_as_a_pass():
    unread = "It was not reviewed: no Review of this change was recorded."
    assert caveats(None, Ci(CiState.PASSED)) == [unread]
    assert caveats(None, Ci(CiState.RED_ON_BASE, ["lint"]))[1] == "CI: red on the base too (lint)."


def test_an_issue_hears_of_each_change_in_readiness_and_not_of_a_passing_wait():
    news = {told: [it for it in Standing if is_news(it, told)] for told in (None, True, False)}
    assert news == {
        None: [Standing.READY, Standing.HELD],
        True: [Standing.BEHIND, Standing.HELD],
        False: [Standing.READY],
    }


def test_the_digest_says_what_a_feature_run_and_learnings_wait_for():
    feature = ReviewedFeature("greet", "waiting", "Approve its story.", "Do so.", None)
    review = SimpleNamespace(feature=feature, learnings_branch="notes", learnings_pull_request=None)
    report = SimpleNamespace(id=1, title="Greet", halts=()), summarise([], None), review
    spend = SimpleNamespace(turns=0, usage=Usage())
    said = render("digest", reports=[report], spend=spend, faults=[])
    assert "Feature run greet: Approve its story.\nDo so.\n" in said
    assert "Proposed Learnings to accept: branch notes\n" in said
