"""The protocol's client for one turn, as a program: `python -I bridge.py PLAN < PROMPT`.

It runs beside the agent, under the same guard and in the same sandbox, so it imports nothing of
the Foreman's and no host loads the SDK. It offers the agent neither files nor terminals. It prints
what happens as JSON lines, which `turn.py` judges. `turn.py` also writes the plan.
"""

import asyncio
import glob
import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any

from acp import PROTOCOL_VERSION, RequestError, schema, spawn_stdio_transport
from acp.connection import Connection
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from pydantic import BaseModel

Json = dict[str, Any]

_MAX_LINE_BYTES = 64 * 1024 * 1024
_LOG_SECONDS = 0.1
_PROGRESS_SECONDS = 5.0
_AUTH_REQUIRED = -32000
_STREAMED = {"agent_message_chunk": "message", "agent_thought_chunk": "thought"}
_HARMLESS_KINDS = ("think", "switch_mode")
_LOCAL_KINDS = ("execute", "edit", "delete", "move")


def emit(kind: str, /, **facts: object) -> None:
    print(json.dumps({"type": kind, **facts}), flush=True)


def split_answer(text: str) -> tuple[str, Json | None]:
    """The prose, and the object that ends it, with or without a fence."""
    body = text.rstrip().removesuffix("```").rstrip()
    at, decoder = 0, json.JSONDecoder()
    while (start := body.find("{", at)) >= 0:
        try:
            answer, at = decoder.raw_decode(body, start)
        except (ValueError, RecursionError):
            at = start + 1
            continue
        if at == len(body):
            return re.sub(r"```\w*\s*$", "", body[:start]), answer
    return text, None


class Pipes:
    """The SDK's own transport would answer a line that is not the protocol's, and then drop it."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def send(self, message: Json) -> None:
        self._writer.write(json.dumps(message).encode() + b"\n")
        await self._writer.drain()

    async def receive(self) -> Json | None:
        while line := await self._reader.readline():
            with suppress(ValueError, RecursionError):
                if isinstance(message := json.loads(line), dict) and "jsonrpc" in message:
                    return message
            sys.stderr.buffer.write(line)
            sys.stderr.flush()
        return None

    async def close(self) -> None:
        self._writer.close()


class SessionLog:
    """Passes on the records that an agent writes to its session's file, and not to its client."""

    def __init__(self, wanted: Json, session: str) -> None:
        self._wanted = wanted
        self._files = wanted["files"].format(
            id=glob.escape(session), short=glob.escape(session[:8])
        )
        self._read: dict[Path, int] = {}
        self.has_failure = False

    def _paths(self) -> list[Path]:
        return sorted(Path(self._wanted["directory"]).glob(self._files))

    def move_aside(self) -> None:
        """To a name that the agent still finds, but would not give to a new file."""
        for path in self._paths() if self._wanted["is_overwritten"] else ():
            kept = path.with_name(re.sub(r"-.*-", "-kept-", path.name))
            if not kept.exists():
                path.rename(kept)

    def skip_history(self) -> None:
        self._read = {path: path.stat().st_size for path in self._paths()}

    def forward(self) -> None:
        for path in self._paths():
            with suppress(OSError), path.open("rb") as file:
                file.seek(self._read.setdefault(path, 0))
                while (line := file.readline()).endswith(b"\n"):
                    self._read[path] += len(line)
                    self._forward(line.decode(errors="replace"))

    def _forward(self, line: str) -> None:
        is_failure = any(mark in line for mark in self._wanted["failures"])
        self.has_failure |= is_failure
        if is_failure or self._wanted["usage"] in line:
            emit("log", record=line)

    async def follow(self) -> None:
        while True:
            self.forward()
            await asyncio.sleep(_LOG_SECONDS)


