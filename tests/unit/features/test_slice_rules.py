"""The rules of a slice plan, and the paths that a slice owns."""

import pytest
from pydantic import ValidationError

from foreman.features import paths, slice_rules
from foreman.features.answers import Brief, PlannedSlice, Review
from tests.support.features.cast import planned


def faults(*slices, criteria=("AC1",)):
    return " ".join(slice_rules.faults([PlannedSlice(**it) for it in slices], criteria))


def test_waves_follow_the_longest_chain_and_may_share_paths_between_them():
    chain = [planned("a"), planned("b", "a", paths=["src"]), planned("c", "a", "b")]
    assert faults(*chain) == ""
    assert slice_rules.waves([PlannedSlice(**it) for it in chain]) == {"a": 1, "b": 2, "c": 3}


@pytest.mark.parametrize(
    ("slices", "said"),
    [
        ([], "No slice answers for AC1"),
        ([planned("a", acceptance=["AC1", "AC9"])], '"AC9", which is not one of AC1'),
        ([planned("a"), planned("b", paths=["src/*/x"])], '"src/a/**" overlaps "src/*/x"'),
        ([planned("a"), planned("b", "a"), planned("c", "b"), planned("d", "c")], "4 waves deep"),
        ([planned("a", "b"), planned("b", "a")], "depend on each other"),
        ([planned("a", "a")], "depend on each other"),
        ([planned("a", "z")], '"z", which is not a slice'),
        ([planned("a"), planned("a")], "Two slices have the id"),
        ([planned("../a")], "needs an id"),
        ([planned("security-reviewer")], "that the Foreman uses"),
        ([planned("a", test_plan=[])], "nothing in test_plan"),
        ([planned("a", paths=["../x"])], "not a path inside"),
        ([planned(it, paths=["x"] * 50) for it in "abcde"], "more than 200 paths"),
        ([planned("a", paths=["/etc"])], "not a path inside"),
    ],
)
def test_a_plan_that_breaks_a_rule_is_told_which(slices, said):
    assert said in faults(*slices)


@pytest.mark.parametrize(
    ("one", "other", "overlap"),
    [
        ("src/api", "./src/api/users.py", True),
        ("**/*.md", "docs/**", True),
        ("src/a*.py", "src/*b.py", True),
        ("src/api/", "src/apis/**", False),
        ("src/*.py", "src/*.ts", False),
        ("src/*.py", "src/web/**", False),
        ("app/[id]/**", "app/i/**", False),
    ],
)
def test_patterns_overlap_if_any_file_could_match_both(one, other, overlap):
    assert paths.overlap(one, other) is paths.overlap(other, one) is overlap


def test_a_file_strays_unless_a_pattern_owns_it():
    owned = ["src/api/a/b.py", "app/[id]/page.tsx", "test_a.py", "x/y/README.md", "README.md"]
    others = ["src/api2/a.py", "src", "app/i/page.tsx", "deep/test_a.py", "**"]
    patterns = ["src/api", "app/[id]/*", "test_*.py", "**/README.md"]
    assert paths.strays(owned + others, patterns) == others


def test_an_answer_cannot_hide_a_command_or_contradict_itself():
    for command in ("make test\nrm -rf x", "make\x1b[2K test", " "):
        with pytest.raises(ValidationError):
            Brief(brief="So.", test_command=command)
    with pytest.raises(ValidationError, match="cannot come with a blocking finding"):
        Review(verdict="APPROVE", summary="Fine.", required_fixes=["It is broken."])
