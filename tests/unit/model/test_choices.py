"""Which Account and model take a role's turn, and who takes an escalation."""

from dataclasses import replace

import pytest

from foreman.errors import BadInput
from foreman.model.dispatch import Step
from foreman.model.ending import Ending, Successor
from foreman.model.fleet.account import Account, AccountState, AccountStatus, SourceKind
from foreman.model.outcome import Outcome
from foreman.model.recipe.recipe import read_recipe
from foreman.model.scheduling.budget import Measure
from foreman.model.scheduling.choice import read_models
from foreman.model.scheduling.choices import Choices
from foreman.model.scheduling.escalation import candidates, is_out_of_fixes
from foreman.model.scheduling.pins import Preference, eligible, why_stuck

WORK = Account("Work", "claude", SourceKind.KEY_ENV, "A", model="sonnet", id=1)
SPARE = Account("spare", "claude", SourceKind.KEY_ENV, "B", id=2)
CODEX = Account("gpt", "codex", SourceKind.KEY_ENV, "C", model="mini", id=3)
ROUTER = Account("router", "opencode", SourceKind.KEY_ENV, "D", model="openrouter/small", id=4)
FLEET = [AccountStatus(it) for it in (WORK, SPARE, CODEX, ROUTER)]
AS_THEY_ARE = {"Work": "sonnet", "spare": None, "gpt": "mini", "router": "openrouter/small"}


def chosen(role, labels=(), run=None, recipe=None, account=None):
    """With the Run's --account, for `eligible`."""
    tables = (read_models([f"{role}={it}"] if it else []) for it in (run, recipe))
    preference = account and Preference(account.name, account.vendor)
    return Choices(labels, *tables, has_account=bool(account)), preference


OPUS, BIG = "foreman:model:worker=claude/opus", "codex/big"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, AS_THEY_ARE),
        ({"recipe": BIG}, {"gpt": "big"}),
        ({"recipe": BIG, "run": "account:WORK"}, {"Work": "sonnet"}),
        ({"recipe": BIG, "run": "any"}, AS_THEY_ARE),
        ({"run": BIG, "labels": [OPUS]}, {"Work": "opus", "spare": "opus"}),
        ({"run": BIG, "labels": ["foreman:model:triage=claude"]}, {"gpt": "big"}),
        ({"labels": [OPUS, "foreman:vendor:codex"]}, {"Work": "opus", "spare": "opus"}),
        # Failover keeps to the vendors that were named, and each gets only its own model.
        ({"run": f"claude/opus, {BIG}"}, {"Work": "opus", "spare": "opus", "gpt": "big"}),
        ({"run": f"{BIG},any"}, AS_THEY_ARE | {"gpt": "big"}),
        ({"run": "claude/opus,account:spare/haiku"}, {"Work": "opus", "spare": "haiku"}),
        # A pin or --account that comes first keeps its Accounts, and takes a model that suits.
        ({"run": BIG, "labels": ["foreman:account:work"]}, {"Work": "sonnet"}),
        ({"run": BIG, "labels": ["foreman:account:gpt"]}, {"gpt": "big"}),
        ({"recipe": BIG, "account": WORK}, {"Work": "sonnet", "spare": None}),
        ({"recipe": BIG, "account": CODEX}, {"gpt": "big"}),
        ({"run": BIG, "account": WORK}, {"gpt": "big"}),
        # The key of one provider never goes to another.
        ({"run": "opencode/openrouter/qwen/big"}, {"router": "openrouter/qwen/big"}),
        ({"run": "account:router/anthropic/opus"}, {}),
        ({"run": "opencode/opus"}, {}),
        ({"run": BIG, "labels": ["foreman:model:worker=opus"]}, {}),
    ],
)
def test_a_task_comes_before_its_run_and_the_run_before_the_recipe(given, expected):
    choices, preference = chosen("worker", **given)
    serving = (it.account for it in eligible(choices.route("worker"), preference, FLEET))
    assert {it.name: choices.model("worker", it) for it in serving} == expected


