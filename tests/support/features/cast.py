"""Scripted agents for every role of a feature run. As a program, it is a `command` agent.

Each role plays its usual part, unless `script.json` has other turns for "role/subject". Those are
played first, in order. A turn has a "shell" command, a "report", or both. Every prompt is kept.
Whoever builds a slice is a "builder". The pull request's Task has a "worker" and a "reviewer".
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

APPROVE = {"verdict": "APPROVE", "summary": "It is sound."}
DONE = {"outcome": "done", "summary": "Built."}
STORY = {"title": "Greet people", "story": "As a visitor…", "acceptance_criteria": ["It greets."]}
BRIEF = {"brief": "Put it in src.", "test_command": "! grep -r broken src"}


def planned(name, *depends_on, **fields):
    return {
        "id": name,
        "stack": "backend",
        "goal": f"Write {name}.",
        "paths": [f"src/{name}/**"],
        "depends_on": list(depends_on),
        "acceptance": ["AC1"],
        "test_plan": [f"test -s src/{name}/code"],
    } | fields


def writing(name, text="fine"):
    return f"mkdir -p src/{name} && echo {text} >> src/{name}/code"


def rejection(fix, verdict="REJECT"):
    findings = [{"severity": "blocking", "text": fix}]
    return {"report": {"verdict": verdict, "summary": "Not yet.", "findings": findings}}


REPORTS = {
    "story-writer": STORY,
    "codebase-researcher": {"research_map": "There is a README."},
    "design-interpreter": {"design_brief": "A green button."},
    "spec-writer": BRIEF,
    "work-decomposer": {"slices": [planned("a")]},
    "builder": DONE,
    "work-reviewer": APPROVE,
    "implementation-validator": APPROVE | {"verdict": "GO"},
    "security-reviewer": APPROVE | {"verdict": "PASS"},
    "steering-checker": {"conflict": False},
    "worker": DONE,
    "reviewer": {"approved": True, "risk": "low", "summary": "The repair is sound."},
    "verifier": {"passed": True, "summary": "It greets."},
}


def part_for(prompt):
    found = re.search(r"You are the (\S+) of the feature run .*? at work on `(.*?)`", prompt)
    if not found:
        judge = re.search(r"You are the (Verifier|Reviewer)", prompt)
        return judge[1].lower() if judge else "worker"
    role, subject = found.groups()
    role = re.sub(r".*-builder|test-verifier", "builder", role).replace("-reader", "-writer")
    return role if role == subject else f"{role}/{subject}"


class Cast:
    def __init__(self, directory):
        self.directory = Path(directory)

    def rewrite(self, script):
        self.directory.mkdir(exist_ok=True)
        (self.directory / "script.json").write_text(json.dumps(script))

    def prompts(self, part):
        kept = self.directory.glob(f"{part.replace('/', '.')}.*")
        return [file.read_text() for file in sorted(kept)]

    def turn_for(self, prompt):
        role, _, subject = (part := part_for(prompt)).partition("/")
        number = len(self.prompts(part))
        (self.directory / f"{part.replace('/', '.')}.{number}").write_text(prompt)
        builds = role == "builder" and subject != "acceptance_tests"
        usual = {"shell": writing(subject) if builds else "", "report": REPORTS[role]}
        written = json.loads((self.directory / "script.json").read_text()).get(part, [])
        return usual | (written[number] if number < len(written) else {})

    def answer(self, request):
        """The same parts, as the model behind a real CLI: the shell command, then the report."""
        *earlier, last = (message["content"] for message in request["messages"])
        if last[0]["type"] == "tool_result":
            return {"text": earlier[-1][-1]["input"]["command"].rpartition("\n#")[2]}
        turn = self.turn_for("".join(block["text"] for block in last))
        report = json.dumps(turn["report"])
        return {"shell": f"{turn['shell']}\n#{report}"} if turn["shell"] else {"text": report}


if __name__ == "__main__":
    turn = Cast(sys.argv[1]).turn_for(sys.stdin.read())
    subprocess.run(turn["shell"], shell=True, check=True)
    Path(os.environ["FOREMAN_REPORT"]).write_text(json.dumps(turn["report"]))
