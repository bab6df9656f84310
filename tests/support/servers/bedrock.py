"""The scripted model, as Bedrock serves it."""

import base64
import json
import struct
import zlib

from tests.support.servers import model_server


def _frame(event):
    named = {b":message-type": b"event", b":event-type": b"chunk"}
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name, 7, len(value)) + value
        for name, value in named.items()
    )
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


class _Handler(model_server._Handler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if not self.path.endswith("/invoke-with-response-stream"):
            return self._send(200, "{}")  # it asks which models there are
        step = self.server.next_step(json.loads(body))
        stream = b"".join(map(_frame, model_server._anthropic_events(step, "claude", False)))
        self.send_response(200)
        self.send_header("Content-Type", "application/vnd.amazon.eventstream")
        self.send_header("Content-Length", len(stream))
        self.end_headers()
        return self.wfile.write(stream)


class BedrockServer(model_server.ModelServer):
    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _Handler

    def settings_for(self, vendor):
        return {"ANTHROPIC_BEDROCK_BASE_URL": self.url, "CLAUDE_CODE_MAX_RETRIES": "0"}
