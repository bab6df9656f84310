"""What each real, pinned CLI lets the Foreman count, and stop."""

import json
from dataclasses import replace

import pytest

from foreman.model.turn import Usage, VendorSession
from tests.contract.vendors.test_turns import DONE, REPORT, only, with_a_model

STEP = {"shell": "true"}


def stop_at(tokens):
    return lambda turn: "no more" if (turn.usage.total_tokens or 0) >= tokens else None


def with_model(agent, model):
    return replace(agent.request.account, model=model)


@with_a_model
def test_a_turn_is_counted_as_it_streams_stopped_at_a_limit_and_resumed(agent):
    first = agent.turn(STEP, STEP, {"hang": True}, meter=stop_at(200))
    assert (first.failure.kind, first.failure.message) == ("over_budget", "no more")
    assert (first.usage.input_tokens, first.usage.output_tokens) == (200, 40)
    second = agent.turn(REPORT, resume=VendorSession(first.session_id, first.usage))
    assert (second.answer, second.usage.input_tokens) == (DONE, 100)
    if agent.vendor in ("claude", "opencode"):
        assert first.usage.cost_usd == pytest.approx(2 * second.usage.cost_usd)
    assert (first.cost_estimated, second.cost_estimated) == (agent.vendor == "claude", False)
    assert not [line for line in agent.lines if "stream_event" in line or "codex_otel" in line]


@only("claude", "codex")
def test_a_turn_that_reaches_the_limit_with_its_report_is_done(agent):
    assert agent.turn(REPORT, meter=stop_at(120)).answer == DONE


@only("codex")
def test_a_failed_turn_of_codex_is_counted_and_its_commands_get_no_log_setting(agent):
    result = agent.turn({"shell": "echo ${RUST_LOG-unset} > log"}, {"status": 400, "repeat": True})
    assert (result.failure.kind, result.usage.total_tokens) == ("vendor_error", 120)
    assert (agent.tree / "log").read_text() == "unset\n"


@only("claude")
def test_claude_stops_itself_at_a_cost(agent):
    result = agent.turn(STEP | {"repeat": True}, max_usd=0.001)
    assert (result.failure.kind, len(agent.model.requests)) == ("over_budget", 2)
    assert (result.usage.cost_usd > 0.001, result.cost_estimated) == (True, False)


@only("claude")
@pytest.mark.parametrize("model", ["sonnet", "haiku", "fable", "claude-sonnet-4-5", "unheard-of"])
def test_the_price_of_streamed_tokens_is_claudes_own_or_else_higher(agent, model):
    account = with_model(agent, model)
    real = agent.turn(REPORT, account=account).usage.cost_usd
    cut = agent.turn(STEP, {"hang": True}, account=account, meter=stop_at(130)).usage.cost_usd
    assert cut > real if model == "unheard-of" else cut == pytest.approx(real)


@only("opencode")
def test_opencode_is_known_not_to_report_the_cost_of_a_model_without_a_price(agent):
    config = json.dumps({"provider": {"anthropic": {"models": {"own": {}}}}})
    account = with_model(agent, "anthropic/own")
    account = replace(account, env={**account.env, "OPENCODE_CONFIG_CONTENT": config})
    blind = lambda turn: "unseen" if turn.unreported else None  # noqa: E731
    result = agent.turn(STEP, {"hang": True}, account=account, meter=blind)
    assert (result.failure.kind, result.unreported) == ("over_budget", {"cost"})


@only("command")
def test_a_command_reports_running_totals_that_nothing_takes_back(agent):
    said = json.dumps({"input_tokens": 7, "output_tokens": 3, "cost_usd": 0.5})
    agent.wrap(
        f"""echo '{said}' > $FOREMAN_USAGE; until test -e seen; do sleep 0.05; done
        echo '{{"cost_usd": -1, "input_tokens": "many", "output_tokens": 1}}' > $FOREMAN_USAGE"""
    )
    result = agent.turn(meter=lambda turn: turn.usage.cost_usd and (agent.tree / "seen").touch())
    assert (result.usage, result.unreported) == (Usage(7, 3, None, None, 10, 0.5), set())


@only("command")
@pytest.mark.parametrize("make", ["ln -s $PWD/outside", "mkfifo", "mkdir"])
def test_only_a_plain_file_of_a_commands_is_read(agent, make):
    (agent.tree / "outside").write_text(json.dumps(DONE | {"cost_usd": 1}))
    agent.wrap(f"{make} $FOREMAN_REPORT; {make} $FOREMAN_USAGE")
    result = agent.turn()
    assert (result.failure.kind, result.usage) == ("invalid_report", Usage())
    assert "must be a plain file" in result.failure.message