class Client:
    """Answers the agent, and prints its updates. A text is printed only once it is whole, since a
    secret that was split between two lines would not be redacted."""

    def __init__(self, only_tools: list[str] | None) -> None:
        self._only_tools = only_tools
        self._kind, self._chunks = "message", list[str]()
        self._calls: dict[str, Json] = {}
        # The protocol shows no requests. Calls with no word or result between them are from one.
        self._is_between_steps = True
        self._progressed = monotonic()
        self.log: SessionLog | None = None
        # Until the prompt is sent, updates only replay what earlier turns did.
        self.is_live = False
        self.replayed = 0

    async def handle(self, method: str, params: Any, is_notification: bool) -> Json | None:
        if method == "session/request_permission":
            return self._permit(params)
        if not is_notification:
            raise RequestError.method_not_found(method)
        return None

    def observe(self, message: Json) -> None:
        """Not from `handle`, which may be called after the response that followed an update."""
        if message.get("method") != "session/update":
            return
        if not self.is_live:
            self.replayed += 1
            return
        match update := message["params"]["update"]:
            case {"sessionUpdate": kind, "content": {"text": str(text)}} if kind in _STREAMED:
                if _STREAMED[kind] != self._kind:
                    self.flush()
                self._kind = _STREAMED[kind]
                self._chunks.append(text)
                self._is_between_steps = True
                self._show_progress()
            case {"sessionUpdate": "tool_call" | "tool_call_update"}:
                self._track(update)
            case {"sessionUpdate": "usage_update"}:
                emit("usage", cost=update.get("cost"), tokens=update.get("cumulativeUsage"))

    def last_message(self) -> str:
        if self._kind != "message":
            self.flush()
        text, self._chunks = "".join(self._chunks), []
        return text

    def flush(self) -> None:
        if text := "".join(self._chunks):
            emit(self._kind, text=text)
        self._chunks = []

    def _show_progress(self) -> None:
        if monotonic() - self._progressed > _PROGRESS_SECONDS:
            self._progressed = monotonic()
            emit("progress")

    def _track(self, update: Json) -> Json:
        """An update holds only what has changed."""
        name, given = str(update.get("toolCallId")), {k: v for k, v in update.items() if v}
        if name not in self._calls:
            self.flush()
            if self.log:
                self.log.forward()
            about = {"tool": given.get("kind", "other"), "title": given.get("title")}
            emit("call", **about, input=given.get("rawInput"), begins_step=self._is_between_steps)
            self._is_between_steps = False
            given["first_title"] = given.get("title")  # a later one may be only for people
        call = self._calls[name] = self._calls.get(name, {}) | given
        if call.get("status") in ("completed", "failed"):
            self.flush()
            del self._calls[name]
            self._is_between_steps = True
            output = call.get("content") or call.get("rawOutput")
            facts = {"title": call.get("title"), "failed": call["status"] == "failed"}
            emit("result", **facts, output=output, standing=self._standing(call))
        else:
            self._show_progress()
        return call

    def _standing(self, call: Json) -> str:
        if self._only_tools is None or call.get("kind") in _HARMLESS_KINDS:
            return "allowed"
        name = call.get("name") or f"{call.get('first_title')} {call.get('title')}"
        is_named = any(re.search(pattern, str(name)) for pattern in self._only_tools)
        return "named" if is_named and call.get("kind") not in _LOCAL_KINDS else "forbidden"

    def _permit(self, params: Json) -> Json:
        """Only ever once: an agent may store an "always" in its settings."""
        is_allowed = self._standing(self._track(params["toolCall"])) != "forbidden"
        wanted = "allow_once" if is_allowed else "reject_once"
        for option in params["options"]:
            if option["kind"] == wanted:
                return {"outcome": {"outcome": "selected", "optionId": option["optionId"]}}
        return {"outcome": {"outcome": "cancelled"}}


