"""A vendor's stream as a person reads it: what was said, what was run, and what came of it.

The agent writes the stream, so no line is trusted to have the shape that its type promises.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from foreman.text import clip, plural, storable

_MAX_CHARS = 4000
_MAX_CALL_CHARS = 400
_RESULT_LINES = 6
# The argument that says most about a tool call, by the names that the vendors give it.
_TELLING_ARGUMENTS = ("command", "pattern", "file_path", "filePath", "path", "url", "query")


class Voice(StrEnum):
    SAID = "said"
    THOUGHT = "thought"
    CALL = "call"
    RESULT = "result"
    REPORT = "report"
    NOTICE = "notice"
    ERROR = "error"
    OUTPUT = "output"  # a line as it was printed


@dataclass(frozen=True)
class Entry:
    voice: Voice
    text: str


def entries_in(vendor: str, line: str) -> list[Entry]:
    """Empty for a vendor's own bookkeeping. A line that is not its JSON is shown as it is."""
    entries = [Entry(Voice.OUTPUT, line)]
    with suppress(RecursionError):
        if (read := _READERS.get(vendor)) and (event := _object(line)):
            entries = [entry for entry in read(event) if entry.text.strip()]
    # JSON can spell a lone surrogate, which no message or page can carry.
    return [Entry(it.voice, storable(clip(it.text, _MAX_CHARS))) for it in entries]


def _claude(event: dict[str, Any]) -> Iterator[Entry]:
    match event:
        case {"type": "system", "subtype": "init"}:
            yield Entry(Voice.NOTICE, f"session {event.get('session_id')}, {event.get('model')}")
        case {"type": "system", "subtype": "api_retry"}:
            cause = event.get("error_status") or event.get("error")
            yield Entry(Voice.NOTICE, f"the API failed ({cause}), retry {event.get('attempt')}")
        case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected"}}:
            yield Entry(Voice.NOTICE, "the usage limit is reached")
        case {"type": "assistant", "error": str()}:
            pass  # the result says it again
        case {"type": "assistant" | "user", "message": {"content": list(blocks)}}:
            for block in blocks:
                yield from _claude_block(block)
        case {"type": "result", "is_error": True}:
            yield Entry(Voice.ERROR, _text(event.get("errors") or event.get("result")))
        case {"type": "result", "structured_output": dict(answer)}:
            yield _report(answer)
        case {"type": "system" | "result" | "rate_limit_event" | "tool_progress" | "user"}:
            pass
        case _:
            yield Entry(Voice.OUTPUT, _text(event))


def _claude_block(block: object) -> Iterator[Entry]:
    match block:
        case {"type": "text", "text": text}:
            yield Entry(Voice.SAID, _text(text))
        case {"type": "thinking", "thinking": text}:
            yield Entry(Voice.THOUGHT, _text(text))
        case {"type": "tool_use", "name": name, **rest} if name != "StructuredOutput":
            yield _call(name, rest.get("input"))
        case {"type": "tool_result", "content": "Structured output provided successfully"}:
            pass
        case {"type": "tool_result", "content": content, **rest}:
            yield _result(content, failed=rest.get("is_error") is True)


def _codex(event: dict[str, Any]) -> Iterator[Entry]:
    match event:
        case {"type": "thread.started", "thread_id": session}:
            yield Entry(Voice.NOTICE, f"session {session}")
        case {"type": "item.started", "item": {"type": "command_execution", "command": command}}:
            yield _call("shell", command)
        case {"type": "item.started", "item": {"type": "mcp_tool_call", "tool": tool} as item}:
            yield _call(tool, item.get("arguments"))
        case {"type": "item.completed", "item": dict(item)}:
            yield from _codex_item(item)
        case {"type": "error", "message": message}:
            yield Entry(Voice.NOTICE, _text(message))
        case {"type": "turn.failed", "error": error}:
            yield Entry(Voice.ERROR, _text(error))
        case {"type": "turn.started" | "turn.completed" | "item.started" | "item.updated"}:
            pass
        case _:
            yield Entry(Voice.OUTPUT, _text(event))


