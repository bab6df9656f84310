"""Over seeded nights, `review` leaves no Task out, and says that nothing waits only if so."""

import re
from contextlib import suppress
from random import Random

import click
import pytest

from cli.review_text.morning import lines
from foreman.api.generated.tasks_pb2 import ListTasksRequest
from foreman.api.generated.views_pb2 import MorningReviewRequest
from foreman.errors import ForemanError
from foreman.fleet import control_plane, hosts
from foreman.model import ending as endings
from foreman.model.outcome import Outcome
from foreman.queue import breakers, controls, lifecycle
from foreman.views import fleet
from foreman.views.morning.digest import write_digest
from foreman.views.morning.review_text import LISTS, NOTHING_WAITS
from tests.support.fleet import plan
from tests.support.store import Store

ENDINGS = [
    *[endings.completed()] * 5,
    endings.interrupted("its host stopped"),
    endings.after_report("blocked", "I got far.", ["Which port?"]),
    *(endings.blocked(it, "it went wrong.") for it in (Outcome.GATE_FAILED, Outcome.RED_BASE)),
]


class Night:
    def __init__(self, store, random):
        self.store, self.random, self.claims = store, random, []
        store.account(cap=3)
        self.me = store.host()

    def submit(self):
        keys, tasks = "abcd"[: self.random.randint(1, 4)], []
        for place, key in enumerate(keys):
            after = {"after": self.random.choice(keys[:place])} if place % 2 else {}
            pin = {"labels": "foreman:vendor:codex"} if self.random.random() < 0.07 else {}
            tasks.append((key, after | pin))
        self.store.submit(plan(*tasks), stack=self.random.random() < 0.5)

    def start(self):
        self.claims += filter(None, self.store.start(self.me))

    def finish(self):
        while self.claims and self.random.random() < 0.8:
            self.store.settle(self.claims.pop(), self.random.choice(ENDINGS))

    def try_together(self):
        for (run_id,) in self.store.sql("SELECT id FROM runs"):
            self.store.run(run_id)

    def lose_the_host(self):
        self.store.sql("UPDATE hosts SET alive_until = now() - interval '1s'")
        self.store.expire()
        self.claims = []
        self.store.reserve()

    def mend(self):
        if not any(host.live for host in self.store.do(hosts.present)):
            self.me = self.store.host(self.me.host_id)
        for (run_id,) in self.store.sql("SELECT id FROM runs"):
            self.store.do(breakers.resume, run_id, "sam")

    def meddle(self):
        if found := self.store.sql("SELECT id, initiative_id FROM tasks WHERE kind = 'task'"):
            task, run = self.random.choice(found)
            choices = (controls.cancel, task, "sam"), (lifecycle.hold, task, None)
            with suppress(ForemanError):
                self.store.do(*self.random.choice([*choices, (breakers.pause, run, "sam")]))

    def clear_up(self):
        stopped = "state IN ('blocked', 'in_review') OR held AND state = 'todo'"
        for (task,) in self.store.sql(f"SELECT id FROM tasks WHERE {stopped} ORDER BY id"):
            with suppress(ForemanError):
                self.store.do(controls.drop, task, "sam")

    def step(self):
        usual = [self.start, self.finish, self.mend, self.clear_up] * 3
        rare = [self.submit, self.submit, self.try_together, self.lose_the_host, self.meddle]
        self.random.choice([*usual, *rare])()
        self.store.do(control_plane.note_beat)

    def wants_a_person(self):
        """From the tables alone."""
        [(wanted,)] = self.store.sql("""SELECT
            EXISTS (SELECT FROM hosts WHERE alive_until < now())
            OR EXISTS (SELECT FROM runs WHERE paused_by IS NOT NULL OR breaker IS NOT NULL)
            OR EXISTS (SELECT FROM dispatches WHERE state = 'queued' AND route <> '')
            OR EXISTS (SELECT FROM tasks WHERE kind = 'task'
                       AND (state = 'blocked' OR state = 'todo' AND held))
        """)
        return wanted or any(
            it.ready for it in self.store.api("ListTasks", ListTasksRequest()).tasks
        )


@pytest.mark.parametrize("seed", range(3))
def test_each_unfinished_task_is_in_one_section_and_nothing_waits_only_if_so(database, seed):
    night, answers = Night(Store(database), Random(seed)), set()
    night.submit()
    for _ in range(40):
        night.step()
        morning = night.store.api("GetReview", MorningReviewRequest())
        runs, text = (
            [*morning.initiatives, *morning.moving],
            click.unstyle("\n".join(lines(morning, full=False))),
        )
        left = (
            "SELECT identifier FROM tasks WHERE kind = 'task' AND state NOT IN ('done', 'dropped')"
        )
        unfinished = sorted(it for (it,) in night.store.sql(left))
        assert (
            sorted(it.task for run in runs for name in LISTS for it in getattr(run, name))
            == unfinished
        )
        named = re.findall(r'(?m)^[ │]{2,5}(OPS-\d+ "|[Aa]nd OPS.*)', text)
        assert sorted(re.findall(r"OPS-\d+", " ".join(named))) == unfinished, text
        assert (NOTHING_WAITS not in text) == night.wants_a_person(), text
        digest = night.store.do(write_digest)
        assert all(f"Initiative {it.initiative}: " in digest for it in morning.initiatives), digest
        assert all(it.remedy in digest for run in runs for it in run.unstarted), digest
        stopped = {it.task for run in runs for it in (*run.held, *run.blocked)}
        assert {it.task for it in night.store.do(fleet.now).blocked} == stopped
        at_work = night.store.sql(
            "SELECT FROM dispatches WHERE state = 'running' AND step = 'implement'"
        )
        assert sum(len(run.running) for run in runs) == len(at_work)
        answers.add(NOTHING_WAITS in text)
    assert answers == {True, False}


def test_the_digest_has_a_run_whose_only_task_waits_to_be_started(database):
    store = Store(database)
    store.submit(plan(("a", {"ready": "no"})))
    digest = store.do(write_digest)
    assert "0 waiting, 1 not started" in digest
    assert "opsee task label OPS-1 ready-for-agent" in digest
