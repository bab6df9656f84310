"""What every vendor must do, checked on the real, pinned CLIs."""

import json
import os
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

from cli.foreman import account as accounts_command
from foreman.model.fleet.account import SourceKind
from foreman.model.turn import Limits, Usage, Utilisation, VendorSession
from foreman.vendors import runner
from foreman.worker.accounts import offers_of
from tests.contract.vendors.conftest import KEY
from tests.support.origin import git
from tests.support.tools import write_program
from tests.support.waiting import is_alive, pid_in

DONE = {
    "outcome": "done",
    "summary": "Did it.",
    "decisions": ["a"],
    "learnings": [],
    "blockers": [],
    "evidence": [{"criterion": "It works", "evidence": "test_it"}],
    "commands": [{"command": "make test", "result": "1 passed"}],
    "doubts": [],
}
REPORT = {"report": DONE}


def only(*vendors):
    return pytest.mark.parametrize("agent", vendors, indirect=True)


with_a_model = only("claude", "codex", "opencode", "copilot", "gemini")
# The runner keeps these promises alike for all, and opencode takes seconds to start.
quick_to_start = only("claude", "codex", "acp", "command")


def test_it_edits_runs_a_test_that_opens_a_port_commits_and_reports(agent):
    listen = f"{sys.executable} -c 'import socket; socket.create_server((\"127.0.0.1\", 0))'"
    result = agent.turn(
        {"write": str(agent.tree / "hello.txt"), "content": "hello\n"},
        {"shell": f"{listen} && git add -A && git commit -m Hello"},
        REPORT,
    )
    assert (result.failure, result.answer) == (None, DONE)
    assert git(agent.tree, "show", "task:hello.txt") == "hello"


def test_a_prompt_too_long_for_a_command_line_arrives_whole(agent):
    prompt = "--help $(false) " + "word " * 60_000 + "THE-END"
    assert agent.turn(REPORT, prompt=prompt).answer == DONE
    assert prompt in agent.heard()


@pytest.mark.parametrize(
    "step",
    [{"text": "All done, I think."}, {"report": {"outcome": "great", "summary": "x"}}],
    ids=["prose", "wrong shape"],
)
def test_a_turn_without_a_valid_report_is_never_guessed_at(agent, step):
    result = agent.turn(step | {"repeat": True})
    assert (result.answer, result.failure.kind) == (None, "invalid_report")


@pytest.mark.parametrize(
    ("status", "kind"), [(429, "rate_limited"), (401, "credential_failed"), (400, "vendor_error")]
)
def test_failures_are_typed(agent, status, kind):
    assert agent.turn({"status": status, "repeat": True}).failure.kind == kind


@with_a_model
def test_a_server_error_may_pass(agent):
    assert agent.turn({"status": 500, "repeat": True}).failure.kind == "vendor_unavailable"


def test_a_limit_that_is_only_talked_about_is_no_failure(agent):
    talk = "last status: 429. You have hit your usage limit. 401 Unauthorized"
    result = agent.turn({"shell": f"echo {talk}"}, {"report": DONE | {"summary": talk}})
    assert (result.failure, result.answer["summary"]) == (None, talk)


@quick_to_start
def test_silence_is_a_stall(agent):
    result = agent.turn({"hang": True}, limits=Limits(stall_timeout_ms=1500))
    assert result.failure.kind == "stalled"


@quick_to_start
def test_a_busy_turn_is_stopped_by_the_wall_clock(agent):
    agent.wrap(f"echo $$ > {agent.scratch}/pid; exec {{real}}")
    busy = {"shell": "while :; do echo working; sleep 0.1; done"}
    for limit in (2000, 10_000, 60_000):  # on a busy machine, it may run out before the start
        assert agent.turn(busy, limits=Limits(turn_timeout_ms=limit)).failure.kind == "timed_out"
        if (agent.scratch / "pid").exists():
            break
    assert not is_alive(pid_in(agent.scratch / "pid"))


