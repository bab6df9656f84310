"""Each state of an Account, reached through the real, pinned vendor CLIs."""

import time
from contextlib import ExitStack
from datetime import datetime

import pytest

from tests.support.fleet import plan
from tests.support.servers.model_server import ModelServer
from tests.support.tools import link_vendor

both = pytest.mark.parametrize("vendor", ["claude", "codex"])
WORK = [
    {"shell": "echo 'HTTP 429: You have hit your usage limit' | tee -a work.txt"},
    {"report": {"outcome": "done", "summary": "Saw a 429 rate limit."}},
]
NO_MONEY = {
    "claude": (400, {"type": "invalid_request_error", "message": "Your credit balance is too low"}),
    "codex": (429, {"type": "insufficient_quota", "code": "insufficient_quota", "message": "No."}),
}


def unified(**said):
    return {f"anthropic-ratelimit-unified-{k.replace('_', '-')}": v for k, v in said.items()}


@pytest.fixture
def models(workshop, vendor):
    """The model behind each of two subscriptions."""
    link_vendor(workshop.scratch, vendor)
    keys = {name: f"sk-ant-oat-made-up-{name}" for name in ("WORK", "SPARE")}
    workshop.host(env=keys)
    with ExitStack() as servers:
        models = [servers.enter_context(ModelServer()) for _ in keys]
        for name, model in zip(keys, models, strict=True):
            env = [f"--env={key}={value}" for key, value in model.settings_for(vendor).items()]
            add = f"foreman account add --cap 1 --name {name.lower()} --key-env {name}"
            workshop.opsee(f"{add} --no-reviews --vendor", vendor, *env)
        yield models


def states(workshop):
    return [account["state"] for account in workshop.json("foreman account list")]


@both
def test_a_usage_limit_pauses_until_the_reset_and_the_task_fails_over(workshop, origin, models):
    reset = int(time.time()) // 60 * 60 + 7200
    limit = unified(status="rejected", reset=reset, representative_claim="five_hour")
    body = {"error": {"type": "usage_limit_reached", "resets_at": reset}}
    models[0].script.append({"status": 429, "headers": limit, "body": body, "repeat": True})
    models[1].script += WORK
    initiative, _ = workshop.work_through(origin, plan("a"), "--account=work")
    [event] = workshop.events(initiative, "account")
    assert abs(datetime.fromisoformat(event["until"]).timestamp() - reset) <= 60
    assert states(workshop) == ["paused", "active"], "a 429 in a tool's output paused nothing"
    assert workshop.query("SELECT retries_spent FROM tasks") == [(0,)]


@both
def test_an_unfunded_account_waits_for_a_person(workshop, origin, models, vendor):
    status, error = NO_MONEY[vendor]
    models[0].script.append({"status": status, "body": {"error": error}, "repeat": True})
    pinned = plan(("a", {"labels": "foreman:account:work"}))
    initiative, tasks = workshop.work_through(origin, pinned, expect=1)
    assert (states(workshop), tasks["a"]["state"]) == (["unfunded", "active"], "todo")
    models[0].script[:] = WORK
    workshop.opsee("foreman account resume work")
    workshop.wait(initiative)
    assert [e["state"] for e in workshop.events(initiative, "account")] == ["unfunded", "active"]
    assert not models[1].requests


@pytest.mark.parametrize("vendor", ["claude"])
def test_an_unknown_error_that_two_tasks_meet_blocks_neither(workshop, origin, models):
    workshop.opsee("foreman account set work --cap 2")
    workshop.opsee("foreman account set spare --overflow")
    models[0].script.append({"status": 400, "repeat": True})
    models[1].script += WORK * 2
    workshop.work_through(origin, plan("a", "b"))
    assert states(workshop) == ["quarantined", "active"]
    assert "scripted 400" in workshop.json("foreman account list")[0]["reason"]


@pytest.mark.parametrize("vendor", ["claude"])  # codex spends 7 s on each 401 of its own accord
def test_a_dead_credential_is_quarantined_at_the_second_refusal(workshop, origin, models):
    # Or a tick that still saw the first turn's Slot as held would pass the second to it.
    workshop.opsee("foreman account set spare --overflow")
    models[0].script.append({"status": 401, "repeat": True})
    models[1].script += WORK
    initiative, _ = workshop.work_through(origin, plan("a"), "--account=work")
    used = [event["account"] for event in workshop.events(initiative, "dispatch")]
    assert (used, states(workshop)) == (["work", "work", "spare"], ["quarantined", "active"])
    workshop.opsee("foreman account remove spare")
    later = workshop.opsee("foreman submit - --repo", origin.url, stdin=plan("b"))
    assert "opsee foreman account resume work" in later.stderr
    workshop.wait(initiative + 1, expect=1)
    assert workshop.events(initiative + 1, "dispatch") == []


@pytest.mark.parametrize("vendor", ["claude"])
def test_a_usage_notice_pauses_only_at_a_ceiling_and_a_budget_sees_the_cost(
    workshop, origin, models
):
    reset = int(time.time()) + 86_400
    notice = unified(status="allowed_warning", **{"7d_utilization": "0.85", "7d_reset": reset})
    models[0].script += [step | {"headers": notice} for step in WORK]
    pinned = plan(*((key, {"labels": "foreman:account:work"}) for key in "ab"))
    initiative, tasks = workshop.work_through(origin, pinned, "--budget=0.0001", expect=1)
    assert len(models[0].requests) == 1, "claude was told what it may spend"
    models[0].script[:] = [step | {"headers": notice} for step in WORK]
    workshop.opsee("foreman pause", initiative)
    workshop.opsee("foreman submit", initiative, "--budget=1")
    workshop.wait(initiative, expect=1)
    tasks = workshop.tasks(initiative)
    assert (tasks["a"]["attempts"], workshop.events(initiative, "dispatch")[1]["resumed"]) == (
        1,
        True,
    )
    assert [task["state"] for task in tasks.values()] == ["in_review", "todo"]
    assert workshop.events(initiative, "breaker")[0]["breaker"] == "budget"
    assert states(workshop) == ["active", "active"]
    work = workshop.json("foreman account set work --max-utilisation 80%")
    assert datetime.fromisoformat(work["paused_until"]).timestamp() == reset
    assert "85% of the seven_day window" in work["reason"]
