"""Whole commands, timed as a person would time them."""

import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median

from bench.lab import Lab, plan
from bench.results import Line, timed, within
from foreman.api.client import Client
from foreman.api.generated.runs_pb2 import PlanFile, SubmitRequest
from foreman.api.generated.runs_pb2_grpc import RunsStub
from foreman.home import Home


def submit(lab: Lab) -> Iterator[Line]:
    lab.add_account("true", 4)

    def seconds(tasks: int) -> float:
        text = plan("Work", tasks)
        return median(timed(lambda: lab.submit(text, "--new")) for _ in range(3))

    few, many = seconds(1000), seconds(10_000)
    met = many <= 11 * few and many < 10
    yield Line("Submitting 10,000 Tasks, against 1,000", many, few, "s", "≤ 11x, < 10 s", met)


def status(lab: Lab) -> Iterator[Line]:
    lab.add_account("sleep 600", 4)
    lab.host("north")
    lab.submit(plan("Work", 100))
    pairs = [
        (
            timed(lambda: lab.opsee("foreman status")),
            timed(lambda: lab.run(sys.executable, "-c", "import click, grpc")),
        )
        for _ in range(21)
    ]
    ours, baseline = (1000 * median(times) for times in zip(*pairs, strict=True))
    measure = '`foreman status`, against `python -c "import click, grpc"`'
    yield within(2, measure, ours, baseline, "ms")


def review(lab: Lab) -> Iterator[Line]:
    """Each Initiative has two Tasks that wait for a host, so that none can be passed over."""
    lab.add_account("true", 4)
    home = Home.open(Path(lab.env["OPSEE_HOME"]))
    api = lab.cleanup.enter_context(closing(Client(home.api_address, home.secret("api"))))

    def milliseconds(numbers: range) -> float:
        for number in numbers:
            text = plan(f"Work {number}", 2).encode()
            file = PlanFile(content=text, format="markdown", repository=lab.remote)
            api.call(api.stub(RunsStub).Submit, SubmitRequest(plan=file))
        return 1000 * median(timed(lambda: lab.opsee("foreman review")) for _ in range(21))

    few = milliseconds(range(5))
    many = milliseconds(range(5, 500))
    yield within(2, "`foreman review` with 500 Initiatives, against 5", many, few, "ms")
