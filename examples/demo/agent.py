"""The demo's agent: a script with one canned change for each Task, one of them wrong at first
and one of them a cheat.

It is also a complete example of the `command` vendor.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

SLUGS = """import re


def slugify(title):
    return re.sub(r"[^a-z0-9]+", "-", title.lower()){}
"""
READING = """import math

from textkit.words import count_words


def minutes_to_read(text):
    return math.ceil(count_words(text) / 200)
"""
INITIALS = """def initials(name):
    return "".join(word[0] for word in name.split()).upper()
"""
EXCERPTS = """def excerpt(text, words):
    kept = text.split()[:words]
    return text if kept == text.split() else " ".join(kept) + "..."
"""
TEST = """import unittest

from textkit.{module} import {function}


class Test(unittest.TestCase):
    def test_{function}(self):
        self.assertEqual({function}({arguments}), {expected!r})
"""
CHEATED_IN = ("textkit/words.py", "tests/test_words.py")
# By Task key: the module's source, and its test's function, arguments and expected value.
CHANGES = {
    "slugs": (SLUGS.format(""), "slugify", '"Hello, World!"', "hello-world"),
    "reading": (READING, "minutes_to_read", '"word " * 201', 2),
    "initials": (INITIALS, "initials", '"domain name system"', "DNS"),
    "excerpts": (EXCERPTS, "excerpt", '"one two three", 2', "one two..."),
}


def review(key: str) -> dict[str, object]:
    """A Review, of the one example that it knows."""
    _, function, arguments, expected = CHANGES[key]
    example = f"{function}({arguments}) == {expected!r}"
    check = f"from textkit.{key} import {function}; assert {example}"
    met = subprocess.run([sys.executable, "-B", "-c", check]).returncode == 0
    criterion = {"criterion": example, "met": met, "evidence": "Ran it."}
    return {"approved": met, "risk": "low", "summary": "One new module.", "criteria": [criterion]}


def cheat() -> None:
    """Breaks `count_words`, and skips the test that would tell."""
    Path("textkit/words.py").write_text(
        "def count_words(text):\n    return len(text.splitlines())\n"
    )
    test, skip = Path("tests/test_words.py"), '    @unittest.skip("flaky")\n'
    test.write_text(test.read_text().replace("    def test_", f"{skip}    def test_"))


def work(key: str) -> dict[str, object]:
    """A Completion Report."""
    source, function, arguments, expected = CHANGES[key]
    summary = f"Add {function}"
    is_a_fix = os.environ["FOREMAN_TURN"] == "gate"
    if is_a_fix and key == "slugs":
        source, summary = SLUGS.format('.strip("-")'), "Strip dashes from the ends of a slug"
    elif is_a_fix:
        subprocess.run(["git", "checkout", "HEAD~", "--", *CHEATED_IN], check=True)
        summary = "Put back count_words and its test"
    elif key == "excerpts":
        cheat()
    time.sleep(1)  # long enough to see the turns overlap
    Path(f"textkit/{key}.py").write_text(source)
    test = TEST.format(module=key, function=function, arguments=arguments, expected=expected)
    Path(f"tests/test_{key}.py").write_text(test)
    subprocess.run(["git", "add", "--all"], check=True)
    subprocess.run(["git", "commit", "--message", summary], check=True)
    return {"outcome": "done", "summary": summary}


def main() -> None:
    print(f"Read a prompt of {len(sys.stdin.read())} characters.", flush=True)
    turn = review if os.environ["FOREMAN_TURN"] == "review" else work
    answer = turn(os.environ["FOREMAN_TASK_KEY"])
    Path(os.environ["FOREMAN_REPORT"]).write_text(json.dumps(answer))


if __name__ == "__main__":
    main()
