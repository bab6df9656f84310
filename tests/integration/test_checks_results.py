from sqlalchemy import event

from foreman.checks import results
from foreman.model import ending as endings
from foreman.queue import controls
from tests.support.fleet import plan
from tests.support.store import Store


def test_a_task_that_leaves_review_while_it_is_read_is_left_out(database):
    store = Store(database)
    store.account()
    me = store.host()
    store.submit(plan("a", "b"))
    for claim in store.start(me):
        store.settle(claim, endings.completed())

    def drop(*_):
        store.do(controls.drop, 1, "sam")

    with database.transaction() as connection:
        assert list(results.in_review(connection, 1)) == [1, 2]
        event.listen(connection, "after_cursor_execute", drop, once=True)
        assert list(results.in_review(connection, 1)) == [2]
