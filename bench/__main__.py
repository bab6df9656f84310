"""`python -m bench [NAME...]` prints the table of docs/performance.md."""

import os
import platform
import signal
import time
from collections.abc import Callable, Iterable
from functools import partial

import click

from bench import commands, dispatches, idle, memory, night, sandbox, scale, slots, ticks
from bench.lab import Lab, open_lab
from bench.results import Line

MEASURES: dict[str, Callable[[Lab], Iterable[Line]]] = {
    "node": partial(night.measure, night.NODE),
    "uv": partial(night.measure, night.UV),
    "overhead": slots.overhead,
    "refill": slots.refill,
    "invited": slots.invited,
    "sandbox": sandbox.measure,
    "dispatches": dispatches.measure,
    "idle": idle.measure,
    "tick": ticks.measure,
    "submit": commands.submit,
    "memory": memory.measure,
    "scale": scale.measure,
    "status": commands.status,
    "review": commands.review,
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(MEASURES)))
def main(names: tuple[str, ...]) -> None:
    """Measure these, or everything. A miss is a result, and not a failure."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the fleet is taken down
    began, load = time.monotonic(), os.getloadavg()[0]
    click.echo("| Name | Measure | Foreman | Baseline | Ratio | Target | |\n" + "|---" * 7 + "|")
    for name in names or MEASURES:
        with open_lab() as lab:
            for line in MEASURES[name](lab):
                click.echo(f"| `{name}` {line}")
    click.echo(
        f"\n{os.cpu_count()} cores, {platform.system()} {platform.machine()}, "
        f"Python {platform.python_version()}, load {load:.1f} at the start, "
        f"{time.monotonic() - began:.0f} s in all."
    )


main(prog_name="python -m bench")
