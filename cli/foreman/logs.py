"""`logs`."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import click

from cli.follow import POLL_SECONDS, ride_out
from cli.options import NUMBER, json_option
from cli.output import as_data, note, print_json, say, styled
from cli.session import Session, pass_session
from foreman.api.generated import views_pb2 as pb
from foreman.api.generated.views_pb2_grpc import ViewsStub
from foreman.errors import BadInput, ForemanError, Unavailable

# Every line of an agent's stands behind a margin, so that none can pass for a heading of ours.
_MARGINS = {
    "said": ("● ", None),
    "thought": ("~ ", "dim"),
    "call": ("▸ ", "cyan"),
    "result": ("  │ ", "dim"),
    "report": ("■ ", "bold"),
    "notice": ("· ", "yellow"),
    "error": ("✗ ", "red"),
    "output": ("  ", None),
}


@click.command()
@click.argument("task_id", metavar="TASK")
@click.option("--lines", "-n", type=NUMBER, default="200", help="Entries to start with [200].")
@click.option("--all", "everything", is_flag=True, help="Start from the first line.")
@click.option("--attempt", type=NUMBER, help="An earlier attempt [the latest].")
@click.option("--follow/--no-follow", "-f", default=True, help="Stay with a running turn [yes].")
@click.option("--raw", is_flag=True, help="Print the vendor's own lines.")
@json_option
@pass_session
def logs(
    session: Session,
    task_id: str,
    lines: int,
    everything: bool,
    attempt: int | None,
    follow: bool,
    raw: bool,
    as_json: bool,
) -> None:
    """Show what a Task's agent is saying and doing, on whichever host.

    A running turn is followed to its end. With --json, each entry is one object on a line.

    \b
    Example:
      opsee foreman logs OPS-12 --lines 20
    """
    reader = _Reader(session, task_id, raw, as_json)
    listing = reader.turns()
    if follow and attempt is None and listing.starting:
        note(f"A host is making ready for {listing.task}'s next turn. Waiting for it to begin.")
        while (listing := reader.turns()).starting:
            time.sleep(POLL_SECONDS)
    for turn, page in reader.first_pages(_chosen(listing, attempt), None if everything else lines):
        ended = page.HasField("outcome")
        state = "Stored tail" if ended else "Streaming" if follow else "Snapshot"
        reader.remark(f"{state}: {listing.task}, {_describe(turn)}", "bold")
        if page.skipped:
            reader.remark("Earlier lines are left out. To see them, add --all.", "dim")
        page = reader.read_on(turn, page, follow=follow)
        if page.outcome:
            reader.remark(f"The turn ended: {page.outcome}.", "dim")
        if ended or not page.outcome:
            continue
        if (latest := reader.turns().turns[-1]).id != turn.id:
            reader.remark(f"Now at {_describe(latest)}. Run this again to follow it.", "dim")
        elif page.outcome != "completed":
            reader.remark(f"For what comes next: opsee foreman why {listing.task}", "dim")


def _chosen(listing: pb.TurnList, attempt: int | None) -> list[pb.TurnRecord]:
    if not listing.turns:
        raise ForemanError(
            f"{listing.task} has had no turn, so it has no transcript. "
            f"See: opsee foreman why {listing.task}"
        )
    wanted = listing.turns[-1].attempt if attempt is None else attempt
    if not (turns := [turn for turn in listing.turns if turn.attempt == wanted]):
        latest = max(turn.attempt for turn in listing.turns)
        raise BadInput(f"{listing.task} has no attempt {attempt}. Its latest is {latest}.")
    return turns


def _describe(turn: pb.TurnRecord) -> str:
    attempt = f"attempt {turn.attempt}, " if turn.attempt else ""
    return f"{attempt}{turn.step} turn on host {turn.host} as {turn.account} ({turn.vendor})"


def print_entry(voice: str, text: str) -> None:
    mark, style = _MARGINS.get(voice, _MARGINS["output"])
    margin = mark if voice == "result" else " " * len(mark)
    click.echo(styled(mark + text.replace("\n", f"\n{margin}"), style))


@dataclass(frozen=True)
class _Reader:
    session: Session
    task: str
    raw: bool
    as_json: bool

    def turns(self) -> pb.TurnList:
        api = self.session.api
        return api.call(api.stub(ViewsStub).ListTurns, pb.ListTurnsRequest(task=self.task))

    def first_pages(
        self, turns: Sequence[pb.TurnRecord], room: int | None
    ) -> Iterable[tuple[pb.TurnRecord, pb.TranscriptPage]]:
        """Where to begin in each turn, so that `room` entries are shown in all."""
        if room is None:
            return ((turn, self._page(turn, start=0)) for turn in turns)
        pages = []
        for turn in reversed(turns):
            page = self._page(turn, last=room)
            pages.append((turn, page))
            room -= len(page.entries)
            if page.skipped or not room:
                break
        return reversed(pages)

    def read_on(
        self, turn: pb.TurnRecord, page: pb.TranscriptPage, *, follow: bool
    ) -> pb.TranscriptPage:
        """Prints this page and those after it, and returns the last, which is empty."""
        self._print(turn, page)
        while True:
            start = page.next
            try:
                page = self._page(turn, start=start)
                self._print(turn, page)
                if page.next != start:
                    continue
                if page.outcome or not follow:
                    return page
            except Unavailable as error:
                if not follow:
                    raise
                ride_out(self.session, error)
            time.sleep(POLL_SECONDS)

    def remark(self, text: str, style: str) -> None:
        if self.raw or self.as_json:
            note(text)
        else:
            click.echo(styled(text, style))

    def _page(
        self, turn: pb.TurnRecord, *, start: int | None = None, last: int | None = None
    ) -> pb.TranscriptPage:
        api = self.session.api
        request = pb.TranscriptRequest(turn=turn.id, start=start, last=last, raw=self.raw)
        return api.call(api.stub(ViewsStub).GetTranscript, request)

    def _print(self, turn: pb.TurnRecord, page: pb.TranscriptPage) -> None:
        for entry in page.entries:
            if self.as_json:
                about = {"turn": turn.id, "step": turn.step, "attempt": turn.attempt or None}
                print_json(about | as_data(entry))
            elif self.raw:
                say(entry.text)
            else:
                print_entry(entry.voice, entry.text)
