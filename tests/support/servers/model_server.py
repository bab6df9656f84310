"""A scripted model on loopback, for the real vendor CLIs to talk to.

It speaks enough of four streams: Anthropic's Messages, OpenAI's Responses and Chat Completions,
and Google's generateContent. Each request takes the next step of the script:

    {"shell": "..."}                     call the CLI's shell tool
    {"write": "name", "content": "..."}  call its file-writing tool
    {"tool": "name", "input": {...}}     call any tool; with "server", one of that MCP server's
    {"report": {...}}                    give the structured answer
    {"text": "..."}                      answer in prose
    {"status": 429, "body": {...}}       fail
    {"hang": True}                       say nothing

Any step may have "headers".
A step may be a function of the request's body that returns one. A step with "repeat" stays for
every later request, and `answer` decides once the script is over. Every answer uses the same
tokens.
"""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 100, 10, 20
_CHAT, _GEMINI = "/chat/completions", ":streamGenerateContent"
# Where Gemini goes with a login, which wraps the same stream.
_CODE_ASSIST = "/v1internal"
_ERROR_TYPES = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}


def _id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:20]}"


def _anthropic_call(step, opencode):
    if "shell" in step:
        command = {"command": step["shell"], "description": "Run a command"}
        return "bash" if opencode else "Bash", command
    if "write" in step:
        name, path = ("write", "filePath") if opencode else ("Write", "file_path")
        return name, {path: step["write"], "content": step["content"]}
    if "server" in step:
        spelling = "{server}_{tool}" if opencode else "mcp__{server}__{tool}"
        return spelling.format(**step), step.get("input", {})
    if "tool" in step:
        return step["tool"], step.get("input", {})
    return ("StructuredOutput", step["report"]) if "report" in step and not opencode else None


def _prose(step):
    return json.dumps(step["report"]) if "report" in step else step["text"]


def _anthropic_events(step, model, opencode):
    if call := _anthropic_call(step, opencode):
        block = {"type": "tool_use", "id": _id("toolu"), "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": _prose(step)}
    usage = {"input_tokens": INPUT_TOKENS, "cache_read_input_tokens": CACHED_TOKENS}
    message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": model}
    stop = {"stop_reason": "tool_use" if call else "end_turn", "stop_sequence": None}
    return [
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT_TOKENS}},
        {"type": "message_stop"},
    ]


def _openai_events(step):
    if "shell" in step:
        arguments = json.dumps({"cmd": step["shell"], "login": False})
        item = {"type": "function_call", "name": "exec_command", "arguments": arguments}
    elif "write" in step:
        added = "".join(f"+{line}\n" for line in step["content"].splitlines())
        patch = f"*** Begin Patch\n*** Add File: {step['write']}\n{added}*** End Patch\n"
        item = {"type": "custom_tool_call", "name": "apply_patch", "input": patch}
    elif "tool" in step:
        arguments = json.dumps(step.get("input", {}))
        item = {"type": "function_call", "name": step["tool"], "arguments": arguments}
        if "server" in step:
            item["namespace"] = f"mcp__{step['server']}"
    else:
        content = [{"type": "output_text", "text": _prose(step)}]
        item = {"type": "message", "id": _id("msg"), "role": "assistant", "content": content}
    if "name" in item:
        item["call_id"] = _id("call")
    usage = {
        "input_tokens": INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    response = {"id": _id("resp")}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response | {"usage": usage}},
    ]


def _call(step, shell, write, path, content, of_server):
    """The tool that a step calls and its arguments, given one CLI's names for them."""
    if "shell" in step:
        return shell, {"command": step["shell"], "description": "Run a command"}
    if "write" in step:
        return write, {path: step["write"], content: step["content"]}
    if "tool" in step:
        return of_server.format(**step) if "server" in step else step["tool"], step.get("input", {})
    return None


def _chat_chunks(step, model):
    """For Copilot."""
    if call := _call(step, "bash", "create", "path", "file_text", "{server}-{tool}"):
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        made = {"index": 0, "id": _id("call"), "type": "function", "function": function}
        delta, reason = {"tool_calls": [made]}, "tool_calls"
    else:
        delta, reason = {"content": _prose(step)}, "stop"
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    chunk = {"id": _id("chatcmpl"), "object": "chat.completion.chunk", "created": 1, "model": model}
    return [
        chunk | {"choices": [{"index": 0, "delta": {"role": "assistant"} | delta}]},
        chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage},
    ]


