"""The `opsee factory` commands that only read."""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import click

from cli.factory.follow import Run, approval_text, at_work, call, changes, describe
from cli.options import SECONDS, json_option
from cli.output import note, print_json, say, table
from cli.session import Session, pass_session
from foreman.api.generated import features_pb2 as pb
from foreman.errors import BadInput
from foreman.features.traces import ids_in
from foreman.text import dollars, one_line, plural, suggest

_TIMED_OUT = 124
_APPROVALS = ("story", "brief", "pre_pr")
_run = click.argument("run_id", metavar="RUN")


def _get(session: Session, method: str, run_id: str = "") -> Any:
    return call(session, method, pb.FeatureRequest(run_id=run_id))


@click.command("list")
@json_option
@pass_session
def list_runs(session: Session, as_json: bool) -> None:
    """List the feature runs.

    \b
    Example:
      opsee factory list
    """
    found = _get(session, "ListFeatures")
    if as_json:
        print_json(found)
    elif not found:
        say('There are no feature runs. Start one with: opsee factory start "…"')
    else:
        table(
            ("RUN", "STATUS", "SLICES", "COST", "NOW"),
            (
                (
                    it["run_id"],
                    it["status"],
                    _merged(it),
                    _cost(it["cost_attribution"]["totals"]),
                    _now(it),
                )
                for it in found
            ),
        )


def _merged(run: Run) -> str | None:
    merged = sum(each["status"] == "merged" for each in run["slices"])
    return f"{merged}/{len(run['slices'])}" if run["slices"] else None


def _now(run: Run) -> str:
    return run["diagnostics"]["summary"] if run["diagnostics"]["items"] else at_work(run)


def _cost(totals: Mapping[str, Any]) -> str | None:
    if "cost_total" not in totals:
        return None
    return dollars(totals["cost_total"]) + ("+" if "cost_total" in totals["missing"] else "")


@click.command()
@_run
@json_option
@pass_session
def status(session: Session, run_id: str, as_json: bool) -> None:
    """Show where a feature run stands, and what it needs.

    \b
    Example:
      opsee factory status csv
    """
    run = _get(session, "GetFeature", run_id)
    if as_json:
        print_json(run)
        return
    say(describe(run))
    say(f"{one_line(run['title'] or run['request'])}")
    where = f", on {run['branch']} from {run['base_ref']}" if run["branch"] else ""
    say(f"Initiative {run['initiative']}, {run['mode']}{where}\n")
    gates = run["gates"].items()
    slices = filter(None, [*run["slices"], run["acceptance_tests"], *run["remedies"]])
    rows = [
        *(("Approval", name, it["status"], None, it["approval_source"]) for name, it in gates),
        *(
            ("step", it["agent"], it["status"], it["attempts"], it["verdict"])
            for it in run["steps"]
        ),
        *(("slice", it["id"], it["status"], it["attempts"], it["task"]) for it in slices),
        *(("work", it["action"], it["state"], None, _whose(it)) for it in run["work"]),
    ]
    if rows:
        table(("", "NAME", "STATUS", "ATTEMPTS", ""), rows)
    for item in run["diagnostics"]["items"][:1]:
        say(f"\nNext: {item['action']}")


def _whose(work: Mapping[str, Any]) -> str | None:
    """The Task to give to `foreman logs`."""
    return f"{work['task']} on {work['host']}" if work["host"] else work["task"]


@click.command()
@_run
@click.option("--timeout", type=SECONDS, help="Give up after this long, with exit code 124.")
@click.option("--until-approval", is_flag=True, help="Return at an Approval too, with exit code 0.")
@json_option
@pass_session
def watch(
    session: Session, run_id: str, timeout: float | None, until_approval: bool, as_json: bool
) -> None:
    """Print each change until the run ends or halts. Exits 0 if it completed.

    \b
    Example:
      opsee factory watch csv --until-approval
    """
    said = None
    for run in changes(session, run_id, timeout):
        if as_json:
            print_json(run)
        elif said != (said := describe(run)):
            say(said)
        if until_approval and run["pending_gate"]:
            return
    if run["status"] == "running" and not run["halted"]:
        note("Timed out. The run goes on.")
        sys.exit(_TIMED_OUT)
    sys.exit(0 if run["status"] == "completed" else 1)


@click.command()
@_run
@click.argument("name", metavar="[ARTIFACT]", required=False)
@json_option
@pass_session
def show(session: Session, run_id: str, name: str | None, as_json: bool) -> None:
    """Print one of a run's files, or all that an Approval shows. With no name, list the files.

    \b
    Example:
      opsee factory show csv brief
    """
    files = _get(session, "GetFeatureFiles", run_id)
    if name is None:
        print_json(sorted(files)) if as_json else say("\n".join(sorted(files)))
        return
    gate, run = name.lower().replace("-", "_"), json.loads(files["run.json"])
    if asked := run["gates"].get(gate):
        text, seen = approval_text(session, run_id, gate)
        shown = {"ref": asked["artifact"], "content": text, "hash": seen}
        if asked["status"] == "pending" and run["status"] == "running":
            text += f"\nopsee factory answer {run_id} {gate} approve|changes|stop --hash {seen}"
    elif gate in _APPROVALS and run["status"] == "running":
        wait = f"opsee factory watch {run_id} --until-approval"
        raise BadInput(f"The {gate} Approval has not been asked for yet. To wait for it: {wait}")
    else:
        ref = _ref_for(name.lower().replace("_", "-"), files)
        shown, text = {"ref": ref, "content": files[ref]}, files[ref]
    print_json(shown) if as_json else say(text.rstrip("\n"))


