"""What CI's checks come to, and what is kept of that."""

from datetime import timedelta
from types import SimpleNamespace

import pytest

from foreman.forges.errors import Refused
from foreman.model.checks.ci import Ci, CiState
from foreman.model.forge import Check, CheckState
from foreman.pull_requests import ci


def checks(text):
    return [
        Check(name, CheckState(state)) for name, state in (it.split("=") for it in text.split())
    ]


def answer(text):
    state, *failed = text.split() or [None]
    return state and Ci(CiState(state), failed)


@pytest.mark.parametrize(
    ("head", "base", "just_pushed", "expected"),
    [
        ("", "", True, "absent"),
        ("", "a=passed", True, "pending"),
        ("", "a=passed", False, "absent"),
        ("a=passed", "a=failed", True, "passed"),
        ("a=passed b=pending", "", False, "pending"),
        ("a=failed b=pending", "a=pending", False, "failed a"),
        ("a=failed b=failed", "a=failed b=passed", False, "failed b"),
        ("a=failed b=passed", "a=failed", False, "red_on_base a"),
        ("a=failed b=pending", "a=failed", False, "pending"),
    ],
)
def test_the_state_follows_from_the_checks(head, base, just_pushed, expected):
    assert ci.judge(checks(head), checks(base), just_pushed=just_pushed).ci == answer(expected)


@pytest.mark.parametrize(
    ("known", "found", "kept", "waits_anew"),
    [
        ("", "unreadable", "unreadable", True),
        ("pending", "pending", "pending", False),
        ("pending", "unreadable", "unreadable", False),
        ("unreadable", "pending", "pending", False),
        ("failed a", "unreadable", "failed a", False),
        ("passed", "unreadable", "passed", False),
        ("failed a", "pending", "pending", True),
        ("failed a", "passed", "passed", False),
        # A failure that awaits its repair.
        ("pending", "pending a", "pending a", True),
        ("pending a", "unreadable", "failed a", False),
        ("failed a", "pending a", "failed a", False),
    ],
)
def test_an_outage_loses_no_answer_and_only_a_rerun_restarts_the_wait(
    known, found, kept, waits_anew
):
    assert ci.to_keep(answer(known), answer(found)) == answer(kept)
    assert ci.waits_anew(answer(known), answer(kept)) == waits_anew


def test_a_check_that_was_red_on_the_commit_under_it_is_not_its_own():
    known = {"head": "ci=failed own=failed", "lower": "ci=failed", "trunk": "ci=passed"}

    def listed(ref, number=None):
        if ref not in known:
            raise Refused("It is gone.", 404)
        return checks(known[ref])

    forge = SimpleNamespace(checks=listed)
    row = SimpleNamespace(destination="trunk", base="deleted", stands_on={"1": "lower"})
    row.number, row.pushed_sha, row.since_push = 1, "head", timedelta(0)
    assert ci.read(forge, row).ci == answer("failed own")
    del known["head"]
    assert ci.read(forge, row).ci == answer("unreadable")
