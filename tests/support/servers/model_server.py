"""A scripted model on loopback, for the real vendor CLIs to talk to.

It speaks enough of Anthropic's Messages and OpenAI's Responses streams. Each request takes the
next step of the script:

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


class ModelServer(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = []
        self.answer = lambda request: {"text": "Done."}
        self.requests = []  # the text of each request's body
        self.keys = set()
        self.credentials = set()  # every such header of every request, as "name: value"
        self.closing = threading.Event()

    def settings_for(self, vendor):
        """The Account's `--env` that points its CLI here."""
        if vendor == "codex":
            return {"OPENAI_BASE_URL": f"{self.url}/v1"}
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
        # 426 makes codex fall back from a WebSocket at once.
        self._send(426 if self.headers.get("Upgrade") else 404, "")

    do_HEAD = do_GET

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        route = self.path.partition("?")[0]
        if not route.endswith(("/messages", "/responses")):
            return self._send(404, "")
        self.server.requests.append(body)
        self.server.keys.add(self.headers["x-api-key"] or self.headers["Authorization"].split()[-1])
        step = self.server.next_step(json.loads(body))
        opencode = "opencode" in self.headers["User-Agent"]
        if "hang" in step:
            return self.server.closing.wait()
        if status := step.get("status"):
            error = {"type": _ERROR_TYPES.get(status, "api_error"), "message": f"scripted {status}"}
            reply = step.get("body", {"type": "error", "error": error})
            # opencode has no setting for its retries, which would otherwise take over a minute.
            at_once = {"retry-after-ms": "1"} if opencode else {}
            return self._send(status, json.dumps(reply), step.get("headers", at_once))
        if route.endswith("/messages"):
            events = _anthropic_events(step, json.loads(body)["model"], opencode)
        else:
            events = _openai_events(step)
        stream = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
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