def _gemini_chunk(step):
    names = "run_shell_command", "write_file", "file_path", "content", "mcp_{server}_{tool}"
    if call := _call(step, *names):
        part = {"functionCall": {"name": call[0], "args": call[1]}}
    else:
        part = {"text": _prose(step)}
    usage = {
        "promptTokenCount": INPUT_TOKENS,
        "cachedContentTokenCount": CACHED_TOKENS,
        "candidatesTokenCount": OUTPUT_TOKENS,
        "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return {"candidates": [candidate], "usageMetadata": usage}


def _stream(route, step, model, opencode):
    if route.endswith(_CHAT):
        chunks = [*map(json.dumps, _chat_chunks(step, model)), "[DONE]"]
        return "".join(f"data: {chunk}\n\n" for chunk in chunks)
    if route.endswith(_GEMINI):
        chunk = _gemini_chunk(step)
        return f"data: {json.dumps({'response': chunk} if _CODE_ASSIST in route else chunk)}\n\n"
    by_anthropic = route.endswith("/messages")
    events = _anthropic_events(step, model, opencode) if by_anthropic else _openai_events(step)
    return "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)


class ModelServer(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = []
        self.answer = lambda request: {"text": "Done."}
        self.requests = []  # the text of each request's body
        self.models = []  # the model that each asked for
        self.keys = set()
        self.credentials = set()  # every such header of every request, as "name: value"
        self.closing = threading.Event()

    def settings_for(self, vendor):
        """The Account's `--env` that points its CLI here."""
        if vendor == "codex":
            return {"OPENAI_BASE_URL": f"{self.url}/v1"}
        if vendor == "copilot":
            gateway = {"COPILOT_PROVIDER_BASE_URL": f"{self.url}/v1", "COPILOT_MODEL": "scripted"}
            return gateway | {"COPILOT_OFFLINE": "true"}
        if vendor == "gemini":
            return {"GOOGLE_GEMINI_BASE_URL": self.url, "GEMINI_MODEL": "scripted"}
        if vendor == "opencode":
            offline = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_PURE": "1"}
            return {"ANTHROPIC_BASE_URL": f"{self.url}/v1"} | offline
        return {"ANTHROPIC_BASE_URL": self.url, "CLAUDE_CODE_MAX_RETRIES": "0"}

    def next_step(self, request):
        step = self.script[0] if self.script else self.answer
        if self.script and (callable(step) or not step.get("repeat")):
            self.script.pop(0)
        return step(request) if callable(step) else step

    def handle_error(self, request, client_address):
        pass  # a CLI that is stopped mid-answer resets the connection

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def parse_request(self):
        if is_valid := super().parse_request():
            offered = (name for name in ("x-api-key", "authorization") if name in self.headers)
            self.server.credentials |= {f"{name}: {self.headers[name]}" for name in offered}
        return is_valid

    def do_GET(self):
        if self.path == "/models" and self.headers["Copilot-Integration-Id"]:
            about = {"type": "chat", "supports": {"tool_calls": True, "streaming": True}}
            offered = {"id": "scripted", "name": "Scripted", "capabilities": about}
            return self._send(200, json.dumps({"data": [offered | {"model_picker_enabled": True}]}))
        # 426 makes codex fall back from a WebSocket at once.
        return self._send(426 if self.headers.get("Upgrade") else 404, "")

    do_HEAD = do_GET

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        route = self.path.partition("?")[0]
        if route == f"{_CODE_ASSIST}:loadCodeAssist":
            plan = {"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "scripted"}
            return self._send(200, json.dumps(plan))
        if not route.endswith(("/messages", "/responses", _CHAT, _GEMINI)):
            return self._send(404, "")
        self.server.requests.append(body)
        key = self.headers["x-api-key"] or self.headers["x-goog-api-key"]
        self.server.keys.add(key or self.headers.get("Authorization", "").rpartition(" ")[2])
        model = json.loads(body).get("model") or route.rpartition("/")[2].removesuffix(_GEMINI)
        self.server.models.append(model)
        step = self.server.next_step(json.loads(body))
        opencode = "opencode" in self.headers.get("User-Agent", "")
        if "hang" in step:
            return self.server.closing.wait()
        if status := step.get("status"):
            error = {"type": _ERROR_TYPES.get(status, "api_error"), "message": f"scripted {status}"}
            reply = step.get("body", {"type": "error", "error": error})
            # opencode has no setting for its retries, which would otherwise take over a minute.
            at_once = {"retry-after-ms": "1"} if opencode else {}
            if route.endswith(_CHAT):  # nor has Copilot
                at_once = {"x-should-retry": "false"}
            return self._send(status, json.dumps(reply), step.get("headers", at_once))
        stream = _stream(route, step, model, opencode)
        return self._send(
            200, stream, {"Content-Type": "text/event-stream"} | step.get("headers", {})
        )

    def _send(self, status, body, headers=None):
        self.send_response(status)
        fixed = {"Content-Type": "application/json", "Connection": "close"}
        for name, value in (fixed | {"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())
