"""Files that are the team's, in which init owns one entry or block.

Each function gives the file's next text, or raises `BadInput` with the reason to keep it.
"""

import re
import tomllib
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from foreman.errors import BadInput
from foreman.onboarding.json_files import read_object, with_member

SERVER = "opsee"
# What tells `opsee mcp` where its fleet is. Codex passes a server only the variables it names.
FLEET_VARIABLES = ("OPSEE_HOME", "OPSEE_API_URL", "OPSEE_API_TOKEN")

_ENTRY = {"command": "opsee", "args": ["mcp"]}
_BEGIN, _END = "<!-- opsee:skills:begin -->", "<!-- opsee:skills:end -->"


def with_claude_server(old: str | None) -> str:
    text = old or ""
    if _is_registered(read_object(text).get("mcpServers")):
        return text
    return with_member(text, ("mcpServers", SERVER), _ENTRY)


def with_codex_server(old: str | None) -> str:
    text, entry = old or "", _ENTRY | {"env_vars": list(FLEET_VARIABLES)}
    try:
        before = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"it is not valid TOML ({error})") from None
    servers = before.get("mcp_servers", {})
    if not isinstance(servers, dict):
        raise BadInput('its "mcp_servers" is not a table')
    if _is_registered(servers):
        return text
    wanted = before | {"mcp_servers": servers | {SERVER: entry}}
    for edit in (_appended, _replaced):
        try:
            if tomllib.loads(new := edit(text, entry)) == wanted:
                return new
        except (tomllib.TOMLDecodeError, TOMLKitError):
            continue
    raise BadInput(f"its layout leaves no safe place for [mcp_servers.{SERVER}]. Add it by hand")


def _appended(text: str, entry: dict[str, Any]) -> str:
    return _after_a_blank_line(text, f"[mcp_servers.{SERVER}]\n{tomlkit.dumps(entry)}")


def _replaced(text: str, entry: dict[str, Any]) -> str:
    document: Any = tomlkit.parse(text)
    document["mcp_servers"][SERVER] = entry
    return tomlkit.dumps(document)


def _is_registered(servers: object) -> bool:
    """An entry that runs `… mcp` is left as it is: a person may have given it a path or an env."""
    entry = servers.get(SERVER) if isinstance(servers, dict) else None
    arguments = entry.get("args") if isinstance(entry, dict) else None
    return isinstance(arguments, list) and "mcp" in arguments


def with_pointer(old: str | None, pointer: str) -> str:
    text, block = old or "", f"{_BEGIN}\n{pointer}{_END}"
    begins, ends = (
        list(re.finditer(rf"^[ \t]*{marker}(?=[ \t\r]*$)", text, re.MULTILINE | re.IGNORECASE))
        for marker in (_BEGIN, _END)
    )
    if not begins and not ends:
        return _after_a_blank_line(text, block + "\n")
    if len(begins) != 1 or len(ends) != 1 or ends[0].start() < begins[0].start():
        raise BadInput("its opsee:skills markers are not one begin and then one end")
    return text[: begins[0].start()] + block + text[ends[0].end() :]


def _after_a_blank_line(text: str, addition: str) -> str:
    missing = 2 - (len(text) - len(text.rstrip("\n"))) if text else 0
    return text + "\n" * missing + addition
