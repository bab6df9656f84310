import pytest

from foreman.git.errors import RemoteFailed
from foreman.model import ending as endings
from foreman.model.dispatch import GateResult, Step
from foreman.model.turn import Failure, FailureKind


def after(kind, spent=0, step=Step.IMPLEMENT, cap=2):
    failure = Failure(FailureKind(kind), "why")
    return endings.after_failed_turn(
        failure, step, retries_spent=spent, retry_cap=cap, backoff_seconds=30
    )


@pytest.mark.parametrize("kind", ["rate_limited", "credential_failed", "unfunded"])
def test_an_accounts_failure_costs_the_task_nothing(kind):
    ending = after(kind, spent=2)
    assert (ending.spends_retry, ending.successor.delay_seconds) == (False, 0)
    assert ending.task_state(attempt_open=True) == "todo"


@pytest.mark.parametrize("kind", ["stalled", "timed_out", "vendor_unavailable"])
def test_a_passing_failure_backs_off_until_the_retry_cap(kind):
    assert [after(kind, spent).successor.delay_seconds for spent in (0, 1)] == [30, 60]
    assert after(kind, spent=9, cap=10).successor.delay_seconds == 300
    assert after(kind, spent=2).task_state(attempt_open=True) == "blocked"
    assert "retry cap of 2" in after(kind, spent=2).reason


@pytest.mark.parametrize("kind", ["invalid_report", "max_turns", "vendor_error", "launch_failed"])
def test_a_failure_that_would_repeat_blocks_at_once(kind):
    assert after(kind).successor is None


def test_a_stalled_fix_stays_in_its_attempt():
    assert after("stalled", step=Step.GATE).task_state(attempt_open=True) == "running"


def test_a_failing_gate_gets_as_many_fix_turns_as_the_cap():
    result = GateResult("test", "make test", "/w", "abc", 2, 5, "", "")
    rounds = [endings.after_failed_gate(result, gate_round=n, gate_retries=3) for n in (1, 3, 4)]
    assert [ending.successor and ending.successor.step for ending in rounds] == [
        "gate",
        "gate",
        None,
    ]
    assert 'Gate "test" (`make test`) exited 2 after 3 fix turns' in rounds[-1].reason


def test_an_outage_is_waited_out_for_a_night_and_a_mistake_is_not():
    assert endings.remote_unreachable("x", outage=False, remote_failures=2).successor is None
    assert (
        endings.remote_unreachable("x", outage=True, remote_failures=1400).successor.delay_seconds
        == 30
    )
    assert endings.remote_unreachable("x", outage=True, remote_failures=1440).successor is None


@pytest.mark.parametrize(
    ("said", "denied"),
    [
        ("git@example.com: Permission denied (publickey).", True),
        ("fatal: repository 'https://example.com/a/' not found", True),
        ("The requested URL returned error: 503", False),
        ("ssh: connect to host example.com port 22: Connection refused", False),
    ],
)
def test_being_turned_away_is_not_an_outage(said, denied):
    assert RemoteFailed(said).denied == denied
