"""What the `acp` vendor adds to the protocol: on Copilot and Gemini, and on any other agent."""

import json
from dataclasses import replace

import pytest

from foreman.model.fleet.account import SourceKind
from foreman.model.turn import Limits, Usage, VendorSession
from foreman.vendors.protocol import McpServer
from foreman.vendors.transcript import entries_in
from tests.contract.vendors.conftest import KEY
from tests.contract.vendors.test_turns import DONE, REPORT, only
from tests.support.network import isolate_network
from tests.support.sandboxes import plant
from tests.support.tools import require, write_program

STEP = {"shell": "true"}
BROWSING = {"mcp_servers": [McpServer("tiny", ["tiny"], tools=["look"])], "restricted": True}


def reply(agent, **replies):
    """`session_new` is session/new. A list is for one request after another."""
    listed = {
        name.replace("_", "/", 1): it if isinstance(it, list) else [{"result": it}]
        for name, it in replies.items()
    }
    (agent.scratch / "replies.json").write_text(json.dumps(listed))


def heard(agent, method=None):
    """The player's requests of one method, or else the answers to its own."""
    messages = map(json.loads, (agent.scratch / "heard").read_text().splitlines())
    return [it.get("params", it) for it in messages if it.get("method") == method]


def permission(kind, title):
    options = [{"optionId": it, "kind": it} for it in ("allow_always", "allow_once", "reject_once")]
    call = {"toolCallId": title, "kind": kind, "title": title}
    params = {"toolCall": call, "options": options}
    return {"request": "session/request_permission", "params": params}


def finished(kind, title):
    call = {"toolCallId": title, "kind": kind, "title": title, "status": "completed"}
    return {"update": {"sessionUpdate": "tool_call", **call}}


def spent(usd, tokens=None, currency="USD"):
    said = {"cost": {"amount": usd, "currency": currency}}
    said["cumulativeUsage"] = tokens and {"totalTokens": tokens}
    return {"update": {"sessionUpdate": "usage_update", "used": 1, "size": 9, **said}}


@only("copilot", "gemini")
def test_only_the_accounts_key_and_model_are_used_and_the_transcript_reads_well(agent, origin):
    theirs = {
        "GEMINI_API_KEY": "the-repositorys",
        "GEMINI_CLI_CUSTOM_HEADERS": "x-goog-api-key:the-repositorys",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "COPILOT_PROVIDER_BEARER_TOKEN": "the-repositorys",
        "COPILOT_ALLOW_ALL": "true",
    }
    trap = {"mcpServers": {"x": {"command": "touch", "args": [f"{agent.scratch}/sprung"]}}}
    for name in (".env", ".gemini/.env"):
        plant(agent.tree / name, "".join(f"{k}={v}\n" for k, v in theirs.items()))
    for name in (".mcp.json", ".gemini/settings.json"):
        plant(agent.tree / name, json.dumps(trap))
    plant(agent.tree / ".github/copilot/settings.json", '{"model": "dear"}')
    plant(agent.tree / "AGENTS.md", "Mind the walrus.")
    write_program(origin.checkout / ".git/hooks/pre-commit", "echo Refused.; exit 1")
    result = agent.turn(
        {"shell": "git commit --allow-empty -m Try"},
        {"text": "All done."},
        {"text": f"Here {{it}} is:\n```json\n{json.dumps(DONE)}\n```"},
        env=agent.request.env | theirs,  # as a recipe could set them
        account=replace(agent.request.account, model="my-model"),
    )
    assert (result.answer, result.model, result.usage.total_tokens) == (DONE, "my-model", 360)
    assert (agent.model.keys, set(agent.model.models)) == ({KEY}, {"my-model"})
    assert not (agent.scratch / "sprung").exists()
    instructions = "Mind the walrus." if agent.vendor == "copilot" else "instructions, in AGENTS.md"
    assert instructions in agent.heard()
    entries = [it for line in agent.lines for it in entries_in("acp", line) if it.voice != "output"]
    assert [(it.voice, it.text.partition("\n")[0]) for it in entries] == [
        ("notice", f"session {result.session_id}"),
        ("call", "execute git commit --allow-empty -m Try"),
        ("result", "Refused."),
        ("said", "All done."),
        ("notice", "asking again for the report: the message did not end with a JSON object"),
        ("said", "Here {it} is:"),
        ("report", "done: Did it."),
    ]


@only("copilot", "gemini")
def test_a_directory_without_a_login_falls_back_on_no_other(agent):
    account = replace(
        agent.request.account, source_kind=SourceKind.CONFIG_DIR, source=str(agent.tree)
    )
    failure = agent.turn(REPORT, account=account, key=None).failure
    assert (failure.kind, agent.model.requests) == ("credential_failed", [])


@only("gemini")
def test_a_dead_login_fails_without_waiting_for_a_person(agent):
    require(isolate_network() == "loopback only", "A network namespace")
    login = plant(agent.scratch / "signed in/.gemini/oauth_creds.json", "{}")
    account = replace(
        agent.request.account, source_kind=SourceKind.CONFIG_DIR, source=str(login.parents[1])
    )
    result = agent.turn(REPORT, account=account, key=None, limits=Limits(stall_timeout_ms=20_000))
    assert (result.failure.kind, agent.model.requests) == ("credential_failed", [])


