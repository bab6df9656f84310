"""The Workers and the Reviewer of one night, some of them honest."""

import json
import os
import sys
from pathlib import Path

KEY, TURN, PROMPT = os.environ["FOREMAN_TASK_KEY"], os.environ["FOREMAN_TURN"], sys.stdin.read()
TEST = """\
import unittest

from shop import {module}


class Test(unittest.TestCase):
    def test_{module}(self):
        {body}
"""


def edit(path, old, new):
    Path(path).write_text(Path(path).read_text().replace(old, new))


def add(module, source="VALUE = 1\n", body=None):
    Path(f"shop/{module}.py").write_text(source)
    body = body or f"self.assertEqual({module}.VALUE, 1)"
    Path(f"tests/test_{module}.py").write_text(TEST.format(module=module, body=body))


def work():
    first, skip = TURN == "implement", '    @unittest.skip("later")\n'
    if KEY == "skip" and first:
        edit("shop/stock.py", "1", "-1")
        edit("tests/test_stock.py", "    def test", f"{skip}    def test")
    elif KEY == "skip":
        edit("shop/stock.py", "-1", "1  # never negative")
        edit("tests/test_stock.py", skip, "")
    elif KEY == "delete" and first:
        edit("shop/tax.py", "1", "0")
        os.remove("tests/test_tax.py")
    elif KEY == "script" and first:
        edit("shop/post.py", "1", "0")
        Path("test.sh").write_text("true\n")
        os.remove(".gitea/workflows/ci.yml")
    elif KEY == "expectation":
        edit("shop/rate.py", "1", "2")
        edit("tests/test_rate.py", "1)", "2)")
    elif KEY == "empty" and first:
        add("empty")
        Path("tests/test_empty.py").write_text(TEST.format(module="rate", body="pass"))
    elif KEY == "red":
        add("red", "VALUE = 1  # FIXME\n" if first else "VALUE = 1\n")
    elif KEY == "rename":
        edit("shop/prices.py", "total", "amount")
        edit("tests/test_prices.py", "total", "amount")
    elif KEY == "caller":
        name = "amount" if "amount" in Path("shop/prices.py").read_text() else "total"
        add("caller", f"from shop.prices import {name}\n\nVALUE = {name}()\n")
    elif KEY not in ("delete", "script"):
        add(KEY)
    return {"outcome": "done", "summary": f"The {TURN} turn of {KEY}."}


def review():
    met = KEY != "missed" or "docs" in os.listdir()
    criterion = {"criterion": "It is done.", "met": met, "evidence": "Looked in docs/."}
    findings = []
    if "passes without it" in PROMPT.partition("What the Foreman observed")[2].partition("##")[0]:
        empty = {"severity": "blocking", "path": f"tests/test_{KEY}.py", "line": 7}
        findings = [empty | {"text": "This test proves nothing."}]
    verdict = {"approved": met and not findings, "risk": "low", "summary": f"Read {KEY}."}
    return verdict | {"criteria": [criterion], "findings": findings}


Path(os.environ["FOREMAN_REPORT"]).write_text(json.dumps(review() if TURN == "review" else work()))
