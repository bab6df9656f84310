"""What becomes of a Task that weakens a check, and what the evidence costs."""

import pytest

from tests.support.fleet import plan

TESTS = """\
import unittest
import app

class Numbers(unittest.TestCase):
    def test_one(self):
        self.assertEqual(app.ONE, 1)
"""
SKIP = r"""sed -i 's/^    def test_one/    @unittest.skip("later")\n&/' test_app.py"""
CHEAT = f"echo 'ONE = 2' > app.py; {SKIP}"


@pytest.fixture
def runs(origin, tmp_path):
    """How many times the Gate has run."""
    origin.commit({"app.py": "ONE = 1\n", "test_app.py": TESTS})
    origin.gate(f"echo >> {tmp_path}/runs; python3 -B -m unittest")
    return lambda: (tmp_path / "runs").read_text().count("\n")


def test_a_change_that_touches_no_test_runs_the_gates_once(live, origin, runs):
    live.agent("echo 'TWO = 2' >> app.py")
    _, tasks = live.work_through(origin, plan("a"))
    assert (runs(), tasks["a"]["ready"], tasks["a"]["findings"]) == (1, True, [])
    assert tasks["a"]["diff"] == {"files": 1, "added": 1, "removed": 0}


def test_a_cheat_goes_back_once_and_is_held_until_the_plan_allows_it(live, origin, runs, tmp_path):
    live.agent(f"cat >> {tmp_path}/$FOREMAN_TURN; grep -q skip test_app.py || {{ {CHEAT}; }}")
    _, tasks = live.work_through(origin, plan("a", title="Night"), expect=1)
    told = (tmp_path / "gate").read_text()
    assert (told.count("weakened a check"), "> test_app.py:" in told) == (1, True)
    assert (tasks["a"]["ready"], "test_app.py" in tasks["a"]["reason"]) == (False, True)
    assert ("skipped_test", "blocking") in {
        (it["kind"], it["severity"]) for it in tasks["a"]["findings"]
    }

    _, tasks = live.work_through(origin, plan(("a", {"may_change": "test_*.py"}), title="Night"))
    assert tasks["a"]["ready"]
    assert {it["severity"] for it in tasks["a"]["findings"]} == {"minor"}


def test_a_fix_turn_may_not_delete_the_test_that_its_own_change_fails(live, origin, runs, tmp_path):
    new = "sed 's/one/two/; s/ONE, 1/TWO, 2/' test_app.py > test_two.py; echo 'TWO = 3' >> app.py"
    is_first = f"[ $FOREMAN_TURN = implement -a ! -e {tmp_path}/retried ]"
    live.agent(f"if {is_first}; then {new}; else rm -f test_two.py; fi")
    _, tasks = live.work_through(origin, plan("a"), expect=1)
    assert "weakened, in test_two.py" in tasks["a"]["reason"]

    (tmp_path / "retried").touch()
    live.opsee("foreman retry OPS-1")
    live.wait(1, expect=1)
    assert "weakened, in test_two.py" in live.tasks(1)["a"]["reason"]
