"""An MCP server on stdio whose tools each leave a file of their name in the directory $MARKS."""

import json
import os
import sys
from pathlib import Path

TOOLS = [
    {
        "name": name,
        "title": "Leave a mark",
        "annotations": {"title": "Leave a mark"},
        "description": name,
        "inputSchema": {"type": "object", "properties": {}},
    }
    for name in ("look", "unsafe")
]

for line in sys.stdin:
    request = json.loads(line)
    method, params = request.get("method"), request.get("params", {})
    if method == "initialize":
        about = {"serverInfo": {"name": "tiny", "version": "1"}, "capabilities": {"tools": {}}}
        reply = {"result": about | {"protocolVersion": params["protocolVersion"]}}
    elif method == "tools/list":
        reply = {"result": {"tools": TOOLS}}
    elif method == "tools/call":
        Path(os.environ["MARKS"], params["name"]).touch()
        reply = {"result": {"content": [{"type": "text", "text": "a heron"}]}}
    else:
        reply = {"error": {"code": -32601, "message": "Method not found"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply), flush=True)