def _ref_for(name: str, files: Mapping[str, str]) -> str:
    def names(ref: str) -> tuple[str, ...]:
        path = PurePosixPath(ref.lower().replace("_", "-"))
        return str(path), str(path.with_suffix("")), path.name, path.stem

    own = [ref for ref in sorted(files) if name in names(ref)]
    if len(own) > 1:
        raise BadInput(f'"{name}" could be {" or ".join(own)}. Name one of those.')
    if not own:
        stems = dict.fromkeys(PurePosixPath(ref).stem for ref in sorted(files))
        raise BadInput(f'The run has no "{name}" yet. {suggest(name, stems)}')
    return own[0]


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@json_option
@pass_session
def validate(session: Session, run_id: str | None, as_json: bool) -> None:
    """Check that a run's files are still what was shown and accepted. By default, every run's.

    \b
    Example:
      opsee factory validate csv
    """
    found = [_get(session, "GetFeature", run_id)] if run_id else _get(session, "ListFeatures")
    checked = [
        {"run_id": it["run_id"], "ok": it["diagnostics"]["classification"] != "invalid"}
        | {"diagnostics": it["diagnostics"]}
        for it in found
    ]
    ok = all(it["ok"] for it in checked)
    if as_json:
        print_json(checked[0] if run_id else {"ok": ok, "runs": checked})
    for it in [] if as_json else checked:
        verdict = "valid" if it["ok"] else f"invalid: {it['diagnostics']['summary']}"
        say(f"{it['run_id']} is {verdict}")
    sys.exit(0 if ok else 1)


@click.command("cost-report")
@_run
@click.option("--telemetry", is_flag=True, help="Add the ids in this shell's TRACEPARENT.")
@json_option
@pass_session
def cost_report(session: Session, run_id: str, telemetry: bool, as_json: bool) -> None:
    """Show what the vendors reported, by agent, step and slice. It is not a bill.

    \b
    Example:
      opsee factory cost-report csv
    """
    report = _get(session, "GetFeatureCost", run_id)
    inherited = os.environ.get("FEATURE_FACTORY_TRACEPARENT") or os.environ.get("TRACEPARENT", "")
    if telemetry and (ids := ids_in(inherited)):
        report["telemetry"] = ids
    if as_json:
        print_json(report)
        return
    groups = [("total", "", report["totals"])] + [
        (kind, json.dumps(name), totals)
        for kind in ("agent", "step", "slice")
        for name, totals in report[f"by_{kind}"].items()
    ]
    table(
        ("BY", "NAME", "TURNS", "TOKENS", "COST", "STATUS", "MISSING"),
        (
            (
                kind,
                name,
                it["entry_count"],
                it.get("total_tokens"),
                _cost(it),
                it["status"],
                ", ".join(it["missing"]),
            )
            for kind, name, it in groups
        ),
    )
    if "telemetry" in report:
        say("\nTrace {trace_id}, span {parent_span_id}".format(**report["telemetry"]))


@click.command()
@_run
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path), required=False)
@json_option
@pass_session
def export(session: Session, run_id: str, directory: Path | None, as_json: bool) -> None:
    """Write the run directory: run.json, gates, artifacts, plan, evidence and reviews.

    It goes to .opencode/factory/RUN unless another is named, and may replace its own export.

    \b
    Example:
      opsee factory export csv /tmp/csv
    """
    files = _get(session, "GetFeatureFiles", run_id)
    run = json.loads(files["run.json"])
    name = run["run_id"]
    directory = directory or Path(".opencode", "factory", name)
    try:
        if directory.exists() and any(directory.iterdir()) and not _holds(directory, run):
            raise BadInput(f"{directory} holds other files. Name an empty or a new directory.")
        for renamed in directory.glob("steering/pending-*.json"):
            renamed.unlink()
        for ref, content in files.items():
            (directory / ref).parent.mkdir(parents=True, exist_ok=True)
            (directory / ref).write_bytes(content.encode())
    except OSError as error:
        raise BadInput(f"Cannot write to {directory}: {error.strerror}.") from None
    if as_json:
        print_json({"run_id": name, "directory": str(directory.resolve()), "files": sorted(files)})
    else:
        say(f"Wrote {plural(len(files), 'file')} to {directory}")


def _holds(directory: Path, run: Run) -> bool:
    """A name is free again after `cleanup`, when an export may be all that is left of its run."""
    try:
        there = json.loads((directory / "run.json").read_bytes())
        return all(there[key] == run[key] for key in ("run_id", "created_at"))
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return False


COMMANDS = (list_runs, status, watch, show, validate, cost_report, export)
