"""The one way in which a feature run changes: locked, read, moved on, and written back."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from foreman.db import outbox
from foreman.errors import BadInput
from foreman.features import branch_task, flow, records, requests, results
from foreman.features import orders as orders
from foreman.features.export import diagnostics
from foreman.features.state import Feature
from foreman.queue import runs
from foreman.queue.record import events


def read(connection: Connection, run_id: int) -> tuple[records.FeatureRow, Feature]:
    row = records.find(connection, run_id)
    if row is None:
        raise BadInput("That feature run has been cleaned up.")
    return row, Feature(**row.state, files=row.files)


@contextmanager
def changing(connection: Connection, run_id: int, **columns: object) -> Iterator[Feature]:
    """Whatever the caller does to it, and all the work that follows, commit together."""
    runs.lock(connection, run_id)
    row, feature = read(connection, run_id)
    yield feature
    _take_silent_endings(connection, feature)
    for order in flow.proceed(feature):
        orders.send(connection, run_id, feature, order)
    if feature.status != "running":
        orders.recall(connection, run_id, feature, "its feature run has ended.")
        columns = {"trace": {}}
    if feature.status != row.state["status"]:
        requests.report(connection, feature)
        if feature.is_proposed:
            branch_task.hand_over(connection, run_id, feature)
    orders.sync_slice_tasks(connection, run_id, feature)
    _publish_news(connection, run_id, feature)
    delivered = [steer for steer in feature.steering if steer.consumed_at]
    records.mark_steering(connection, [it.id for it in delivered if not it.outcome], "sent")
    records.mark_steering(connection, [it.id for it in delivered if it.outcome], "received")
    wanted: diagnostics.Item = next(iter(diagnostics.diagnose(feature, {}, {})["items"]), {})
    records.save(
        connection,
        row,
        feature.files,
        state=feature.model_dump(mode="json"),
        awaited=[order.task_id for order in feature.orders.values()],
        attention=wanted.get("message"),
        remedy=wanted.get("action"),
        **columns,
    )


def advance(
    connection: Connection, run_id: int, report: tuple[int, results.Result] | None = None
) -> None:
    """`report` is a Task's id and what its Dispatch found."""
    runs.lock(connection, run_id)
    if records.find(connection, run_id) is None:
        return
    with changing(connection, run_id) as feature:
        if report and (order := feature.order_of(report[0])):
            results.take(feature, order, report[1])


def _take_silent_endings(connection: Connection, feature: Feature) -> None:
    open_orders = list(feature.orders.values())
    over = records.over(connection, [order.task_id for order in open_orders])
    for order in open_orders:
        if order.task_id in over:
            results.take(feature, order, orders.without_a_report(over[order.task_id]))


def _publish_news(connection: Connection, run_id: int, feature: Feature) -> None:
    for action, message, for_a_person in feature.news:
        facts = {"feature": feature.name, "action": action, "message": message}
        events.record(connection, run_id, "factory", None, **facts)
        if for_a_person:
            title = f"Feature run {feature.name}: {action}"
            outbox.notify(connection, f"factory.{action}", title, message, run_id)
