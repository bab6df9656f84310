"""A `command` agent that plays the model server's scripts, so that one suite fits every vendor."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

scratch = Path(sys.argv[1])
(scratch / "prompt").write_text(sys.stdin.read())
report = Path(os.environ["FOREMAN_REPORT"])
for step in json.loads((scratch / "script.json").read_text()):
    if "shell" in step:
        subprocess.run(step["shell"], shell=True)
    elif "write" in step:
        Path(step["write"]).write_text(step["content"])
    elif "hang" in step:
        signal.pause()
    elif "status" in step:
        report.write_text('{"outcome": "done", "summary": "The exit code outranks this."}')
        sys.exit({429: 75, 401: 77}.get(step["status"], 1))
    else:
        report.write_text(step.get("text") or json.dumps(step["report"]))
