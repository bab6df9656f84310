"""`cost`."""

import click

from cli.options import NUMBER, SECONDS, json_option
from cli.output import as_data, print_json, say, table
from cli.session import Session, pass_session
from foreman.api.generated import views_pb2 as pb
from foreman.api.generated.views_pb2_grpc import ViewsStub
from foreman.text import clip, plural
from foreman.views.usage.cost_text import GROUPINGS, cost_of, coverage_note, tokens, tokens_of

_LISTED = 15
_DESCRIBED_BY = {"run": "TITLE", "task": "TITLE", "account": "VENDOR", "escalation": "TITLE"}
_NUMBERS = ("TURNS", "INPUT", "OUTPUT", "CACHE READ", "CACHE WRITE", "TOKENS", "COST")


@click.command()
@click.argument("initiative", type=NUMBER, required=False)
@click.option(
    "--by",
    type=click.Choice(GROUPINGS, case_sensitive=False),
    multiple=True,
    help="Only this table, with all its rows.",
)
@click.option(
    "--since",
    type=SECONDS,
    metavar="DURATION",
    help="Only turns that ended within this time, such as 12h or 7d.",
)
@json_option
@pass_session
def cost(
    session: Session,
    initiative: int | None,
    by: tuple[str, ...],
    since: float | None,
    as_json: bool,
) -> None:
    """Show tokens and cost by Run, Task, Account, step, role, model and escalation.

    It is what the vendors reported or streamed, and "-" is absent, not zero.

    \b
    Example:
      opsee foreman cost --since 12h --by account
    """
    request = pb.CostRequest(initiative=initiative, within_seconds=since)
    report = session.api.call(session.api.stub(ViewsStub).GetCost, request)
    if as_json:
        print_json(as_data(report))
        return
    if not report.totals.turns:
        say("No turn has ended" + (" in that time." if since is not None else " yet."))
        return
    totals = as_data(report.totals)
    say(f"{plural(totals['turns'], 'turn')}, tokens {tokens_of(totals)}, cost {cost_of(totals)}")
    if caveat := coverage_note(totals):
        say(caveat)
    for grouping in by or GROUPINGS:
        rollups = list(getattr(report, f"by_{grouping}"))
        if not (rollups or by):
            continue
        left_out = 0 if by else max(0, len(rollups) - _LISTED)
        if left_out:
            rollups.sort(key=lambda it: (it.cost_usd, it.total_tokens), reverse=True)
        say()
        rows = map(_row, rollups[: len(rollups) - left_out])
        table((grouping.upper(), *_NUMBERS, _DESCRIBED_BY.get(grouping, "")), rows, right=_NUMBERS)
        if left_out:
            say(f"and {left_out:,} that spent less. To see them, add --by {grouping}")


def _row(message: pb.CostRollup) -> tuple[object, ...]:
    it = as_data(message)
    parts = (
        tokens(it[f"{part}_tokens"]) for part in ("input", "output", "cache_read", "cache_write")
    )
    title = clip(it["title"] or " ", 40)
    return it["name"] or "(not reported)", it["turns"], *parts, tokens_of(it), cost_of(it), title
