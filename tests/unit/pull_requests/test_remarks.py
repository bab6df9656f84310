"""Which remarks ask for something, and which repairs count."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from foreman.pull_requests.remarks import is_courtesy, is_question
from foreman.pull_requests.repair_causes import Cause
from foreman.pull_requests.repairs import FREE_REPLIES, RepairRow, counted


@pytest.mark.parametrize(
    "text",
    [
        "LGTM",
        "lgtm, thanks!\r\n",
        "Looks good to me. Thank you so much @bot 🎉",
        "👍🏽",
        "+1",
        ":shipit: :+1:",
        "**Nice work**\n\nsrc/a.py:12: great",
        "OK, that makes sense, thanks for the explanation",
    ],
)
def test_courtesy_asks_for_nothing(text):
    assert (is_courtesy(text), is_question(text)) == (True, False)


@pytest.mark.parametrize(
    "text",
    [
        "LGTM but rename x",
        "Thanks. Add a test.",
        "not good",
        "No thanks",
        "-1",
        "👎",
        "LGTM\n\na.py:3: typo",
        "请改名",
        "Could you rename it?",
        "Shouldn't this be private? Make it so.",
        "Why not use a set?",
        "Why a list? Use a set.",
        "ok " * 600 + "no",
    ],
)
def test_anything_else_is_a_request(text):
    assert (is_courtesy(text), is_question(text)) == (False, False)


@pytest.mark.parametrize(
    "text",
    [
        "Why is this a list?",
        "LGTM?",
        "Thanks! Can you explain the retry? Is it bounded?",
        "> I kept tabs.\r\n\r\nsrc/a.py:3: What does os.path do here?",
    ],
)
def test_a_question_asks_only_for_an_answer(text):
    assert (is_courtesy(text), is_question(text)) == (False, True)


def test_a_reply_in_words_is_not_counted_until_there_have_been_too_many():
    now = datetime.now(UTC)
    reply = RepairRow(0, Cause.REVIEW, "comment-1", "a", "", None, "a", None, now, now)
    repairs = [
        replace(reply, id=1, new_sha="b"),
        replace(reply, id=2, cause=Cause.CI),
        replace(reply, id=3, ended_at=None),
    ]
    question = replace(reply, id=4, cause=Cause.QUESTION, ended_at=None)
    assert counted([reply, *repairs, question]) == repairs
    replies = [replace(reply, id=number) for number in range(FREE_REPLIES + 1)]
    assert counted(replies) == replies[-1:]
