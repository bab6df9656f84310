from dataclasses import replace
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

from foreman.errors import BadInput
from foreman.model.fleet.account import (
    Account,
    AccountStatus,
    Offer,
    SourceKind,
    check_account,
    judge_account,
    pause_end,
)
from foreman.model.scheduling.budget import Measure
from foreman.model.scheduling.pins import route_of, why_stuck
from foreman.model.secrets.environment import secret_values, untrusted_environment
from foreman.model.turn import Limits
from foreman.worker.accounts import offers_of
from tests.support.tools import write_program

NOW = datetime(2027, 1, 1, tzinfo=UTC)
WORK = Account("work", "claude", SourceKind.KEY_ENV, "WORK_KEY", id=1)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"name": "a b"}, "cannot name an Account"),
        ({"vendor": "claud"}, 'Did you mean "claude"'),
        ({"vendor": "command"}, "takes --command"),
        ({"cap": 0}, "from 1 to 32"),
        ({"cap": 33}, "from 1 to 32"),
        ({"model": "--dangerously"}, "not a model name"),
        ({"source": "sk-ant-pasted"}, "not the key in it"),
        ({"env": {"ANTHROPIC_API_KEY": "sk-ant-pasted"}}, "looks like a secret"),
        ({"limits": Limits(stall_timeout_ms=9_999)}, "from 10s"),
    ],
)
def test_a_bad_account_is_refused_without_echoing_a_key(change, expected):
    with pytest.raises(BadInput, match=expected) as caught:
        check_account(replace(WORK, **change))
    assert "pasted" not in str(caught.value)


OTHER = replace(WORK, vendor="acp", command="vibe-acp")
LOGIN = {"source_kind": SourceKind.CONFIG_DIR, "source": "/home/me/.vibe"}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"command": None}, "needs its agent's command"),
        ({"command": " "}, "is empty"),
        ({"command": "gemini '"}, "cannot be split"),
        ({"command": "./agent"}, "let a repository choose"),
        ({"command": "/opt/bin/gemini"}, "only with --acp"),
        ({"command": "copilot --acp --model=x"}, "give it with --model"),
        ({"command": "copilot --acp", "reports": ("cost",)}, "What copilot reports is known"),
        ({"pass_as": "sk-pasted"}, "name of an environment variable"),
        ({"login_file": "auth.json"}, "goes with --config-dir"),
        (LOGIN | {"pass_as": "VIBE_HOME"}, "and --login-file"),
        (LOGIN | {"pass_as": "VIBE_HOME", "login_file": "../.ssh/id"}, "within the config"),
        (LOGIN | {"command": "gemini --acp", "login_file": "a"}, "Give only --config-dir"),
        ({"vendor": "claude"}, "takes --config-dir or --key-env"),
        ({"vendor": "claude", "command": None, "pass_as": "A"}, "for the acp vendor"),
    ],
)
def test_a_bad_acp_account_is_refused(change, expected):
    with pytest.raises(BadInput, match=expected) as caught:
        check_account(replace(OTHER, **change))
    assert "pasted" not in str(caught.value)


@pytest.mark.parametrize(
    ("change", "seen"),
    [
        ({"command": "copilot --acp"}, {"tokens"}),
        ({"command": "npx -y @google/gemini-cli@0.61.0 --acp"}, {"tokens"}),
        ({"command": "gemini --acp", "unreported": ("tokens",)}, set()),
        ({"command": "opencode acp --model gemini"}, set()),
        ({"reports": ("cost", "tokens"), "unreported": ("tokens",)}, {"cost"}),
    ],
)
def test_an_acp_account_serves_only_the_budgets_that_can_see_it(change, seen):
    check_account(account := replace(OTHER, **change))
    assert {measure for measure in Measure if not account.blind_to(measure)} == seen


@pytest.mark.parametrize(
    ("reset_in", "from_prose", "expected"),
    [
        (None, False, timedelta(hours=1)),
        (timedelta(days=3), False, timedelta(days=3)),
        (timedelta(days=400), False, timedelta(days=8)),
        (timedelta(days=3), True, timedelta(days=1)),
        (timedelta(hours=-1), True, timedelta(minutes=1)),
    ],
)
def test_how_long_a_pause_lasts(reset_in, from_prose, expected):
    assert pause_end(NOW, reset_in and NOW + reset_in, from_prose=from_prose) == NOW + expected


def test_an_account_is_quarantined_only_when_no_host_is_left():
    good, dead = Offer(uuid4(), "a", True), Offer(uuid4(), "b", True, quarantine="401")
    assert judge_account("work", None, None, [good, dead]) == ("active", None)
    state, reason = judge_account("work", None, NOW, [replace(good, live=False), dead])
    assert state == "quarantined"
    assert "account resume work" in reason


@pytest.mark.parametrize(
    ("labels", "route"),
    [
        (["bug", "foreman-notes", "foreman:defect"], ""),
        (["foreman:vendor:Codex"], "vendor:codex"),
        (["foreman-vendor:codex", "foreman :vendor: codex"], "vendor:codex"),
        (["foreman:account: Spare-2"], "account:spare-2"),
        (["foreman:vendor:codex", "foreman:account:x"], "account:x,vendor:codex"),
    ],
)
def test_pins_are_read_as_people_type_them(labels, route):
    assert route_of(labels) == route


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["foreman:vendor:claud"], "is not a pin"),
        (["foreman:codex"], "is not a pin"),
        (["foreman:account:a", "foreman:account:work"], "disagree"),
        (["foreman:account:wrok"], 'the fleet has "work" (claude)'),
        (["foreman:account:work", "foreman:vendor:codex"], "no Account matches"),
    ],
)
def test_a_pin_that_cannot_be_met_is_never_ignored(labels, expected):
    assert expected in why_stuck(route_of(labels), None, [AccountStatus(WORK)])


def test_a_host_offers_what_is_listed_and_resolves_but_one_login_only_once(tmp_path):
    write_program(tmp_path / "claude", "")
    names = ("work", "twin", "unset", "moved", "unlisted")
    accounts = [replace(WORK, name=n, source=n.upper(), id=i) for i, n in enumerate(names)]
    environ = {"PATH": str(tmp_path), "WORK": "one", "TWIN": "one", "LOCAL": "two", "UNLISTED": "3"}
    listed = {"work": None, "twin": None, "unset": None, "moved": "LOCAL"}
    found = offers_of(accounts, listed, environ)
    assert (found[0], found[3], 4 in found) == (None, None, False)
    assert 'same login as Account "work"' in found[1]
    assert "UNSET is not set" in found[2]
    assert "claude was not found" in offers_of(accounts, listed, environ | {"PATH": "/nowhere"})[0]


def test_no_pattern_passes_on_a_secret_of_the_fleets():
    secret = ("OPSEE_DATABASE_URL", "GH_TOKEN", "GITLAB_TOKEN", "ANTHROPIC_API_KEY", "WORK_KEY")
    pointers = ("OPSEE_HOME", "CODEX_HOME", "GIT_DIR", "GIT_CONFIG_VALUE_0")
    environ = {name: f"value-of-{name}" for name in (*secret, *pointers, "PATH", "NODE_ENV")}
    assert set(untrusted_environment(environ, {"WORK_KEY"}, ["*"])) == {"PATH", "NODE_ENV"}
    assert set(secret_values(environ, {"WORK_KEY"})) == {environ[name] for name in secret}
