"""A small web app with its Run Recipe, and a `command` agent that builds and verifies it."""

import json
import shlex
import sys

PYTHON = f"{shlex.quote(sys.executable)} -I -S"
JOURNEY = 'Open the page and click "Press me". The label must say: pressed'

SERVER = """\
import os
from http.server import SimpleHTTPRequestHandler
from socketserver import ThreadingTCPServer

address = "127.0.0.1", int(os.environ["PORT"])
ThreadingTCPServer(address, SimpleHTTPRequestHandler).serve_forever()
"""

# It reports one Defect for each of the app's labels that is wrong.
_VERIFIER = r"""
import json, os, re, urllib.request

page = urllib.request.urlopen(os.environ["FOREMAN_APP_URL"]).read().decode()
wrong = re.findall(r"broken\w*", page)
open("shot.png", "wb").write(b"\x89PNG\r\n\x1a\n" + page.encode())
defects = [
    dict(title=f"It says {w}", steps="Click", expected="pressed", observed=w, screenshot="shot.png")
    for w in wrong
]
verdict = {"passed": not wrong, "summary": "Clicked the button.", "defects": defects}
verdict["screenshot"] = None if wrong else "shot.png"
json.dump(verdict, open(os.environ["FOREMAN_REPORT"], "w"))
"""
VERIFY = f"{PYTHON} -c {shlex.quote(_VERIFIER)}"
# Mends the one label that its prompt names.
FIX = r'sed -i "s/$(sed -n "s/.*Observed: //p" | head -1)\b/pressed/" index.html'


def page(label):
    press = f"document.querySelector('p').textContent = '{label}'"
    return f'<title>App</title><button onclick="{press}">Press me</button><p>waiting</p>\n'


def commit_app(origin, **recipe):
    foreman = {"start": f"{PYTHON} server.py", "gates": {"test": "test -s index.html"}} | recipe
    config = json.dumps({"foreman": foreman})
    origin.commit({"server.py": SERVER, "index.html": "Soon\n", ".opsee/config.json": config})


def agent_script(label="pressed", verify=VERIFY, fix=FIX):
    return f"""
case $FOREMAN_TURN:$FOREMAN_TASK_KEY in
  verify:*) {verify};;
  *-defect-*) {fix};;
  *) printf %s {shlex.quote(page(label))} > index.html;;
esac"""