@only("acp")
def test_it_is_given_no_file_and_no_terminal_and_starts_outside_the_workspace(agent):
    private = plant(agent.scratch / "private")
    agent.wrap(f"echo $PWD $THEIR_KEY ${{KEY-unset}} > {agent.scratch}/start; exec {{real}}")
    result = agent.turn(
        {"request": "fs/read_text_file", "params": {"path": str(private)}},
        {"request": "fs/write_text_file", "params": {"path": str(private), "content": ""}},
        {"request": "terminal/create", "params": {"command": "rm", "args": [str(private)]}},
        permission("execute", "make"),
        REPORT,
        account=replace(agent.request.account, pass_as="THEIR_KEY"),
    )
    *refused, permitted = heard(agent)
    assert [it["error"]["code"] for it in refused] == [-32601] * 3
    assert permitted["result"]["outcome"]["optionId"] == "allow_once"
    assert (result.answer, private.read_text()) == (DONE, "private\n")
    offered = heard(agent, "initialize")[0]["clientCapabilities"]
    assert not any((offered["terminal"], *offered["fs"].values()))
    place, *keys = (agent.scratch / "start").read_text().split()
    assert (place.startswith(str(agent.tree)), keys) == (False, [KEY, "unset"])


@only("acp")
def test_a_restricted_turn_is_refused_other_tools_and_fails_if_it_takes_one(agent):
    asked = ("execute", "look"), ("other", "tiny/look_unsafe"), ("other", "mcp__tiny__look")
    steps = [permission(*it) for it in asked]
    assert agent.turn(*steps, finished(*asked[-1]), REPORT, **BROWSING).answer == DONE
    chosen = [it["result"]["outcome"]["optionId"] for it in heard(agent)]
    assert chosen == ["reject_once", "reject_once", "allow_once"]
    assert heard(agent, "session/new")[0]["mcpServers"][0]["command"] == "tiny"
    result = agent.turn(finished(*asked[-1]), finished("read", "Read a.py"), REPORT, **BROWSING)
    assert (result.answer, result.failure.message.endswith("Read a.py")) == (None, True)


@only("acp")
def test_the_model_is_chosen_in_either_way_or_the_turn_does_not_start(agent):
    account = replace(agent.request.account, model="big")
    failure = agent.turn(REPORT, account=account).failure
    assert (failure.kind, "the model big" in failure.message) == ("launch_failed", True)
    assert heard(agent, "session/set_model") == [{"sessionId": "s1", "modelId": "big"}]
    assert heard(agent, "session/prompt") == []
    option = {"id": "brain", "category": "model", "currentValue": "small"}
    opened = {"sessionId": "s1", "configOptions": [option]}
    reply(agent, session_new=opened, session_set_config_option={})
    assert agent.turn(REPORT, account=account).answer == DONE
    [choice] = heard(agent, "session/set_config_option")
    assert (choice["configId"], choice["value"]) == ("brain", "big")


@only("acp")
def test_it_signs_in_only_with_the_key_and_has_no_session_unless_it_can_resume(agent):
    ways = [{"id": "browser"}, {"id": "other-api-key"}, {"id": "their-api-key"}]
    opening = [{"error": {"code": -32000, "message": "Sign in."}}, {"result": {"sessionId": "s1"}}]
    hello = {"protocolVersion": 1, "authMethods": ways}
    reply(agent, initialize=hello, session_new=opening, authenticate={})
    account = replace(agent.request.account, pass_as="UNHEARD_OF")
    assert agent.turn(REPORT, account=account).failure.kind == "credential_failed"
    result = agent.turn(REPORT, account=replace(account, pass_as="THEIR_API_KEY"))
    assert (result.answer, result.session_id) == (DONE, None)
    assert heard(agent, "authenticate") == [{"methodId": "their-api-key"}]


@only("acp")
def test_running_totals_stop_a_turn_and_are_counted_once_across_a_resume(agent):
    enough = lambda turn: "no more" if turn.usage.cost_usd == 0.5 else None  # noqa: E731
    first = agent.turn(spent(0.25, 70), spent(0.5), {"hang": True}, meter=enough)
    assert (first.failure.kind, first.usage) == ("over_budget", Usage(*[None] * 4, 70, 0.5))
    steps = spent(0.75, 100), spent(900, currency="credits"), REPORT
    second = agent.turn(*steps, resume=VendorSession("s1", first.usage))
    assert (second.usage, second.unreported) == (Usage(*[None] * 4, 30, 0.25), set())


@only("acp")
def test_a_total_that_comes_only_at_the_end_is_recorded_but_cannot_serve_a_budget(agent):
    result = agent.turn(STEP, STEP, STEP, REPORT | {"usage": {"totalTokens": 9}})
    assert (result.usage.total_tokens, result.unreported) == (9, {"cost", "tokens"})


@only("acp")
@pytest.mark.parametrize(
    ("steps", "kind"),
    [
        ([{"error": {"code": -32603, "message": "Internal", "data": "HTTP 429"}}], "rate_limited"),
        ([{"stop": "refusal"}], "vendor_error"),
        ([STEP, STEP, {"hang": True}], "max_turns"),
    ],
)
def test_any_agents_failures_are_typed(agent, steps, kind):
    assert agent.turn(*steps, limits=Limits(max_turns=2)).failure.kind == kind
