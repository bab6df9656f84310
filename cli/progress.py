"""A Run's progress, redrawn below its events on a terminal. A pipe gets none of it."""

import os
import sys
import time
from collections.abc import Mapping
from typing import Self

import click

from cli.output import as_data, fit, styled
from cli.session import Session
from foreman.api.generated import views_pb2 as pb
from foreman.api.generated.views_pb2_grpc import ViewsStub
from foreman.model.duration import in_words
from foreman.text import one_line

_ASK_SECONDS = 1.0
_BAR_CELLS = 24
_BAR_COLOURS = {
    **dict.fromkeys(("done", "ready"), "green"),
    "not_ready": "magenta",
    **dict.fromkeys(("held", "blocked", "stalled"), "red"),
    "running": "cyan",
}
_MOST_WORKERS = 8
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class LiveProgress:
    def __init__(self, session: Session, initiative: int) -> None:
        self._session = session
        self._request = pb.RunProgressRequest(initiative=initiative)
        self._live = sys.stdout.isatty() and sys.stderr.isatty() and os.getenv("TERM") != "dumb"
        self._progress = pb.RunProgress()
        self._ask_at = 0.0
        self._drawn = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def clear(self) -> None:
        """Makes way for a line that is to stay."""
        if self._drawn:
            self._replace([])
            self._ask_at = 0

    def draw(self) -> None:
        if not self._live:
            return
        if time.monotonic() >= self._ask_at:
            api = self._session.api
            self._progress = api.call(api.stub(ViewsStub).GetProgress, self._request)
            self._ask_at = time.monotonic() + _ASK_SECONDS
        size = os.get_terminal_size(sys.stderr.fileno())
        self._replace(lines_for(self._progress, size.columns or 80)[: (size.lines or 24) - 1])

    def _replace(self, lines: list[str]) -> None:
        back = f"\r\x1b[{self._drawn}A\x1b[J" if self._drawn else ""
        click.echo(back + "".join(f"{line}\n" for line in lines), nl=False, err=True)
        self._drawn = len(lines)


def lines_for(progress: pb.RunProgress, columns: int) -> list[str]:
    """None is as wide as the terminal: one that wrapped would not be erased."""
    # Here, because `status` imports this module and never draws.
    from foreman.views.morning.review_text import tally
    from foreman.views.usage.cost_text import cost_of

    room = columns - 1
    spinner = _SPINNER[int(time.monotonic() * 5) % len(_SPINNER)]
    lines = [
        fit(
            f"{spinner} {it.task}  {it.doing} on {it.host}, "
            f"{in_words(it.seconds)}  {one_line(it.title)}",
            room,
        )
        for it in progress.workers[:_MOST_WORKERS]
    ]
    if (unlisted := len(progress.workers) - _MOST_WORKERS) > 0:
        lines.append(fit(f"  and {unlisted} more", room))
    cost = f", {cost_of(as_data(progress.spend))}" if progress.spend.HasField("cost_usd") else ""
    cells = min(_BAR_CELLS, columns // 3)
    totals = fit(f" {tally(progress.sections)}{cost}", room - cells)
    return ["", *lines, _bar(progress.sections, cells) + totals]


def _bar(counts: Mapping[str, int], cells: int) -> str:
    total, passed, filled, bar = sum(counts.values()) or 1, 0, 0, ""
    for state, colour in _BAR_COLOURS.items():
        passed += counts.get(state, 0)
        reach = passed * cells // total
        bar += styled("━" * (reach - filled), colour)
        filled = reach
    return bar + styled("─" * (cells - filled), "dim")
