"""What a host lets a step do, whatever the step is."""

import pytest
from sqlalchemy import text

from foreman.errors import LeaseLost
from foreman.model.dispatch import Step
from foreman.model.ending import completed
from foreman.model.task import Kind
from foreman.worker.steps import STEPS
from tests.support.fleet import plan
from tests.support.waiting import until

WRITE = text("UPDATE tasks SET title = 'changed' RETURNING id")


def blocked_by_a_fault(live, origin):
    """The reason. The fault is expected, so it is taken out of the log."""
    live.agent()
    _, tasks = live.work_through(origin, plan("a"), expect=1)
    (live.scratch / "workshop.log").write_text("")
    assert live.query("SELECT outcome, slot FROM dispatches") == [("host_error", None)]
    return tasks["a"]["reason"]


def test_a_step_that_no_function_carries_out_blocks_its_task_once(live, origin, monkeypatch):
    monkeypatch.delitem(STEPS, (Kind.TASK, Step.IMPLEMENT))
    assert "KeyError" in blocked_by_a_fault(live, origin)


def test_a_read_cannot_write(live, origin, monkeypatch):
    step = {(Kind.TASK, Step.IMPLEMENT): lambda job: job.read(lambda c: c.scalar(WRITE))}
    monkeypatch.setitem(STEPS, *step.popitem())
    assert "read-only transaction" in blocked_by_a_fault(live, origin)
    assert live.query("SELECT title FROM tasks") == [("a",)]


def test_a_write_returns_its_value_and_is_refused_once_the_token_is_stale(
    live, origin, monkeypatch
):
    seen = []

    def step(job):
        seen.append(job.record(lambda connection: connection.scalar(text("SELECT 7"))))
        live.query("UPDATE dispatches SET token = token + 100 RETURNING id")
        with pytest.raises(LeaseLost):
            job.record(lambda connection: connection.scalar(WRITE))
        seen.append("refused")
        return completed()

    monkeypatch.setitem(STEPS, (Kind.TASK, Step.IMPLEMENT), step)
    live.agent()
    live.submit(origin, plan("a"))
    until(lambda: seen == [7, "refused"], "both writes")
    assert live.query("SELECT title FROM tasks") == [("a",)]
