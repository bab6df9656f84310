"""Following a feature run from a terminal, and asking there for its Approvals."""

import json
import sys
import time
from collections.abc import Iterator
from typing import Any

import click

from cli.output import note, say
from cli.session import Session, user_name
from foreman.api.generated import features_pb2 as pb
from foreman.api.generated.features_pb2_grpc import FeaturesStub
from foreman.errors import BadInput, Unavailable
from foreman.text import one_line

Run = dict[str, Any]

_POLL_SECONDS = 0.5


def call(session: Session, method: str, request: object) -> Any:
    rpc = getattr(session.api.stub(FeaturesStub), method)
    return json.loads(session.api.call(rpc, request).json)


def someone_is_here() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def describe(run: Run) -> str:
    """One line on where it stands."""
    if run["diagnostics"]["items"]:
        return f"{run['run_id']} ({run['status']}): {one_line(run['diagnostics']['summary'])}"
    return f"{run['run_id']} ({run['status']}): {at_work(run)}"


def at_work(run: Run) -> str:
    return ", ".join(
        it["action"] if it["action"] == it["subject"] else f"{it['action']} of {it['subject']}"
        for it in run["work"]
    )


def changes(session: Session, run_id: str, timeout: float | None = None) -> Iterator[Run]:
    """Its status, again at each change, until it has ended or halted or the time is up."""
    deadline, last = time.monotonic() + (float("inf") if timeout is None else timeout), None
    while True:
        try:
            run = call(session, "GetFeature", pb.FeatureRequest(run_id=run_id))
        except Unavailable:  # the control plane is restarting, and the run is safe in Postgres
            if last is None:
                raise
        else:
            if last != (last := (run["generation"], run["diagnostics"]["summary"])):
                yield run
            if run["status"] != "running" or run["halted"]:
                return
        if time.monotonic() >= deadline:
            return
        time.sleep(_POLL_SECONDS)


def approval_text(session: Session, run_id: str, gate: str) -> tuple[str, str]:
    """All that an Approval shows, and the hash of just that."""
    files = call(session, "GetFeatureFiles", pb.FeatureRequest(run_id=run_id))
    asked = json.loads(files["run.json"])["gates"][gate]
    refs = [ref for ref in asked["shows"] if ref.endswith(".md") and ref != asked["question_ref"]]
    parts = [f"--- {ref}\n{files.get(ref, 'This is missing.')}" for ref in refs]
    return "\n".join([*parts, f"---\n{files.get(asked['question_ref'], '')}"]), asked["hash"]


def follow_and_answer(session: Session, run_id: str) -> int:
    """Returns the exit code."""
    said = None
    try:
        for run in changes(session, run_id):
            if said != (said := describe(run)):
                say(said)
            if run["pending_gate"] and not run["halted"]:
                _ask(session, run_id, run["pending_gate"])
    except (KeyboardInterrupt, click.Abort):
        note(f"\nThe run goes on. To return to it: opsee factory resume {run_id}")
        return 1
    return 0 if run["status"] == "completed" else 1


def _ask(session: Session, run_id: str, gate: str) -> None:
    text, seen = approval_text(session, run_id, gate)
    say(f"\n{text}")
    choice = click.Choice(["approve", "changes", "stop"], case_sensitive=False)
    word = click.prompt("Your answer", type=choice)
    message = click.prompt("What should change") if word == "changes" else ""
    request = pb.AnswerFeatureRequest(run_id=run_id, gate=gate, answer=word, message=message)
    request.hash, request.source, request.by = seen, "human", user_name()
    try:
        call(session, "AnswerFeature", request)
    except BadInput as error:  # someone else has answered meanwhile
        note(str(error))
