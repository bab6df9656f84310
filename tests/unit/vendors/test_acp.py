import json

import pytest

from foreman.model.fleet.account import Account, SourceKind
from foreman.vendors.acp.failures import failure_of
from foreman.vendors.acp.turn import AcpTurn, agent_of
from foreman.vendors.protocol import TurnRequest


@pytest.mark.parametrize(
    ("code", "said", "kind"),
    [
        (-32003, "No.", "rate_limited"),
        (-32004, "No.", "vendor_unavailable"),
        (402, "No.", "unfunded"),
        (429, "Your prepayment credits are depleted.", "unfunded"),
        (400, "You have reached your specified API usage limits.", "rate_limited"),
        (400, "This organization has been disabled.", "unfunded"),
        (400, json.dumps({"message": "API key not valid."}), "credential_failed"),
        (-32603, "Internal error: API Error: 401 {}", "credential_failed"),
        (-32603, "You've hit your usage limit.", "rate_limited"),
        (-32603, "unexpected status 503", "vendor_unavailable"),
        (-32603, "connect ECONNREFUSED 127.0.0.1:1", "vendor_unavailable"),
        (-32603, "line 429 has 500 columns", "vendor_error"),
        ([429], "No.", "vendor_error"),
    ],
)
def test_an_error_is_typed_by_its_code_or_else_by_its_words(code, said, kind):
    assert failure_of(code, said).kind == kind


@pytest.mark.parametrize(
    ("agent", "source", "env", "variable", "is_relayed"),
    [
        ("copilot", "KEY", {}, "COPILOT_GITHUB_TOKEN", False),
        ("copilot", "KEY", {"COPILOT_PROVIDER_BASE_URL": "x"}, "COPILOT_PROVIDER_API_KEY", True),
        ("copilot", "COPILOT_PROVIDER_API_KEY", {}, "COPILOT_PROVIDER_API_KEY", False),
        ("gemini", "KEY", {}, "GEMINI_API_KEY", True),
        ("gemini", "KEY", {"GOOGLE_GENAI_USE_VERTEXAI": "true"}, "GOOGLE_API_KEY", False),
        ("other", "KEY", {}, "KEY", False),
    ],
)
def test_a_key_is_given_where_its_agent_looks(agent, source, env, variable, is_relayed):
    it = agent_of(Account("a", "acp", SourceKind.KEY_ENV, source, env=env, command=agent))
    assert (it.key_variable, bool(it.server)) == (variable, is_relayed)


@pytest.mark.parametrize(
    ("events", "is_suspect"),
    [
        ([], True),
        ([{"type": "error", "stage": "start", "message": "Method not found"}], True),
        ([{"type": "error", "stage": "model", "message": "No such model"}], True),
        ([{"type": "session", "id": "s"}], False),
    ],
)
def test_an_agent_that_opens_no_session_counts_against_its_account(tmp_path, events, is_suspect):
    account = Account("a", "acp", SourceKind.COMMAND, "other --wrong")
    turn = AcpTurn(TurnRequest("Hello", tmp_path, account, {}), tmp_path)
    for event in events:
        turn.read(json.dumps(event))
    assert turn.conclude(2, "unknown option").may_be_the_accounts == is_suspect
