import html
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from foreman.forges.escape import inert, inert_commit

# What the code hosts act on. GitLab deletes carriage returns before it looks.
QUICK_ACTION = re.compile(r"^\s*/\w", re.MULTILINE)
MENTION = re.compile(r"@[\w-]")
CLOSING = re.compile(
    r"\b(clos(e[sd]?|ing)|fix(e[sd]|ing)?|resolv(e[sd]?|ing)|implement(s|ed|ing)?):?\s+"
    r"(issues? +)?([\w/]*[#!]\d|https?://|[A-Z]+-\d)",
    re.IGNORECASE,
)


def acts(text):
    seen = html.unescape(text).replace("\r", "")
    return any(pattern.search(seen) for pattern in (QUICK_ACTION, MENTION, CLOSING))


@pytest.mark.parametrize(
    "text",
    [
        "/merge",
        "Done.\n/approve",
        "Done.\r\n\r/Ready",
        "Done.\n  /close",
        "cc @alice and @acme/everyone",
        "&#64;alice &commat;bob",
        "Fixes #12",
        "CLOSES: acme/shop#12",
        "resolved issue #3",
        "Implements https://git.example.com/acme/shop/-/issues/12",
        "closes GH-12",
        "fixes\n#12",
    ],
)
def test_text_that_a_code_host_would_act_on_is_only_shown(text):
    assert acts(text)
    assert not acts(inert(text))
    assert inert(text).replace("\u200b", "") == text.replace("\r", "")


def test_text_cannot_hide_what_follows_it_or_fetch_an_image():
    made = inert("<!-- foreman:gates --> <details> ![x](https://example.com/x.png)")
    assert not re.search(r"<[!a-z]|!\[", made)


def test_ordinary_prose_is_left_alone():
    prose = "Fixes the lexer in src/lex.py, so that a < b & c holds.\n\n- closes the file"
    assert inert(prose) == prose


def test_a_commit_message_closes_nothing_and_stays_readable_by_tools():
    assert not acts(inert_commit("Fixes #12, closes acme/shop#3 and resolves ENG-4\n\ncc @alice"))
    plain = "fix: utf-8 names (#12)\n\nCo-Authored-By: A Bot <1+a[bot]@example.com>\n"
    assert inert_commit(plain) == plain


PIECES = ["/", "merge", "@", "a", "#", "1", "fixes", " ", "\n", "\r", "\u200b", "\x1b[0m", "&#35;"]


@settings(deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_no_arrangement_of_triggers_survives(text):
    assert not acts(inert(text))
    assert inert(inert(text)) == inert(text)
