from dataclasses import replace

import pytest

from foreman.issues.write_back import is_news
from foreman.model.checks.ci import Ci, CiState
from foreman.model.checks.readiness import Standing, TrialResult
from foreman.model.summary import TaskView, summarise
from foreman.model.task import TaskState
from foreman.views.checks_text import caveats
from foreman.views.review_text import Group, group_for
from foreman.views.together import Tried, by_base

IN_REVIEW = TaskView(1, 1, "k", "A", TaskState.IN_REVIEW, "low", 1, "ops-1", None, (), ())


@pytest.mark.parametrize(
    ("standing", "quiet", "listed", "group"),
    [
        (Standing.READY, True, "ready", Group.READY),
        (Standing.HELD, False, "needing_person", Group.HELD),
        (Standing.BEHIND, True, "not_ready", Group.NOT_READY),
        (Standing.PENDING, False, "not_ready", Group.NOT_READY),
        (Standing.PENDING, True, "needing_person", Group.BLOCKED),
    ],
)
def test_a_task_in_review_is_listed_once_by_its_standing(standing, quiet, listed, group):
    task = replace(IN_REVIEW, standing=standing)
    summary = summarise([task], None, quiet=quiet)
    assert [name for name, tasks in vars(summary).items() if tasks == [task]] == [listed]
    assert summary.failed == (listed == "needing_person")
    stuck = replace(task, stuck=quiet and standing == Standing.PENDING)
    assert group_for(stuck, False, is_fix=False) == group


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
