"""MCP servers, the restricted turn and nested answers, on the real, pinned CLIs."""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import BaseModel, Field

from foreman.vendors.protocol import McpServer
from tests.contract.vendors.test_turns import DONE, REPORT, only, with_a_model

FILE_READERS = {
    "claude": lambda path: {"tool": "Read", "input": {"file_path": path}},
    "codex": lambda path: {"tool": "view_image", "input": {"path": path}},
    "opencode": lambda path: {"tool": "read", "input": {"filePath": path}},
    "copilot": lambda path: {"tool": "view", "input": {"path": path}},
    "gemini": lambda path: {"tool": "read_file", "input": {"file_path": path}},
}


class Place(BaseModel):
    line: int | None = None


class Remark(BaseModel):
    title: str
    place: Place = Field(description="Where it is.")


class Remarks(BaseModel):
    remarks: list[Remark] = []


@pytest.fixture
def marks(tmp_path):
    (tmp_path / "marks").mkdir()
    return tmp_path / "marks"


@pytest.fixture
def server(marks):
    program = str(Path(__file__).with_name("tiny_mcp.py"))
    return McpServer("tiny", (sys.executable, program), {"MARKS": str(marks)})


def call(tool):
    return {"server": "tiny", "tool": tool}


@only("claude", "codex")
def test_a_servers_tools_are_offered_beside_the_agents_own(agent, server, marks):
    result = agent.turn(call("unsafe"), {"shell": "touch ran"}, REPORT, mcp_servers=[server])
    assert (result.answer, os.listdir(marks)) == (DONE, ["unsafe"])
    assert (agent.tree / "ran").exists()


@with_a_model
def test_a_restricted_turn_can_use_the_named_tools_and_nothing_else(agent, server, marks):
    private = agent.tree / "private.txt"
    private.write_text("the combination")
    answer = {"remarks": [{"title": "Crooked", "place": {"line": 3}}]}
    result = agent.turn(
        {"shell": f"cat {private}; touch ran"},
        {"write": str(agent.tree / "written"), "content": "x\n"},
        FILE_READERS[agent.vendor](str(private)),
        call("unsafe"),
        call("look"),
        {"report": answer},
        mcp_servers=[replace(server, tools=["look"])],
        restricted=True,
        answer=Remarks,
    )
    assert (result.answer, os.listdir(marks)) == (answer, ["look"])
    assert not {"ran", "written"} & set(os.listdir(agent.tree))
    assert ("a heron" in agent.heard(), "the combination" in agent.heard()) == (True, False)


@with_a_model
def test_a_turn_whose_server_does_not_start_gives_no_answer(agent):
    result = agent.turn(REPORT, mcp_servers=[McpServer("tiny", ["false"])], restricted=True)
    assert (result.answer, result.failure.kind) == (None, "launch_failed")
    assert "tiny" in result.failure.message


@only("codex")
def test_every_level_of_a_nested_schema_is_one_that_strict_mode_accepts(agent):
    agent.turn({"report": {"remarks": []}}, answer=Remarks)
    schema = json.loads(agent.heard())["text"]["format"]["schema"]
    for shape in (schema, schema["$defs"]["Remark"], schema["$defs"]["Place"]):
        assert shape["required"] == list(shape["properties"])
        assert shape["additionalProperties"] is False
    assert schema["$defs"]["Remark"]["properties"]["place"] == {"$ref": "#/$defs/Place"}
    assert '"default"' not in json.dumps(schema)


@only("command")
def test_a_command_is_told_of_the_servers(agent, server):
    agent.turn({"shell": 'cp "$FOREMAN_MCP_CONFIG" mcp.json'}, mcp_servers=[server])
    told = json.loads((agent.tree / "mcp.json").read_text())["mcpServers"]["tiny"]
    assert (told["command"], *told["args"]) == server.argv
