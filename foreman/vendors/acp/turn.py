"""A turn of an Agent Client Protocol agent: the plan for `bridge.py`, and a reader of its lines."""

import json
import re
import shutil
import sys
from dataclasses import asdict, replace
from functools import reduce
from pathlib import Path
from typing import Any

from foreman.errors import BadInput
from foreman.guard.running import LaunchFailed
from foreman.model.fleet.account import Account, SourceKind
from foreman.model.turn import Failure, FailureKind, Usage, answer_schema
from foreman.vendors import api_errors
from foreman.vendors.acp.agent import SESSIONS, Agent, Request, Start
from foreman.vendors.acp.copilot import Copilot
from foreman.vendors.acp.failures import failure_of
from foreman.vendors.acp.gemini import Gemini
from foreman.vendors.protocol import (
    Launch,
    McpServer,
    TerminalSession,
    TurnRequest,
    VendorTurn,
    as_object,
    as_text,
    json_object,
    sum_of,
)

BRIDGE = (sys.executable, "-I", str(Path(__file__).with_name("bridge.py")))

_KNOWN: dict[str | None, type[Agent]] = {"copilot": Copilot, "gemini": Gemini}
_REMINDER = (
    "Your report could not be read: {flaw}. Do no more work. Reply with one JSON object and "
    "nothing else, valid against the JSON Schema that you were given."
)
# An agent that has named no figure by this step would name it too late for a budget.
_STEPS_WITHOUT_USAGE = 3
_COUNTING = tuple(f'{{"type": "{kind}"' for kind in ("usage", "log"))


def agent_of(account: Account) -> Agent:
    return _KNOWN.get(account.known_agent, Agent)(account)


