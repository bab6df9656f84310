import json

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from foreman.db import outbox
from foreman.errors import BadInput
from foreman.settings import Settings
from foreman.telemetry import metrics, notifications
from tests.support.fleet import plan
from tests.support.servers.receiver import Receiver
from tests.support.waiting import until

SHOW_TRACE = 'echo "${TRACEPARENT:-none}" > trace.txt'


def scrape(workshop):
    families = text_string_to_metric_families(metrics.exposition(workshop.plane.database).decode())
    return {
        (it.name, *(value for key, value in sorted(it.labels.items()) if key != "id")): it.value
        for family in families
        for it in family.samples
    }


def spans_in(collector):
    batches = (ExportTraceServiceRequest.FromString(body) for body in collector.bodies)
    scopes = (scope for it in batches for of in it.resource_spans for scope in of.scope_spans)
    return {span.name: span for scope in scopes for span in scope.spans}


def test_metrics_count_the_work_and_leave_out_what_no_vendor_reported(workshop, origin):
    workshop.host()
    workshop.agent(SHOW_TRACE, "--cap", "3")
    workshop.work_through(origin, plan("a", "b"))

    found = scrape(workshop)

    assert found["foreman_tasks", "in_review"] == 2
    assert found["foreman_tasks", "todo"] == found["foreman_dispatches", "running"] == 0
    assert found["foreman_account_cap", "agent"] == 3
    assert found["foreman_account_state", "agent", "active"] == 1
    assert found["foreman_account_state", "agent", "paused"] == 0
    assert found["foreman_host_up", "north"] == 1
    assert sum(value for key, value in found.items() if key[0] == "foreman_turns_total") == 2
    assert not [key for key in found if "cost" in key[0] or "tokens" in key[0]]
    assert origin.show("ops-1", "trace.txt") == "none", "spans are off unless configured"


def test_one_trace_runs_from_submit_through_the_dispatch_to_the_agent(workshop, origin):
    with Receiver() as collector:
        workshop.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://{collector.address}"
        workshop.host()
        workshop.agent(SHOW_TRACE)
        workshop.work_through(origin, plan("a"))
        until(lambda: len(spans_in(collector)) == 3, "the spans")

    submit, dispatch, turn = map(spans_in(collector).get, ("submit", "dispatch", "turn"))
    assert (dispatch.parent_span_id, turn.parent_span_id) == (submit.span_id, dispatch.span_id)
    facts = {it.key: it.value.string_value for it in (*dispatch.attributes, *turn.attributes)}
    assert [facts[f"foreman.{it}"] for it in ("task", "host", "account")] == [
        "OPS-1",
        "north",
        "agent",
    ]
    assert origin.show("ops-1", "trace.txt").startswith(
        f"00-{submit.trace_id.hex()}-{turn.span_id.hex()}-"
    )


def test_a_target_that_is_down_neither_delays_nor_repeats_another_and_catches_up(workshop):
    with Receiver() as steady, Receiver() as shaky:
        shaky.is_down = True
        urls = f"json://me:made-up-secret@{shaky.address} json://{steady.address}"
        workshop.env["OPSEE_NOTIFY_URLS"] = urls
        workshop.do(outbox.notify, "breaker", "First\x1b[2J\nline", "A Breaker tripped.")
        workshop.do(outbox.notify, "summary", "Second", "All done.")
        until(lambda: len(steady.bodies) == 2 and shaky.refused, "the steady target's news")
        assert (
            "made-up-secret" not in str(workshop.query("SELECT * FROM outbox")) + workshop._logs()
        )
        shaky.is_down = False
        until(lambda: not workshop.query("SELECT id FROM outbox"), "the rest")

    for target in (steady, shaky):
        said = [(it["title"], it["type"]) for it in map(json.loads, target.bodies)]
        assert said == [("First line", "warning"), ("Second", "info")]


@pytest.mark.parametrize("targets", [0, 1])
def test_notifications_that_nobody_takes_do_not_pile_up(database, monkeypatch, targets):
    monkeypatch.setattr(notifications, "MAX_TRIES", 1)
    with database.transaction() as connection:
        outbox.notify(connection, "summary", "Title", "Body")
    with Receiver() as target:
        target.is_down = True
        notifications.deliver_due(
            database, Settings(notify_urls=f"json://{target.address}" * targets)
        )
    with database.transaction() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM outbox").scalar() == 0
    assert target.refused == targets


def test_a_mistyped_target_is_named_by_its_place_and_not_quoted():
    with pytest.raises(BadInput, match="URL 2 of") as refusal:
        notifications.check_targets(Settings(notify_urls="json://127.0.0.1 slak://made-up-secret"))
    assert "made-up-secret" not in str(refusal.value)


def test_a_runs_summary_reaches_the_people(workshop, origin):
    with Receiver() as target:
        workshop.env["OPSEE_NOTIFY_URLS"] = f"json://{target.address}"
        workshop.host()
        workshop.agent()
        workshop.work_through(origin, plan("a"))
        (body,) = until(lambda: target.bodies, "the summary")
    assert "1 ready to review" in body.decode()