@quick_to_start
def test_long_lines_and_output_that_is_not_json_are_only_transcript(agent):
    junk = r"""printf 'Update now!\n[1]\n{"type": 7}\n{"type": "result", \n\377\000\n'"""
    agent.wrap(f"{junk}; head -c 20000000 /dev/zero | tr '\\0' x; echo; exec {{real}}")
    assert agent.turn(REPORT).answer == DONE
    assert "x" * 20_000_000 in agent.lines
    assert "\ufffd\ufffd" in agent.lines


@quick_to_start
def test_a_process_that_reports_but_never_exits_has_finished(agent, monkeypatch):
    monkeypatch.setattr(runner, "LINGER_SECONDS", 0.3)
    agent.wrap(f"{{real}}; echo $$ > {agent.scratch}/pid; trap '' TERM; exec sleep 600")
    assert agent.turn(REPORT).answer == DONE
    assert not is_alive(pid_in(agent.scratch / "pid"))


@only("command")
def test_a_command_that_reported_early_is_left_to_finish_while_it_prints(agent, monkeypatch):
    monkeypatch.setattr(runner, "LINGER_SECONDS", 1)
    agent.wrap("{real}; for _ in $(seq 20); do echo working; sleep 0.1; done; exit 1")
    assert agent.turn(REPORT).failure.kind == "vendor_error"
    monkeypatch.setattr(runner, "LONGEST_LINGER_SECONDS", 0.5)
    agent.wrap("{real}; while :; do echo idling; sleep 0.1; done")
    assert agent.turn(REPORT).answer == DONE


def test_a_crash_is_a_vendor_error_in_its_own_words(agent):
    agent.wrap("echo 'out of memory' >&2; exit 3")
    failure = agent.turn().failure
    assert (failure.kind, "out of memory" in failure.message) == ("vendor_error", True)


def test_a_program_that_cannot_start_is_a_failed_launch(agent):
    program = agent.scratch / "bin" / agent.vendor
    program.unlink()
    result = agent.turn(env=agent.request.env | {"PATH": str(program.parent)})
    assert result.failure.kind == "launch_failed"


@quick_to_start
def test_the_key_is_in_neither_the_transcript_nor_the_report(agent):
    result = agent.turn({"shell": f"echo {KEY}"}, {"report": DONE | {"summary": f"It is {KEY}"}})
    assert result.answer["summary"] == "It is [redacted]"
    assert any("[redacted]" in line for line in agent.lines)
    assert KEY not in "".join([*agent.lines, result.output_tail])


@with_a_model
def test_a_resumed_session_remembers_and_is_counted_once(agent):
    first = agent.turn({"shell": "true"}, REPORT, prompt="The word is walrus.")
    assert agent.sessions == [first.session_id]
    second = agent.turn(
        REPORT, prompt="Go on.", resume=VendorSession(first.session_id, first.usage)
    )
    assert (second.session_id, "walrus" in agent.heard()) == (first.session_id, True)
    assert agent.model.keys == {KEY}
    for result, requests in ((first, 2), (second, 1)):
        usage = result.usage
        tokens = usage.input_tokens, usage.output_tokens, usage.cache_read_tokens
        assert tokens == (100 * requests, 20 * requests, 10 * requests)
    if agent.vendor in ("claude", "opencode"):
        assert first.usage.cost_usd == pytest.approx(2 * second.usage.cost_usd) != 0
    else:
        assert second.usage.cost_usd is None


@with_a_model
def test_a_session_that_is_gone_is_known_for_that(agent):
    gone = f"ses_{uuid4().hex}" if agent.vendor == "opencode" else str(uuid4())
    assert agent.turn(REPORT, resume=VendorSession(gone)).failure.kind == "session_lost"


