"""The vendors' readers, on recorded output."""

from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import pytest

from foreman.model.fleet.account import Account, SourceKind
from foreman.model.turn import Usage, VendorSession
from foreman.vendors.codex import reset_in
from foreman.vendors.protocol import TurnRequest
from foreman.vendors.runner import TURNS

STREAMS = Path(__file__).with_name("streams")


def replay(name, resume=None):
    vendor = name.split("/")[0]
    account = Account("a", vendor, SourceKind.KEY_ENV, "KEY")
    turn = TURNS[vendor](TurnRequest("", Path(), account, {}, resume=resume), Path())
    lines = (STREAMS / f"{name}.jsonl").read_text().splitlines()
    return turn, [line for line in lines if turn.read(line)]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("claude/http_429_usage_limit", "rate_limited"),
        ("claude/http_429_unified_api_key", "rate_limited"),
        ("claude/http_400_credit", "unfunded"),
        ("claude/http_401_subscription", "credential_failed"),
        ("claude/no_key", "credential_failed"),
        ("claude/http_529", "vendor_unavailable"),
        ("claude/refused_default", "vendor_unavailable"),
        ("claude/max_turns", "max_turns"),
        ("claude/sigterm", "vendor_error"),
        ("codex/http_429_usage_limit", "rate_limited"),
        ("codex/http_429_usage_limit_dated", "rate_limited"),
        ("codex/http_429_quota", "unfunded"),
        ("codex/no_key", "credential_failed"),
        ("codex/http_500", "vendor_unavailable"),
        ("codex/http_529", "vendor_unavailable"),
        ("codex/refused", "vendor_unavailable"),
        ("codex/hang_stream", "vendor_unavailable"),
        ("codex/sigterm", "vendor_error"),
        ("opencode/hang_stream", "vendor_unavailable"),
        ("opencode/sigterm", "vendor_error"),
    ],
)
def test_each_failure_has_its_kind(name, kind):
    assert replay(name)[0].conclude(1, "").kind == kind


@pytest.mark.parametrize("name", ["claude/happy", "claude/rate_limit_warning", "codex/happy"])
def test_a_healthy_turn_gives_its_answer(name):
    assert '"outcome": "done"' in replay(name)[0].conclude(0, "")


@pytest.mark.parametrize(("vendor", "notice"), [("claude", "api_retry"), ("codex", "Reconnecting")])
def test_retrying_is_not_progress(vendor, notice):
    assert notice in (STREAMS / vendor / "refused_default.jsonl").read_text()
    assert not [line for line in replay(f"{vendor}/refused_default")[1] if notice in line]


def test_running_totals_become_the_turns_own_share():
    assert replay("claude/resume")[0].usage == Usage(100, 20, 10, 0, 130, pytest.approx(0.000401))
    earlier = VendorSession("s", replay("codex/happy")[0].usage)
    assert replay("codex/resume", earlier)[0].usage == Usage(100, 20, 10, 0, 120, None)
    assert replay("codex/http_500", earlier)[0].usage == Usage()


def test_the_reset_is_the_one_that_the_vendor_named():
    failure = replay("claude/http_429_usage_limit")[0].conclude(1, "")
    assert failure.reset_at == datetime.fromtimestamp(1798222217, UTC)
    now = datetime(2026, 12, 25, 16, tzinfo=timezone(timedelta(hours=-5)))
    assert reset_in("or try again at 6:11 PM.", now) == now.replace(hour=18, minute=12)
    dated = reset_in("try again at Dec 27th, 2026 11:44 PM.", now)
    assert dated == now.replace(day=27, hour=23, minute=45)
    assert reset_in("try again later", now) is None
