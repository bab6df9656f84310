"""The Run Record in words."""

from collections.abc import Callable, Mapping
from typing import Any

from foreman.model.checks.finding import Finding, Severity
from foreman.model.fleet.refusal import Refusal
from foreman.model.outcome import Outcome
from foreman.text import plural
from foreman.views import checks_text

Event = Mapping[str, Any]

_TRIALS = ("trial", "retrial")
_STEPS: dict[str, str] = {
    "gate": "fixing the Gate",
    "triage": "drafting its Verification",
    "verify": "verifying",
    "review": "reviewing",
    "revise": "revising",
    "repair": "repairing",
    "restack": "restacking",
    "attend": "open in a person's terminal",
    "check": "checking the Run Recipe",
    "learnings": "proposing Learnings",
    **dict.fromkeys(_TRIALS, "testing the Tasks together"),
    "factory": "working on a feature run",
}


def describe(event: Event) -> str | None:
    """One line, for the events that a person would want to see go by. It may quote an agent."""
    word = _WORDINGS.get(event["kind"])
    return word(event) if word else None


def doing(step: str, stage: str, *, ungated: bool = False) -> str:
    """What a running Dispatch is at."""
    if stage == "turn" or step in ("restack", "check", "learnings", *_TRIALS):
        return _STEPS.get(step, "implementing")
    checking = "checking its change" if ungated else "running the Gates"
    return {"handoff": "handing off", "gates": checking}.get(stage, stage)


def _dispatch(event: Event) -> str:
    step = event["step"]
    what = f"attempt {event['attempt']}" if step == "implement" else _STEPS.get(step, step)
    account = f" as {event['account']}" if event.get("account") else ""
    rescued = ", from its Checkpoint" if event.get("from_checkpoint") else ""
    session = ", in the same session" if event.get("resumed") else rescued
    return f"{what} on host {event['host']}{account}{session}"


def _command(event: Event) -> str | None:
    if code := event["exit_code"]:
        return f"{event['kind']} failed with exit code {code}: {event['command']}"
    return "installed" if event["kind"] == "install" and event.get("task") else None


def _gate(event: Event) -> str | None:
    if event["kind"] == "base_gate" and event["passed"]:
        return None
    ended = "passed" if event["passed"] else f"failed, exit {event['exit_code']}"
    where = " on the base commit" if event["kind"] == "base_gate" else ""
    if earlier := event.get("inherited_from"):
        where = f" on the same files, at {earlier[:7]}"
    return f'Gate "{event["gate"]}" {ended}{where}'


def _evidence(event: Event) -> str:
    measured = checks_text.size(*(event["size"][name] for name in ("files", "added", "removed")))
    blocking = [Finding.of(it) for it in event["findings"] if it["severity"] == Severity.BLOCKING]
    weakened = f"; a check was weakened: {blocking[0]}" if blocking else ""
    return f"{measured}; new tests: {event['proof']}{weakened}"


def _review(event: Event) -> str:
    if not (answer := event["answer"]):
        return f"the Reviewer gave no answer: {event['reason']}"
    said = {"approved": "approved it", "question": "has a question"}
    verdict = said.get(event["status"], "asked for changes")
    return f"the Reviewer {verdict}, at {answer['risk']} risk: {answer['summary']}"


def _verdict(event: Event) -> str:
    found = plural(len(event.get("defects") or ()), "Defect")
    return {
        "passed": "the Verifier passed it",
        "defects": f"the Verifier found {found}: {event['summary']}",
        "skipped": f"not verified in a browser: {event['summary']}",
    }.get(event["status"], f"no Verdict: {event['summary']}")


def _account(event: Event) -> str:
    until = f" until {event['until']}" if event.get("until") else ""
    reason = f": {event['reason']}" if event.get("reason") else ""
    return f'Account "{event["account"]}" is {event["state"]}{until}{reason}'


def _breaker(event: Event) -> str:
    if event["state"] == "lifted":
        return f"the {event['breaker']} Breaker was lifted"
    return f"the {event['breaker']} Breaker halted the Run: {event['reason']}"


def _repair(event: Event) -> str:
    if event["number"] is None:
        return f"answering {event['title']}"
    return f"repair {event['number']} of {event['cap']} ({event['cause']}): {event['title']}"


def _trial_gate(event: Event) -> str:
    on = (
        f"{plural(len(event['tasks']), 'Task')} on the base" if event["tasks"] else "the base alone"
    )
    return f'in a trial of {on}, Gate "{event["gate"]}" {"passed" if event["passed"] else "failed"}'


def _trial(event: Event) -> str:
    if "error" in event:
        return f"the Tasks could not be tested together: {event['error']}"
    passed = f"{plural(len(event['passed']), 'Task')} passed together"
    problems = "".join(f" {task}: {problem}" for task, problem in event["problems"].items())
    return f"{passed} on {event['base']} at {event['base_sha'][:7]}.{problems}"


def _control(event: Event) -> str:
    message = f": {event['message']}" if event.get("message") else ""
    return f"{event['action']}, by {event.get('who') or 'a person'}{message}"


def _task(event: Event) -> str | None:
    match event:
        case {"state": "in_review"}:
            return "in review"
        case {"state": "done"}:
            return "done"
        case {"state": "blocked", "reason": reason}:
            return f"blocked: {reason}"
        case {"state": "dropped", "reason": reason}:
            return f"dropped: {reason}"
        case {"outcome": Outcome.GATE_FAILED}:
            return None  # the Gate's own event has just said as much
        case {"reason": str(reason)}:
            return f"will go on: {reason}"
    return None


_WORDINGS: dict[str, Callable[[Event], str | None]] = {
    "dispatch": _dispatch,
    **dict.fromkeys(("install", "setup", "teardown"), _command),
    **dict.fromkeys(("checkpoint", "signing"), lambda event: f"warning: {event['warning']}"),
    "refusal": lambda event: f"on host {event['host']}, {Refusal(event['what'], event['setting'])}",
    "denial": lambda event: f"the agent was denied {event['tool']}: {event['what']}".rstrip(": "),
    "left_out": lambda event: f"left out: {', '.join(event['files'])}",
    "handoff": lambda event: f"pushed {event['branch']} at {event['sha'][:7]}",
    **dict.fromkeys(("gate", "base_gate"), _gate),
    "flake": lambda event: f'Gate "{event["gate"]}" is flaky: it failed, and then passed',
    "evidence": _evidence,
    "verdict": _verdict,
    "review": _review,
    "account": _account,
    "control": _control,
    "breaker": _breaker,
    "pull_request": lambda event: f"pull request {event['action']}: {event['url']}",
    "repair": _repair,
    "escalation": lambda event: f"escalated to {' or '.join(event['to'])}, for one fresh attempt",
    "trial_gate": _trial_gate,
    "trial": _trial,
    "factory": lambda event: event["message"],
    "task": _task,
}
