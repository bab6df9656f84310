import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foreman.vendors.transcript import entries_in
from tests.support.tools import ROOT

STREAMS = ROOT / "tests" / "unit" / "vendors" / "streams"
OPENCODE = ROOT / "tests" / "flows" / "views" / "opencode.jsonl"
RECORDED = [
    (file.parent.name, line)
    for file in sorted(STREAMS.glob("*/*.jsonl"))
    for line in file.read_text().splitlines()
]


def read(vendor, name):
    file = OPENCODE if vendor == "opencode" else STREAMS / vendor / f"{name}.jsonl"
    lines = file.read_text().splitlines()
    return [(it.voice, it.text) for line in lines for it in entries_in(vendor, line)]


@pytest.mark.parametrize("vendor", ["claude", "codex", "opencode"])
def test_each_vendors_turn_reads_as_words_calls_results_and_a_report(vendor):
    entries = read(vendor, "happy")
    calls = [text for voice, text in entries if voice == "call"]
    assert ("said", "Writing the file.") in entries
    assert calls[0].endswith(" /workspace/hello.txt")
    assert "git commit -qm 'Add hello'" in calls[1]
    assert entries[-2][0] == "result"
    assert entries[-2][1].startswith("42\n")
    assert entries[-1] == ("report", "done: Added hello.txt")


def test_a_failure_is_said_once_and_no_recorded_line_is_left_as_json():
    assert read("claude", "max_turns")[-1] == ("error", "Reached maximum number of turns (2)")
    assert [voice for voice, _ in read("claude", "http_529")] == ["notice", "notice", "error"]
    assert read("codex", "http_500")[-1][0] == "error"
    unread = [it for line in RECORDED for it in entries_in(*line) if it.voice == "output"]
    assert not [it for it in unread if it.text.startswith("{")]


def test_what_is_not_the_vendors_json_is_shown_as_it_is():
    for line in ("plain words", '{"type":"tool","name": 42}', "[" * 3000, '{"a":' * 600):
        [entry] = entries_in("claude", line)
        assert entry.text.replace(" ", "") == line.replace(" ", "")
    assert entries_in("command", '{"type": "result"}')[0].text == '{"type": "result"}'


def test_a_long_result_is_cut_and_says_so():
    item = {"type": "command_execution", "exit_code": 3, "aggregated_output": "line\n" * 100}
    [entry] = entries_in("codex", json.dumps({"type": "item.completed", "item": item}))
    assert (entry.voice, entry.text) == ("error", "exit 3\n" + "line\n" * 5 + "… and 95 more lines")


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(RECORDED), st.sampled_from([None, 4, "\ud800", [], [[1]], {}]), st.randoms())
def test_a_value_of_the_wrong_type_anywhere_still_gives_text(recorded, wrong, random):
    def spoil(value):
        if random.random() < 0.15:
            return wrong
        if isinstance(value, dict):
            return {key: it if key == "type" else spoil(it) for key, it in value.items()}
        return list(map(spoil, value)) if isinstance(value, list) else value

    vendor, line = recorded
    spoilt = json.dumps(spoil(json.loads(line))) if line.startswith("{") else line
    assert all(entry.text.encode() for entry in entries_in(vendor, spoilt))
