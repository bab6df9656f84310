"""`gc`."""

import time
from collections.abc import Sequence

import click

from cli.options import json_option
from cli.output import as_data, note, print_json, say, table
from cli.session import Session, pass_session
from foreman.api.generated import maintenance_pb2 as pb
from foreman.api.generated.maintenance_pb2_grpc import MaintenanceStub
from foreman.text import plural

_POLL_SECONDS = 0.2


def _days(written: str) -> float:
    try:
        return float(written.lower().removesuffix("d"))
    except ValueError:
        raise click.BadParameter(f'"{written}" is not a number of days, like 3 or 0.5.') from None


@click.command()
@click.option("--dry-run", is_flag=True, help="Show what would go, and change nothing.")
@click.option(
    "--older-than", metavar="DAYS", type=_days, help="Use this in place of each retention setting."
)
@json_option
@pass_session
def gc(session: Session, dry_run: bool, older_than: float | None, as_json: bool) -> None:
    """Collect old Workspaces, kept installs, Checkpoints and transcripts, on every host.

    The fleet does this by itself every hour. By default a finished Task keeps its Workspace for
    3 days, its Checkpoint for 14 and its transcripts for 30. Nothing goes while it is the only
    copy of some work.

    \b
    Example:
      opsee foreman gc --dry-run --older-than 1
    """
    api = session.api
    rpc = api.stub(MaintenanceStub)
    started = api.call(rpc.StartGc, pb.StartGcRequest(dry_run=dry_run, older_than_days=older_than))
    while (answers := api.call(rpc.GetGc, pb.GetGcRequest(id=started.id))).awaited_hosts:
        time.sleep(_POLL_SECONDS)
    findings = [*answers.findings, *started.findings]
    collected = [finding for finding in findings if not finding.kept_because]
    kept = [finding for finding in findings if finding.kept_because]
    if as_json:
        print_json(
            {
                "dry_run": dry_run,
                "collected": [as_data(finding) for finding in collected],
                "kept": [as_data(finding) for finding in kept],
                "absent_hosts": list(answers.absent_hosts),
            }
        )
    else:
        _show(collected, kept, dry_run=dry_run)
    for host in answers.absent_hosts:
        note(f'Host "{host}" did not answer. It collects its own when it next starts.')


def _show(
    collected: Sequence[pb.GcFinding], kept: Sequence[pb.GcFinding], *, dry_run: bool
) -> None:
    if not (collected or kept):
        say("Nothing is past its retention. To look at newer things too: --older-than 0")
        return
    verb = "would collect" if dry_run else "collected"

    def fate(it: pb.GcFinding) -> str:
        if it.kept_because:
            return f"kept: {it.kept_because}"
        return f"{verb}, with its work saved as {it.saved_as}" if it.saved_as else verb

    table(
        ("TASK", "WHAT", "HOST", "SIZE", "FATE", "PATH"),
        (
            (it.task, it.kind, it.host, _size(it.size_bytes), fate(it), it.path)
            for it in (*collected, *kept)
        ),
    )
    freed = _size(sum(it.size_bytes for it in collected))
    say(f"\n{verb.capitalize()} {plural(len(collected), 'item')} ({freed}). Kept {len(kept):,}.")


def _size(count: int) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 100_000 else f"{count / 1e3:.1f} kB"