class AcpTurn(VendorTurn):
    def __init__(self, request: TurnRequest, scratch: Path) -> None:
        super().__init__(request, scratch)
        self._agent = agent_of(request.account)
        self._note = ""
        self._ending: dict[str, Any] | None = None
        self._logged_failure: Failure | None = None
        self._requests: dict[str, Usage] = {}
        self._steps_seen = 0
        self._has_session = self._has_used_a_server = False
        # What the agent says as it works, and what it says as each prompt ends.
        self._streamed = self._of_prompts = Usage()
        self._before = request.resume.used if request.resume else Usage()

    def prepare(self) -> Launch:
        request, account = self.request, self.request.account
        agent = self._agent = agent_of(account)  # the sandbox has changed the Account
        name, *arguments = account.argv
        if not (program := shutil.which(name, path={**request.env, **account.env}.get("PATH"))):
            raise LaunchFailed(f"{name} could not be started: there is no such program")
        if agent.has_login and not agent.login.is_file():
            said = f"its config directory has no {agent.login.name}, so it is not signed in"
            self.hopeless = Failure(FailureKind.CREDENTIAL_FAILED, said)
            return ["true"], {}
        (home := self.scratch / "agent").mkdir()
        start = agent.start(request, home)
        self._note = start.note
        by_key = account.source_kind == SourceKind.KEY_ENV
        key = {agent.key_variable: request.key or ""} if by_key else {}
        plan = self._plan([program, *arguments, *start.arguments], start, next(iter(key), None))
        (self.scratch / "plan.json").write_text(json.dumps(plan))
        return [*BRIDGE, str(self.scratch / "plan.json")], key

    def _plan(self, argv: list[str], start: Start, key_variable: str | None) -> dict[str, Any]:
        request, agent = self.request, self._agent
        reserved = filter(agent.reserved.fullmatch, request.env) if agent.reserved else ()
        servers = () if agent.is_given_the_servers else request.mcp_servers
        tools = [pattern for server in request.mcp_servers for pattern in _tool_patterns(server)]
        return {
            "argv": argv,
            "start_in": str(self.scratch),
            "env": {name: value for name, value in start.env.items() if name != key_variable},
            "unset": [SESSIONS, *({*reserved} - {*request.account.env, key_variable})],
            "key_variable": None if request.account.known_agent else key_variable,
            "cwd": str(request.cwd),
            "resume": request.resume and request.resume.id,
            "model": None if agent.is_given_the_model else request.account.model,
            "mcp_servers": [_described(server) for server in servers],
            "only_tools": tools if request.restricted else None,
            "schema": answer_schema(request.answer),
            "reminder": _REMINDER,
            "log": start.log and asdict(start.log),
        }

    def prompt(self) -> str:
        demand = (
            "Your last message must be one JSON object and nothing else, valid against this JSON "
            f"Schema:\n{json.dumps(answer_schema(self.request.answer))}\n"
        )
        return "\n\n".join(filter(None, (self.request.prompt, self._note, demand)))

    @staticmethod
    def interactive(session: TerminalSession) -> Launch:
        raise BadInput(
            f"Account {session.account.name} runs its agent over the Agent Client Protocol, which "
            "has no interactive session. Use a claude, codex or opencode Account."
        )

    def read(self, line: str) -> bool:
        event = json_object(line)
        match event.get("type"):
            case "session":
                self._has_session = True
                self.session_id = as_text(event.get("id")) if event.get("can_resume") else None
                self.model = as_text(event.get("model"))
            case "call":
                self._begin_call(event)
            case "result":
                self._end_call(event)
            case "log":
                self._read_record(json_object(as_text(event.get("record")) or ""))
            case "usage":
                self._read_usage(event)
            case "end" | "error":
                self._ending = event
        return bool(event)

    def read_stderr(self, line: str) -> bool:
        if (asking := self._agent.sign_in_prompt) and asking in line and not self.session_id:
            self.hopeless = Failure(FailureKind.CREDENTIAL_FAILED, "the agent asked to sign in")
        return False

    def is_for_counting(self, line: str) -> bool:
        return line.startswith(_COUNTING)

    def _begin_call(self, call: dict[str, Any]) -> None:
        self._steps_seen += bool(call.get("begins_step"))
        steps = len(self._requests) or self._steps_seen
        if (most := self.request.limits.max_turns) and steps >= most:
            self.hopeless = Failure(FailureKind.MAX_TURNS, f"stopped after {most} steps")
        if steps >= _STEPS_WITHOUT_USAGE:
            self.unreported = self.usage.lacks()

    def _end_call(self, result: dict[str, Any]) -> None:
        if result.get("failed"):
            return
        self._has_used_a_server |= result.get("standing") == "named"
        if result.get("standing") == "forbidden":
            said = f"the agent used a tool that this turn does not have: {result.get('title')}"
            self.hopeless = Failure(FailureKind.VENDOR_ERROR, said)

    def _read_record(self, record: dict[str, Any]) -> None:
        match self._agent.read_record(record):
            case Request() as request:
                self._requests[request.id] = request.usage  # it may be recorded more than once
                self.model = self.model or request.model
                self._add_up()
            case Failure() as failure:
                self._logged_failure = failure

    def _read_usage(self, event: dict[str, Any]) -> None:
        # That of a second prompt includes the first's.
        self._of_prompts = _most(self._of_prompts, _tokens(event.get("of_prompt")))
        cost = as_object(event.get("cost"))
        usd = sum_of(cost.get("amount")) if cost.get("currency") == "USD" else None
        total = replace(_tokens(event.get("tokens")), cost_usd=usd)
        # These run across a resumed session, unless the agent has started again from nothing.
        if any(
            now is not None and now < (then or 0) for now, then in _figures(total, self._before)
        ):
            self._before = Usage()
        share = total.since(self._before)
        tokens = self._streamed if share.total_tokens is None else share
        self._streamed = replace(
            tokens, cost_usd=self._streamed.cost_usd if usd is None else share.cost_usd
        )
        self._add_up()

    def _add_up(self) -> None:
        """Each source may be behind the others, or missing."""
        logged = reduce(Usage.plus, self._requests.values(), Usage())
        tokens = _most(logged, self._streamed, self._of_prompts)
        self.usage = replace(tokens, cost_usd=self._streamed.cost_usd)

    def has_reported(self) -> bool:
        return self._ending is not None

    def conclude(self, exit_code: int, stderr_tail: str) -> Failure | str:
        if self._ending is None:
            said = f"the agent exited {exit_code} without finishing its turn. {stderr_tail}"
            return self._logged_failure or Failure(
                FailureKind.VENDOR_ERROR, said.strip(), may_be_the_accounts=not self._has_session
            )
        if self._ending["type"] == "error":
            return self._weighed(_failure(self._ending, self.request.account))
        reason, answer = self._ending.get("stop_reason"), self._ending.get("answer")
        if self._logged_failure and answer is None:
            return self._weighed(self._logged_failure)
        if reason != "end_turn":
            at_limit = reason == "max_turn_requests"
            kind = FailureKind.MAX_TURNS if at_limit else FailureKind.VENDOR_ERROR
            return Failure(kind, f"the agent stopped early: {reason}")
        if answer is None:
            return Failure(FailureKind.INVALID_REPORT, "the turn ended without a report")
        # No agent says whether a server started, and an answer made without it is a guess.
        if self.request.restricted and self.request.mcp_servers and not self._has_used_a_server:
            names = ", ".join(server.name for server in self.request.mcp_servers)
            said = f"the agent used no tool of the MCP server {names}, which may not have started"
            return Failure(FailureKind.LAUNCH_FAILED, said)
        return json.dumps(answer)

    def _weighed(self, failure: Failure) -> Failure:
        is_unknown = failure.kind == FailureKind.VENDOR_ERROR
        return api_errors.unknown(failure.message, self.usage) if is_unknown else failure