def _codex_item(item: dict[str, Any]) -> Iterator[Entry]:
    match item:
        case {"type": "agent_message", "text": text}:
            yield _message(text)
        case {"type": "reasoning", "text": text}:
            yield Entry(Voice.THOUGHT, _text(text))
        case {"type": "command_execution", "exit_code": code}:
            output = _text(item.get("aggregated_output"))
            yield _result(f"exit {code}\n{output}" if code else output, failed=bool(code))
        case {"type": "mcp_tool_call"}:
            yield _result(item.get("error") or item.get("result"), failed=bool(item.get("error")))
        case {"type": "file_change", "changes": list(changes)}:
            yield from (_call(it.get("kind"), it) for it in changes if isinstance(it, dict))
        case {"type": "error", "message": message}:
            yield Entry(Voice.NOTICE, _text(message))
        case _:
            yield _call(item.get("type"), item)


def _opencode(event: dict[str, Any]) -> Iterator[Entry]:
    match event:
        case {"type": "text", "part": {"text": text}}:
            yield _message(text)
        case {"type": "reasoning", "part": {"text": text}}:
            yield Entry(Voice.THOUGHT, _text(text))
        case {"type": "tool_use", "part": {"tool": tool, "state": dict(state)}}:
            yield _call(tool, state.get("input"))
            yield _result(state.get("error") or state.get("output"), failed="error" in state)
        case {"type": "error", "error": {"data": error}}:
            yield Entry(Voice.ERROR, _text(error))
        case {"type": "step_start" | "step_finish"}:
            pass
        case _:
            yield Entry(Voice.OUTPUT, _text(event))


def _acp(event: dict[str, Any]) -> Iterator[Entry]:
    match event:
        case {"type": "session", "id": session}:
            yield Entry(Voice.NOTICE, f"session {session}")
        case {"type": "message" | "thought" | "notice" as kind, "text": text}:
            yield Entry(Voice.SAID if kind == "message" else Voice(kind), _text(text))
        case {"type": "call", "tool": "execute", "input": {"command": command}}:
            yield _call("execute", command)
        case {"type": "call", "tool": "other", "title": title}:
            yield _call(title, event.get("input"))
        case {"type": "call", "tool": tool}:
            yield _call(tool, event.get("title"))
        case {"type": "result", "output": [{"type": "diff"}, *_], "failed": False}:
            pass  # the call has named the file
        case {"type": "result", "output": output}:
            yield _result(output, failed=event.get("failed") is True)
        case {"type": "end", "answer": dict(answer)}:
            yield _report(answer)
        case {"type": "error", "message": message}:
            yield Entry(Voice.ERROR, f"{_text(message)} {_text(event.get('data'))}".rstrip())
        case {"type": "end" | "progress"}:
            pass
        case _:
            yield Entry(Voice.OUTPUT, _text(event))


_READERS: dict[str, Callable[[dict[str, Any]], Iterator[Entry]]] = {
    "claude": _claude,
    "codex": _codex,
    "opencode": _opencode,
    "acp": _acp,
}


def _message(text: object) -> Entry:
    answer = _object(_text(text))
    return _report(answer) if answer else Entry(Voice.SAID, _text(text))


def _report(answer: dict[str, Any]) -> Entry:
    match answer:
        case {"outcome": outcome, "summary": summary}:
            said = f"{outcome}: {summary}\n{_text(answer.get('blockers'))}"
        case {"passed": passed, "summary": summary}:
            said = f"{'passed' if passed else 'failed'}: {summary}"
        case _:
            said = json.dumps(answer, ensure_ascii=False)
    return Entry(Voice.REPORT, said.rstrip())


def _call(tool: object, arguments: object) -> Entry:
    if isinstance(arguments, dict):
        telling = (arguments[name] for name in _TELLING_ARGUMENTS if name in arguments)
        arguments = next(telling, arguments or None)
    return Entry(Voice.CALL, clip(f"{tool} {_text(arguments)}".rstrip(), _MAX_CALL_CHARS))


def _result(content: object, *, failed: bool) -> Entry:
    lines = _text(content).strip().splitlines()
    shown = [clip(line, _MAX_CALL_CHARS) for line in lines[:_RESULT_LINES]]
    if len(lines) > _RESULT_LINES:
        shown.append(f"… and {plural(len(lines) - _RESULT_LINES, 'more line')}")
    return Entry(Voice.ERROR if failed else Voice.RESULT, "\n".join(shown))


def _text(value: object) -> str:
    match value:
        case None:
            return ""
        case str():
            return value
        case {"type": "image"}:
            return "[an image]"
        case list():
            return "\n".join(_text(item) for item in value)
        case {"text": inner} | {"message": inner} | {"content": inner}:
            return _text(inner)
    return json.dumps(value, ensure_ascii=False)


def _object(line: str) -> dict[str, Any] | None:
    try:
        value = json.loads(line)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