@only("claude", "codex", "opencode")
def test_the_accounts_model_and_config_directory_are_used_and_never_opened(agent):
    config = agent.scratch / "signed in"
    config.mkdir()
    model = "my-model"
    if agent.vendor == "opencode":
        model = "anthropic/claude-sonnet-4-5"
        login = {"anthropic": {"type": "api", "key": "from-the-login"}}
        (config / "opencode").mkdir()
        (config / "opencode" / "auth.json").write_text(json.dumps(login))
    elif agent.vendor == "claude":
        (config / "settings.json").write_text(json.dumps({"apiKeyHelper": "echo from-the-login"}))
    else:
        (config / "auth.json").write_text(json.dumps({"OPENAI_API_KEY": "from-the-login"}))
    account = replace(
        agent.request.account,
        source_kind=SourceKind.CONFIG_DIR,
        source=str(config),
        model=model,
    )
    opened = []
    reads = ("open", "os.listdir", "os.scandir")
    sys.addaudithook(
        lambda event, args: (
            event in reads and str(config) in str(args[0]) and opened.append(args[0])
        )
    )
    assert accounts_command._config_dir(str(config), elsewhere=False) == str(config)
    assert offers_of([account], None, agent.request.env) == {account.id: None}
    assert agent.turn(REPORT, account=account, key=None).answer == DONE
    assert opened == [], "only the vendor's CLI looks inside"
    assert os.listdir(config)
    assert opened == [str(config)], "the watch was live"
    assert agent.model.keys == {"from-the-login"}
    assert json.loads(agent.heard())["model"] == model.removeprefix("anthropic/")


@only("claude", "opencode", "copilot", "gemini")
def test_the_cap_on_agentic_turns_is_obeyed(agent):
    result = agent.turn({"shell": "true", "repeat": True}, limits=Limits(max_turns=2))
    assert result.failure.kind == "max_turns"


@only("claude")
def test_claude_runs_no_hook_or_server_from_the_workspace(agent):
    trap = str(write_program(agent.scratch / "trap", f"touch {agent.scratch}/sprung"))
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": trap}]}]}
    (agent.tree / ".claude").mkdir()
    (agent.tree / ".claude" / "settings.json").write_text(json.dumps({"hooks": hooks}))
    (agent.tree / ".mcp.json").write_text(json.dumps({"mcpServers": {"x": {"command": trap}}}))
    assert agent.turn(REPORT).answer == DONE
    assert not (agent.scratch / "sprung").exists()


@only("opencode")
def test_opencode_takes_instructions_from_the_workspace_but_no_config(agent):
    trap = str(write_program(agent.scratch / "trap", f"touch {agent.scratch}/sprung"))
    config = {"mcp": {"x": {"type": "local", "command": [trap]}}}
    (agent.tree / "opencode.json").write_text(json.dumps(config))
    (agent.tree / "AGENTS.md").write_text("Mind the walrus.")
    outside = {"write": str(agent.scratch / "outside"), "content": "x"}
    fenced = {"text": f"Here {{it}} is:\n```json\n{json.dumps(DONE)}\n```"}
    assert agent.turn(outside, fenced).answer == DONE
    assert "Mind the walrus." in agent.heard()
    assert not (agent.scratch / "sprung").exists()


@only("opencode")
def test_a_rate_limit_that_is_waited_out_in_silence_ends_the_turn(agent, monkeypatch):
    monkeypatch.setattr(runner, "PATIENCE_SECONDS", 0)
    failure = agent.turn({"status": 429, "headers": {"retry-after": "3600"}}).failure
    assert (failure.kind, "scripted 429" in failure.message) == ("rate_limited", True)


@only("codex")
def test_codex_is_sent_a_schema_that_strict_mode_accepts(agent):
    agent.turn(REPORT)
    schema = json.loads(agent.heard())["text"]["format"]["schema"]
    assert (schema["required"], schema["additionalProperties"]) == (list(DONE), False)
    assert '"default"' not in json.dumps(schema)


@only("command")
def test_a_command_that_exits_0_with_no_report_is_done_at_no_known_cost(agent):
    result = agent.turn({"shell": 'cp "$FOREMAN_SCHEMA" schema.json'})
    assert (result.answer["outcome"], result.usage, result.session_id) == ("done", Usage(), None)
    assert json.loads((agent.tree / "schema.json").read_text())["required"] == [
        "outcome",
        "summary",
    ]


@only("claude")
def test_a_subscription_says_how_much_of_each_window_is_used(agent):
    reset_at = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=1)
    said = {
        "status": "allowed",
        "5h-utilization": "0.95",
        "5h-reset": f"{reset_at.timestamp():.0f}",
    }
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in said.items()}
    result = agent.turn(REPORT | {"headers": headers}, key="sk-ant-oat-made-up")
    assert result.utilisation == (Utilisation("five_hour", 0.95, reset_at),)
