"""An Agent Client Protocol agent that the Foreman does not know, playing the model's scripts.

It has steps of its own: {"update": ...}, {"request": METHOD, "params": ...}, {"error": ...} and
{"stop": REASON}. `replies.json` overrides its replies, by method. What it hears is in `heard`.
"""

import json
import signal
import subprocess
import sys
from pathlib import Path

scratch = Path(sys.argv[1])
script = json.loads((scratch / "script.json").read_text())
replies = {
    "initialize": [{"result": {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}}}],
    "session/new": [{"result": {"sessionId": "s1"}}],
    "session/load": [{"result": {}}],
}
if (scratch / "replies.json").exists():
    replies |= json.loads((scratch / "replies.json").read_text())


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    if not (line := sys.stdin.readline()):
        sys.exit()
    with (scratch / "heard").open("a") as heard:
        heard.write(line)
    return json.loads(line)


def update(**said):
    send(method="session/update", params={"sessionId": "s1", "update": said})


def play(cwd):
    while script:
        step = script[0] if script[0].get("repeat") else script.pop(0)
        if "shell" in step:
            update(sessionUpdate="tool_call", toolCallId="1", kind="execute", title=step["shell"])
            ran = subprocess.run(step["shell"], shell=True, cwd=cwd, capture_output=True, text=True)
            done = {"status": "completed", "rawOutput": ran.stdout}
            update(sessionUpdate="tool_call_update", toolCallId="1", **done)
        elif "hang" in step:
            signal.pause()
        elif "update" in step:
            update(**step["update"])
        elif "request" in step:
            send(id="q", method=step["request"], params={"sessionId": "s1", **step["params"]})
            receive()
        elif "error" in step:
            return {"error": step["error"]}
        elif "stop" in step:
            return {"result": {"stopReason": step["stop"]}}
        else:
            for letter in step.get("text") or json.dumps(step["report"]):
                update(sessionUpdate="agent_message_chunk", content={"text": letter})
            return {"result": {"stopReason": "end_turn", "usage": step.get("usage")}}
    return {"result": {"stopReason": "end_turn"}}


cwd = None
while True:
    request = receive()
    cwd = request["params"].get("cwd", cwd)
    if request["method"] == "session/prompt":
        send(id=request["id"], **play(cwd))
    else:
        queued = replies.get(request["method"]) or [{"error": {"code": -32601, "message": "No."}}]
        send(id=request["id"], **queued.pop(0))
