"""A budget is a limit, from the submit to the agent's process."""

import threading

import pytest

from foreman.fleet import allowances
from foreman.queue.record import turns
from tests.support.fleet import DO_THE_WORK, plan
from tests.support.waiting import until

SPEND = """echo '{"cost_usd": 1, "input_tokens": 60, "output_tokens": 40}' > $FOREMAN_USAGE"""
# Its first turn never ends, and its second finishes what that one left.
TWO_TURNS = f"""
if test -e half; then {DO_THE_WORK}; {SPEND}; exit; fi
echo begun > half; {SPEND}; exec sleep 600
"""


def test_a_command_is_told_how_to_serve_under_a_budget_and_held_to_its_word(live, origin):
    live.agent(DO_THE_WORK, "--cap=1")
    submit = "foreman submit - --budget 5 --repo", origin.url
    refusal = live.opsee(*submit, stdin=plan("a"), expect=2).stderr
    assert '{"cost_usd": N} to the file $FOREMAN_USAGE' in refusal
    assert "opsee foreman account set agent --reports cost" in refusal
    assert "takes cost" in live.opsee("foreman account set agent --reports usd", expect=2).stderr
    live.opsee("foreman account set agent --reports cost")
    initiative, tasks = live.work_through(origin, plan("a", "b"), "--budget=5", expect=1)
    assert [task["state"] for task in tasks.values()] == ["in_review", "todo"]
    assert "its last turn reported no cost" in live.opsee("foreman why", tasks["b"]["id"]).stdout
    assert "its last turn reported no cost" in str(live.opsee("foreman status"))
    live.opsee("foreman account resume agent")
    live.wait(initiative)


@pytest.mark.parametrize(
    ("flag", "less", "more"), [("--budget", 1, 3), ("--budget-tokens", 9, 300)]
)
def test_a_turn_is_stopped_at_the_budget_and_goes_on_when_it_is_raised(
    live, origin, flag, less, more
):
    live.agent(TWO_TURNS, "--reports=cost,tokens")
    initiative, tasks = live.work_through(origin, plan("a"), flag, less, expect=1)
    assert "spent, of a budget of" in tasks["a"]["reason"]
    assert live.query("SELECT FROM checkpoints")
    live.opsee("foreman submit", initiative, flag, more)
    live.wait(initiative)
    assert origin.show("ops-1", "half").strip() == "begun"
    assert live.query("SELECT retries_spent FROM tasks") == [(0,)]
    assert live.json("foreman cost")["totals"]["cost_usd"] == 2


def test_turns_at_once_are_stopped_by_what_they_spend_together(live, origin, monkeypatch):
    both, spenders = threading.Barrier(2, timeout=60), set()
    count, left_for = turns.count, allowances.left_for

    def count_in_step(connection, claim, turn_id, *spend):
        count(connection, claim, turn_id, *spend)
        spenders.add(turn_id)
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        both.wait()

    def look_in_step(connection, run_id, account, turn_id):
        """So that each writes, and then each looks, before either can go on."""
        left = left_for(connection, run_id, account, turn_id)
        if turn_id in spenders:
            both.wait()
            monkeypatch.setattr(turns, "count", count)
            spenders.discard(turn_id)
        return left

    monkeypatch.setattr(turns, "count", count_in_step)
    monkeypatch.setattr(allowances, "left_for", look_in_step)
    live.agent(TWO_TURNS, "--reports=cost", "--daily-cost=2")
    live.submit(origin, plan("a", "b"))
    stopped = "SELECT FROM turns WHERE outcome = 'over_budget'"
    until(lambda: live.query(stopped), "a turn to be stopped")
    assert "at its daily ceiling of $2.00" in live.json("foreman account list")[0]["reason"]


@pytest.mark.parametrize("how", ["cancel", "host", "timeout"])
def test_a_turn_that_is_cut_short_is_counted(live, origin, how):
    live.agent(TWO_TURNS)
    live.submit(origin, plan("a"), *(["--turn-timeout=2s"] if how == "timeout" else []))
    until(lambda: live.query("SELECT FROM turns WHERE cost_usd = 1"), "its usage")
    if how == "cancel":
        live.opsee("foreman cancel 1")
    elif how == "host":
        live.stop_host("north")
    until(lambda: live.events(1, "spend"), "its end")
    assert live.events(1, "spend")[0]["total_tokens"] == 100
    assert live.json("foreman cost")["totals"]["cost_usd"] >= 1
