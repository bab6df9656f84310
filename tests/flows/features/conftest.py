import sys

import pytest

from tests.support.features import cast
from tests.support.waiting import until


class Studio:
    """A fleet, a repository and a cast, for feature runs."""

    def __init__(self, fleet, origin):
        self.fleet, self.origin = fleet, origin
        self.cast = cast.Cast(fleet.scratch / "cast")
        self.cast.rewrite({})

    def start(self, *flags, script=None, name="greet"):
        self.cast.rewrite(script or {})
        where = ("--repo", self.origin.url, "--run-id", name)
        return self.fleet.json("factory start", *where, *flags, "Greet people")

    def status(self, name="greet"):
        return self.fleet.json("factory status", name)

    def settle(self, name="greet"):
        """Its status once it has ended, halted or come to an Approval."""

        def still():
            run = self.status(name)
            return not run["work"] and run

        return until(still, f"{name} to stand still", seconds=120)

    def answer(self, gate, *words, name="greet"):
        assert self.settle(name)["pending_gate"] == gate
        return self.fleet.json("factory answer", name, gate, *(words or ["approve"]))

    def file(self, ref, name="greet"):
        return self.fleet.json("factory show", name, ref)["content"]


@pytest.fixture
def studio(workshop, origin):
    workshop.env["OPSEE_WATCH_SECONDS"] = "0.2"
    studio = Studio(workshop, origin)
    usage = """echo '{"total_tokens": 10}' > $FOREMAN_USAGE"""
    play = f"{sys.executable} -IS {cast.__file__} {studio.cast.directory}"
    workshop.agent(f"{usage}; {play}", "--cap=4", "--reports=tokens")
    if not workshop.hosts:
        workshop.host()
    return studio
