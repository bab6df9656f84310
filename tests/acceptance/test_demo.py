import re


def test_the_demo_shows_a_whole_run_and_leaves_nothing_behind(fleet):
    scratch = fleet.scratch / "tmp"
    scratch.mkdir()
    elsewhere = {"TMPDIR": str(scratch), "OPSEE_DATABASE_URL": "postgresql:///?host=/nowhere"}
    done = fleet.opsee("foreman demo", env=elsewhere)

    said = done.stdout
    assert "not a model" in said
    assert set(re.findall(r"on host (\w+)", said)) == {"north", "south"}
    assert re.findall(r'OPS-1  Gate "test" (\w+)', said) == ["failed", "passed"]
    assert re.search(r"OPS-4 .* only with checks that it weakened, in tests/test_words.py", said)
    assert "These 4 pass together on main" in said
    assert re.findall(r"^  (ops-\d) ", said, re.MULTILINE) == ["ops-1", "ops-2", "ops-3", "ops-4"]
    add, run = said.splitlines()[-2:]
    assert "foreman account add" in add
    assert "foreman run" in run
    assert (done.stderr, fleet.processes(), list(scratch.iterdir())) == ("", [], [])
    assert not fleet.home.exists()
