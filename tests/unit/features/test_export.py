"""A feature run's cost report, debug snapshot and trace flags."""

import json

import pytest

from foreman.errors import BadInput
from foreman.features import traces
from foreman.features.export import costs, debug_snapshot
from foreman.model.fleet.account import Account, SourceKind

TRACE, SPAN = "0af7" * 8, "b7ad" * 4


def test_what_a_vendor_did_not_report_is_missing_and_never_zero():
    turns = [
        {"agent": "a", "step": "s", "model": "m", "total_tokens": 5, "cost_total": 0.0},
        {"agent": "b", "slice_id": "x", "model": "m", "total_tokens": 7, "cost_total": None},
        {"agent": "c", "step": "s", "model": None},
    ]
    report = costs.report("run", [costs.entry(turn | {"provider": "p"}) for turn in turns])
    statuses = [it["status"] for it in report["by_agent"].values()]
    assert (report["status"], statuses) == ("partial", ["available", "partial", "unavailable"])
    assert (report["totals"]["total_tokens"], report["totals"]["cost_total"]) == (12, 0)
    assert "cost_total" not in report["by_slice"]["x"]
    assert report["by_slice"]["x"]["missing"] == ["cost_total", "cost_currency"]
    assert (report["step_count"], report["unattributed_step_entry_count"]) == (1, 1)
    empty = costs.report("run", [])
    assert (empty["status"], empty["totals"]["missing"]) == ("unavailable", ["entries"])


def test_a_snapshot_has_no_credential_even_one_pasted_as_a_model():
    models = {"a": "sk-proj_abc", "b": "x9" * 20, "api-key": "m", "d": "claude-sonnet-4-5"}
    accounts = [Account(k, "claude", SourceKind.KEY_ENV, "VAR", model=v) for k, v in models.items()]
    snapshot = debug_snapshot.collect("created", accounts, [])
    assert snapshot["env"]["resolved_models"] == {
        "a": "[redacted]",
        "b": "[redacted]",
        "d": "claude-sonnet-4-5",
    }
    assert "VAR" not in json.dumps(snapshot)


def test_trace_flags_become_variables():
    found = traces.variables(f"00-{TRACE}-{SPAN}-01", "a=b,c@d=e", "")
    assert found["FEATURE_FACTORY_PARENT_SPAN_ID"] == SPAN
    assert found["TRACESTATE"] == found["FEATURE_FACTORY_TRACESTATE"] == "a=b,c@d=e"
    assert traces.variables("", "", "") == {}


@pytest.mark.parametrize(
    "flags",
    [
        (f"00-{'0' * 32}-{SPAN}-01", "", ""),
        (f"00-{TRACE}-{SPAN}-01", "", "1" * 16),
        ("", "a=b\nX=y", ""),
        ("", "", "xyz"),
    ],
)
def test_a_malformed_trace_is_refused(flags):
    with pytest.raises(BadInput):
        traces.variables(*flags)
