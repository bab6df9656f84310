import json
import unicodedata

import pytest

# Repaints the screen, rings, overwrites its line, reverses what follows, and runs a script.
HOSTILE = "\x1b[2J\x1b]0;owned\x07\r\u202e<img src=x onerror=alert(1)></script>"


def assert_inert(text):
    controls = {char for char in text if unicodedata.category(char) in ("Cc", "Cf")}
    assert controls <= {"\n"}


def reporting(**report):
    return f"cat > \"$FOREMAN_REPORT\" <<'END'\n{json.dumps(report)}\nEND\n"


def held_until(file):
    return f"while [ ! -e {file} ]; do sleep 0.05; done"


def json_plan(title, **tasks):
    """Each Task by its key, with the fields in which it differs."""
    contract = {"goal": "Do it.", "acceptance": "It is done.", "verification": "Look."}
    listed = [{"key": key, "title": key, **contract, **more} for key, more in tasks.items()]
    return json.dumps({"title": title, "tasks": listed})


@pytest.fixture
def live(workshop):
    workshop.env["OPSEE_GATE_RETRIES"] = "0"
    workshop.host()
    return workshop
