"""What a vendor's API or CLI refuses, and whose fault each pinned CLI makes that seem."""

import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from tests.contract.vendors.test_turns import DONE, REPORT

SPEND_LIMIT = (
    "You have reached your specified API usage limits. "
    "You will regain access on 2031-02-01 at 00:00 UTC."
)
NO_OAUTH = "OAuth authentication is currently not allowed for this organization."


def refused(agent, status, message, kind="invalid_request_error"):
    body = {"type": "error", "error": {"type": kind, "message": message}}
    return agent.turn({"status": status, "body": body, "repeat": True}).failure


@pytest.mark.parametrize("agent", ["claude", "opencode"], indirect=True)
def test_a_spend_limit_lasts_until_the_day_that_it_names(agent):
    failure = refused(agent, 400, SPEND_LIMIT)
    assert (failure.kind, failure.reset_at) == ("rate_limited", datetime(2031, 2, 1, tzinfo=UTC))


@pytest.mark.parametrize(
    ("agent", "status", "message", "kind"),
    [
        ("claude", 400, "This organization has been disabled.", "invalid_request_error"),
        ("claude", 403, NO_OAUTH, "permission_error"),
        ("claude", 402, "No.", "billing_error"),
        ("codex", 402, "No.", "billing_error"),
        ("codex", 429, "No.", "usage_not_included"),
    ],
    indirect=["agent"],
)
def test_an_account_that_cannot_pay_is_unfunded(agent, status, message, kind):
    assert refused(agent, status, message, kind).kind == "unfunded"


@pytest.mark.parametrize("agent", ["claude", "codex", "copilot", "gemini"], indirect=True)
def test_an_unknown_error_may_be_the_accounts_unless_the_task_could_have_caused_it(agent):
    assert refused(agent, 400, "Something new.").may_be_the_accounts
    too_long = refused(agent, 400, "Your input exceeds the context window of this model.")
    after_work = agent.turn({"shell": "true"}, {"status": 400, "repeat": True}).failure
    for failure in (too_long, after_work):
        assert (failure.kind, failure.may_be_the_accounts) == ("vendor_error", False)


@pytest.mark.parametrize("agent", ["claude"], indirect=True)
def test_unconfined_claude_keeps_its_own_guard_and_says_what_it_denied(agent):
    npmrc = agent.tree / ".npmrc"
    result = agent.turn({"write": str(npmrc), "content": "x"}, REPORT)
    assert (result.answer, result.denials) == (DONE, (("Write", str(npmrc)),))
    assert not npmrc.exists()


@pytest.mark.parametrize("agent", ["opencode"], indirect=True)
def test_opencode_says_what_its_operators_rules_denied(agent):
    rules = {"OPENCODE_CONFIG_CONTENT": json.dumps({"permission": {"bash": {"make *": "deny"}}})}
    account = replace(agent.request.account, env=agent.request.account.env | rules)
    result = agent.turn({"shell": f"make {agent.request.key}"}, REPORT, account=account)
    assert result.denials == (("bash", "make [redacted]"),)
