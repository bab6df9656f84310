"""The `opsee_*` tools, through the SDK's own client."""

import asyncio
from types import SimpleNamespace

import pytest
from mcp import Client

from cli.mcp_tools import build_server
from cli.tracker_text import AGENT_MARK
from tests.support.tracker_fixtures import CONTRACT, file_task, queued

READY = {"description": CONTRACT, "labels": ["ready-for-agent"]}


@pytest.fixture
def tool(board):
    server = build_server(lambda: SimpleNamespace(api=board._client))

    def use(name, /, *, fails=False, **arguments):
        async def exchange():
            async with Client(server) as client:
                return await client.call_tool(f"opsee_{name}", arguments)

        result = asyncio.run(exchange())
        assert result.is_error == fails, result.content
        return result.content[0].text

    return use


def test_what_an_agent_writes_is_marked_and_reads_as_in_the_cli(board, tool):
    tool("create_task", title="a", **READY)
    assert queued(board) == []
    tool("link_task_to_initiative", taskId="OPS-1", initiativeId=1)
    tool("add_initiative_memory", initiativeId=1, kind="decision", body="nul \0 too", taskId=1)
    tool("add_comment", taskId=1, body="hello")
    file_task(board, "b")
    assert AGENT_MARK not in tool("update_task", taskId=2, addLabels=["bug"])
    assert AGENT_MARK in tool("update_task", taskId=2, title="c")

    assert queued(board) == [1]
    for name, arguments, command, marks in (
        ("get_initiative", {"initiativeId": 1}, "initiative show 1", 0),
        ("get_initiative_context", {"initiativeId": 1}, "initiative show 1 --context", 3),
        ("get_initiative_memory", {"initiativeId": 1}, "initiative memory 1", 1),
        ("get_task", {"taskId": 1}, "task show 1", 2),
        ("list_initiatives", {}, "initiative list", 0),
    ):
        text = tool(name, **arguments)
        assert (text + "\n", text.count(AGENT_MARK)) == (board.opsee(command).stdout, marks)


def test_a_decomposition_is_filed_whole_or_not_at_all(board, tool):
    first, second = {"title": "a", **READY}, {"title": "b", "blockedBy": ["a"], **READY}
    looped = [first | {"blockedBy": ["b"]}, second]
    assert "cycle" in tool("decompose_initiative", initiativeId=1, tasks=looped, fails=True)
    misspelt = [first | {"dependsOn": ["b"]}]
    assert "dependsOn" in tool("decompose_initiative", initiativeId=1, tasks=misspelt, fails=True)
    assert "dry_run" in tool(
        "decompose_initiative", initiativeId=1, tasks=[first], dry_run=True, fails=True
    )
    assert board.tasks(1) == {}

    tool("decompose_initiative", initiativeId=1, tasks=[first, second])
    assert (queued(board), board.tasks(1)["b"]["after"]) == ([1], ["OPS-1"])
    assert "already" in tool("decompose_initiative", initiativeId=1, tasks=[first], fails=True)


def test_a_reconcile_says_what_it_would_do_and_loses_nothing(board, tool):
    for title in ("kept", "dropped", "started"):
        file_task(board, title, "--ready")
    board.query("UPDATE tasks SET state = 'in_review' WHERE id = 3 RETURNING id")
    wanted = [{"existingTaskId": "OPS-1", "blockedBy": ["new"]}, {"title": "new", **READY}]
    before = board.tasks(1)

    dry = tool("reconcile_initiative", initiativeId=1, tasks=wanted, dryRun=True)
    assert board.tasks(1) == before
    real = tool("reconcile_initiative", initiativeId=1, tasks=wanted)
    for said in ("rewritten: OPS-1", "dropped: OPS-2", "kept: OPS-3", "added: "):
        assert said in dry
        assert said in real
    assert list(board.tasks(1)) == ["kept", "started", "new"]
    assert board.json("task show 2")["goal"] == "Do it."
    assert not {1, 2} & set(queued(board))
    stranded = tool("reconcile_initiative", initiativeId=1, tasks=[{"key": "kept"}], fails=True)
    assert "which is left out" in stranded


def test_a_check_counts_only_while_it_is_as_a_person_wrote_it(board, tool, origin):
    def untrusted():
        return board.json("task show 1")["untrusted"]

    task = READY | {"title": "a", "check": "make one", "mayChange": ["./tests/old/"]}
    task["description"] = CONTRACT.replace("Run the Gates.", "`make two`")
    assert "until a person" in tool("decompose_initiative", initiativeId=1, tasks=[task])
    assert "its check is not run as a Gate" in tool("get_task", taskId=1)
    board.opsee("task edit 1 --priority high --goal Other")
    board.opsee("foreman submit 1 --max-open 3")
    assert untrusted() == ["check", "may_change", "verification"]
    board.opsee("task edit 1 --check", "make one")
    assert untrusted() == ["may_change", "verification"]

    exported = board.opsee("initiative export 1").stdout
    assert "- check: `make one`\n- may_change: `tests/old`\n" in exported
    board.submit(origin, exported, "--dry-run")
    assert untrusted() == ["may_change", "verification"]
    board.submit(origin, exported)
    tool("update_task", taskId=1, addLabels=["bug"], priority="low")
    assert untrusted() == []
    tool("update_task", taskId=1, mayChange=["**"])
    assert untrusted() == ["check", "may_change", "verification"]
    cleared = board.json("task edit 1 --check none --may-change", "")
    assert (cleared["check"], cleared["may_change"]) == (None, [])