def _described(server: McpServer) -> dict[str, object]:
    env = [{"name": name, "value": value} for name, value in server.env.items()]
    return {"name": server.name, "command": server.argv[0], "args": server.argv[1:], "env": env}


def _tool_patterns(server: McpServer) -> list[str]:
    """Each agent joins a server's name and a tool's in its own way."""
    if server.tools is None:
        return [rf"(?<![^\W_]){re.escape(server.name)}(?![^\W_])"]
    return [rf"(?<![^\W_]){re.escape(tool)}(?![\w-])" for tool in server.tools]


def _tokens(said: object) -> Usage:
    names = "inputTokens", "outputTokens", "cachedReadTokens", "cachedWriteTokens", "totalTokens"
    counts = (sum_of(as_object(said).get(name)) for name in names)
    return Usage(*(count and int(count) for count in counts))


def _most(*counts: Usage) -> Usage:
    return max(counts, key=lambda it: -1 if it.total_tokens is None else it.total_tokens)


def _figures(now: Usage, then: Usage) -> list[tuple[float | None, float | None]]:
    return [(now.total_tokens, then.total_tokens), (now.cost_usd, then.cost_usd)]


def _failure(error: dict[str, Any], account: Account) -> Failure:
    data = error.get("data")
    details = as_text(data) or (json.dumps(data, ensure_ascii=False) if data else "")
    said = f"{error.get('message')} {details}".strip()
    failure = failure_of(error.get("code"), said)
    if failure.kind != FailureKind.VENDOR_ERROR:
        return failure
    match error.get("stage"):
        case "resume":
            return Failure(FailureKind.SESSION_LOST, said)
        case "launch" | "start":
            refused = f"the agent did not start: {said}"
        case "model":
            refused = f"the agent did not take the model {account.model}: {said}"
        case _:
            return failure
    # Or an Account with a wrong command would take one Task after another, and block them all.
    return Failure(FailureKind.LAUNCH_FAILED, refused, may_be_the_accounts=True)