def test_choices_are_read_as_people_type_them():
    clean = {"work-reviewer": ["claude/Opus[1m]", "account:spare"], "triage": ["codex"]}
    typed = [" Review = Claude / Opus[1m], Account: Spare", "TRIAGE=vendor:codex"]
    assert read_models(typed) == clean
    text = "\ufeffforeman:\r\n  Models:\r\n    Work_Reviewer: [claude/Opus, account:spare]\r\n"
    text += "    triage: Codex\r\n    worker:\r\n"
    read = read_recipe({".opsee/config.yaml": text.encode()}, [])
    assert read.models == clean | {"work-reviewer": ["claude/Opus", "account:spare"]}
    assert read.digest() == replace(read, models={}).digest()
    assert Choices(["Foreman: Model: Triage = Codex/big"]).model("triage", CODEX) == "big"


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("claude/opus", "names no role"),
        ("triag=claude", 'Did you mean "triage"'),
        ("repair=claude", 'choose its model as "worker"'),
        ("triage=haiku", "names no vendor"),
        ("triage=", "names no vendor"),
        ("triage=any/opus", "names no vendor"),
        ("triage=command/big", "Write account:NAME/MODEL"),
        ("triage=claude/--help", "does not end in a model name"),
        ("triage=claude/a|codex", "does not end in a model name"),
        ("triage=account:a|codex", "cannot name an Account"),
    ],
)
def test_a_choice_that_cannot_be_read_says_why(entry, said):
    with pytest.raises(BadInput, match=said):
        read_models([entry])
    assert said in why_stuck(Choices([f"foreman:model:{entry}"]).route("worker"), None, FLEET)


def test_a_recipe_names_the_line_of_a_bad_choice():
    with pytest.raises(BadInput, match=r"line 4: .*given twice"):
        read_recipe(
            {".opsee/config.yaml": b"foreman:\n models:\n  review: any\n  reviewer: any"}, []
        )


def test_a_feature_runs_task_has_a_role_of_its_own_and_a_stacks_builder_is_a_builder():
    choices = Choices(run={"builder": [BIG], "worker": ["claude"]}, own_role="web-builder")
    roles = [choices.role(it) for it in (Step.IMPLEMENT, Step.FACTORY, Step.VERIFY)]
    assert roles == ["web-builder", "web-builder", "verifier"]
    assert choices.model("web-builder", CODEX) == "big"
    closer = replace(choices, run={"builder": [BIG], "web-builder": ["codex/web"]})
    assert closer.model("web-builder", CODEX) == "web"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, ["account:gpt", "account:router"]),
        ({"recipe": "claude/opus"}, ["account:work/opus", "account:spare/opus"]),
        ({"run": "claude/sonnet"}, []),
        ({"run": "account:spare"}, ["account:spare"]),
        ({"account": WORK}, []),
        ({"account": WORK, "run": BIG}, ["account:gpt/big"]),
        ({"labels": ["foreman:vendor:claude"], "run": BIG}, []),
        ({"labels": ["foreman:account:work"], "run": "claude/opus"}, ["account:work/opus"]),
    ],
)
def test_an_escalation_goes_to_another_model_or_vendor_that_may_serve(given, expected):
    choices, preference = chosen("escalation", **given)
    assert list(map(str, candidates(choices, WORK, preference, FLEET, set()))) == expected


def test_an_acp_agent_is_known_by_its_program_and_not_by_its_key():
    agents = [("A", "gemini --acp"), ("B", "npx @google/gemini-cli --acp"), ("C", "other acp")]
    accounts = [Account(key, "acp", SourceKind.KEY_ENV, key, command=it) for key, it in agents]
    found = candidates(Choices(), accounts[0], None, [*map(AccountStatus, accounts)], set())
    assert list(map(str, found)) == ["account:c"]
    preference = Preference("A", accounts[0].true_vendor)
    allowed = eligible("", preference, [*map(AccountStatus, accounts)])
    assert [it.account.name for it in allowed] == ["A", "B"]


def test_an_escalation_avoids_an_account_that_is_out_or_that_the_budget_cannot_see():
    fleet = [*FLEET[:3], AccountStatus(ROUTER, AccountState.UNFUNDED)]
    assert candidates(Choices(), WORK, None, fleet, {Measure.COST}) == []


def test_only_a_task_that_is_out_of_fixes_is_escalated():
    def escalating(step):
        return {it for it in Outcome if is_out_of_fixes(Ending(it), step)}

    assert escalating(Step.IMPLEMENT) == {"gate_failed", "weakened", "rejected", "defects_remain"}
    assert escalating(Step.GATE) - escalating(Step.IMPLEMENT) == {"failed", "handoff_incomplete"}
    assert not is_out_of_fixes(Ending(Outcome.GATE_FAILED, successor=Successor()), Step.GATE)
