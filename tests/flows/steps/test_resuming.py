"""A turn that goes on in the Workspace of one that was cut short."""

from tests.support.fleet import plan
from tests.support.waiting import until


def test_what_the_last_turn_left_unsaved_is_checkpointed_before_the_next(workshop, origin):
    turns = workshop.scratch / "turns"
    workshop.env["OPSEE_CHECKPOINT_SECONDS"] = "600"
    workshop.host()
    workshop.agent(f"touch half; printf x >> {turns}; sleep 600")
    workshop.submit(origin, plan("a"))
    until(turns.exists, "the first turn")
    workshop.stop_host("north")
    # A host that was frozen or killed would have taken none.
    assert workshop.query("DELETE FROM checkpoints RETURNING task_id") == [(1,)]

    workshop.host()
    until(lambda: turns.read_text() == "xx", "the second turn")
    assert workshop.query("SELECT task_id FROM checkpoints") == [(1,)]