class Conversation:
    def __init__(self, plan: Json, pipes: Pipes) -> None:
        self._plan = plan
        self.client = client = Client(plan["only_tools"])
        self.connection = Connection(client.handle, pipes)
        self.connection.add_observer(lambda event: client.observe(event.message))
        # What an error is about.
        self.stage = "start"

    async def _ask(self, method: str, request: BaseModel | Json) -> Json:
        """The reply as it came: the SDK's models drop parts that agents in use still send."""
        if not isinstance(request, dict):
            request = request.model_dump(mode="json", by_alias=True, exclude_none=True)
        reply = await self.connection.send_request(method, request)
        return reply if isinstance(reply, dict) else {}

    async def open(self) -> str:
        hello = schema.InitializeRequest(
            protocol_version=PROTOCOL_VERSION,
            client_capabilities=schema.ClientCapabilities(),
            client_info=schema.Implementation(name="opsee-foreman", version="1"),
        )
        agent = await self._ask("initialize", hello)
        if (version := agent.get("protocolVersion")) != PROTOCOL_VERSION:
            raise RequestError(0, f"it speaks version {version} of the protocol, and not version 1")
        can = agent.get("agentCapabilities") or {}
        resuming = "session/load" if can.get("loadSession") else None
        if (can.get("sessionCapabilities") or {}).get("resume") is not None:
            resuming = "session/resume"
        try:
            session = await self._open_session(resuming)
        except RequestError as error:
            # Any other way to sign in would wait for a person, or use another credential.
            ways = [it["id"] for it in agent.get("authMethods") or () if self._takes_the_key(it)]
            if error.code != _AUTH_REQUIRED or len(ways) != 1:
                raise
            await self._ask("authenticate", schema.AuthenticateRequest(method_id=ways[0]))
            session = await self._open_session(resuming)
        self.stage = "model"
        model = await self._choose_model(session)
        about = {"agent": agent.get("agentInfo"), "model": model, "can_resume": bool(resuming)}
        emit("session", id=session["sessionId"], **about)
        return str(session["sessionId"])

    def _takes_the_key(self, method: Json) -> bool:
        """A way to sign in is the key's if it names the variable, as `openai-api-key` does."""
        variable = self._plan["key_variable"]
        return bool(variable) and variable.upper() in json.dumps(method).upper().replace("-", "_")

    async def _open_session(self, resuming: str | None) -> Json:
        plan = self._plan
        place = {"cwd": plan["cwd"], "mcpServers": plan["mcp_servers"]}
        if not (session := plan["resume"]):
            opened = await self._ask("session/new", schema.NewSessionRequest.model_validate(place))
            if not opened.get("sessionId"):
                raise RequestError(0, "it named no session")
            return opened
        self.stage = "resume"
        if not resuming:
            raise RequestError(0, "the agent cannot resume a session")
        if plan["log"]:
            SessionLog(plan["log"], session).move_aside()
        place["sessionId"] = session
        opened = await self._ask(resuming, schema.LoadSessionRequest.model_validate(place))
        if model := (opened.get("models") or {}).get("currentModelId"):
            await self._await_replay({"sessionId": session, "modelId": model})
        return opened | {"sessionId": session}

    async def _await_replay(self, same_model: Json) -> None:
        """Gemini is still replaying when it says that it has loaded. An old report would be taken
        for a new one, so this repeats a request that changes nothing until no update comes."""
        seen = None
        while seen != self.client.replayed:
            seen = self.client.replayed
            with suppress(RequestError):
                await self._ask("session/set_model", same_model)

    async def _choose_model(self, session: Json) -> object:
        wanted, about = self._plan["model"], {"sessionId": session["sessionId"]}
        for option in session.get("configOptions") or ():
            if "model" in (option.get("category"), option.get("id")):
                if wanted and wanted != option.get("currentValue"):
                    choice = about | {"configId": option["id"], "value": wanted}
                    await self._ask("session/set_config_option", choice)
                return wanted or option.get("currentValue")
        if wanted:  # as agents chose one before the protocol had options
            await self._ask("session/set_model", about | {"modelId": wanted})
        return wanted or (session.get("models") or {}).get("currentModelId")

    async def converse(self, session: str, prompt: str) -> None:
        """The protocol has no schema for an answer, so one that misses it is asked for again."""
        self.stage, self.client.is_live = "prompt", True
        stop_reason, answer = await self._prompt(session, prompt)
        if (flaw := self._flaw(answer)) and stop_reason == "end_turn" and not await self._failed():
            emit("notice", text=f"asking again for the report: {flaw}")
            again = self._plan["reminder"].replace("{flaw}", flaw)
            stop_reason, answer = await self._prompt(session, again)
        emit("end", stop_reason=stop_reason, answer=answer)

    async def _prompt(self, session: str, text: str) -> tuple[object, Json | None]:
        block = schema.TextContentBlock(type="text", text=text)
        request = schema.PromptRequest(session_id=session, prompt=[block])
        reply = await self._ask("session/prompt", request)
        prose, answer = split_answer(self.client.last_message())
        if prose.strip():
            emit("message", text=prose)
        emit("usage", of_prompt=reply.get("usage"))
        return reply.get("stopReason"), answer

    def _flaw(self, answer: Json | None) -> str | None:
        if answer is None:
            return "the message did not end with a JSON object"
        error = best_match(Draft202012Validator(self._plan["schema"]).iter_errors(answer))
        return f"at {error.json_path}, {error.message}" if error else None

    async def _failed(self) -> bool:
        if not (log := self.client.log):
            return False
        await asyncio.sleep(2 * _LOG_SECONDS)  # it may reply before it has written its file
        return log.has_failure


async def _hold(conversation: Conversation, plan: Json, prompt: str) -> None:
    session = await conversation.open()
    if not plan["log"]:
        return await conversation.converse(session, prompt)
    log = conversation.client.log = SessionLog(plan["log"], session)
    log.skip_history()
    following = asyncio.create_task(log.follow())
    try:
        return await conversation.converse(session, prompt)
    finally:
        following.cancel()


async def main(plan: Json, prompt: str) -> int:
    for name in plan["unset"]:
        os.environ.pop(name, None)
    # Not started in the Workspace, where `npx` or a version manager would obey the repository.
    start = plan["start_in"]
    env = {**os.environ, **plan["env"], "PWD": start}
    agent = spawn_stdio_transport(*plan["argv"], env=env, cwd=start, limit=_MAX_LINE_BYTES)
    async with agent as (reader, writer, process):
        conversation = Conversation(plan, Pipes(reader, writer))
        client = conversation.client
        async with conversation.connection:
            try:
                await _hold(conversation, plan, prompt)
            except RequestError as error:
                client.flush()
                emit("error", stage=conversation.stage, **error.to_error_obj())
            except ConnectionError:  # its exit code and its last words say why
                client.flush()
    if client.log:
        client.log.forward()
    return process.returncode or 0


if __name__ == "__main__":
    planned = json.loads(Path(sys.argv[1]).read_bytes())
    try:
        code = asyncio.run(main(planned, sys.stdin.buffer.read().decode()))
    except OSError as refusal:
        emit("error", stage="launch", message=str(refusal))
        code = 1
    sys.exit(code if code >= 0 else 128 - code)
