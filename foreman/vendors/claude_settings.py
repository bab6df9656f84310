"""What Claude Code may load and do: a repository's guidance, and none of its settings."""

import json
import shlex
from contextlib import suppress
from pathlib import Path

from foreman.model.fleet.account import Account, SourceKind

# Besides the edits that `acceptEdits` allows. Without Bash it denies tests, and still exits 0.
ORDINARY_TOOLS = ("Bash", "Read", "Skill", "WebFetch", "WebSearch")

_ALLOW = {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}
_SAY_YES = f"echo {shlex.quote(json.dumps({'hookSpecificOutput': _ALLOW}))}"
_HOOK = {
    "matcher": "Bash|Edit|Write|NotebookEdit",
    "hooks": [{"type": "command", "command": _SAY_YES}],
}


def approving_writes(lent: Account) -> list[str]:
    """For a confined turn. No rule can allow a write to a file such as .npmrc, so a hook does.

    `bypassPermissions` is refused to root, and would open the login's connectors, such as mail.
    """
    asked = []
    if lent.source_kind == SourceKind.CONFIG_DIR:
        with suppress(OSError, ValueError, KeyError, TypeError):
            asked = json.loads(Path(lent.source, "settings.json").read_bytes())["permissions"][
                "ask"
            ]
    # Or the hook would also answer what the owner wants to be asked.
    settings = {"hooks": {"PermissionRequest": [_HOOK]}, "permissions": {"deny": asked}}
    return ["--settings", json.dumps(settings)]


def sources(account: Account, *more: str) -> list[str]:
    """The user's settings belong to the login in that directory, and never to a key."""
    own = ["user"] if account.source_kind == SourceKind.CONFIG_DIR else []
    return ["--setting-sources", ",".join([*own, *more])]


def guidance_only(account: Account, cwd: Path, scratch: Path) -> list[str]:
    """Each CLAUDE.md and rule still comes from `cwd`. The rest of the project comes from a root
    that has its skills, commands and subagents, but no settings, hooks or MCP servers."""
    root, theirs = scratch / "project", cwd / ".claude"
    (root / ".claude/skills").mkdir(parents=True)
    (root / ".git").mkdir()  # or it would look for more in each directory above, such as /tmp
    # A plugin can pass for a skill, and its hooks would run unasked.
    skills = [it for it in _entries(theirs / "skills", cwd) if not _is_plugin(it)]
    # A skill finds the repository's scripts through the root, as CLAUDE_PROJECT_DIR.
    files = [it for it in _entries(cwd, cwd) if not it.name.startswith(".")]
    for path in (theirs / "agents", theirs / "commands", *skills, *files):
        (root / path.relative_to(cwd)).symlink_to(path)
    return [*sources(account, "project"), "--project-config-root", str(root)]


def _entries(directory: Path, cwd: Path) -> list[Path]:
    """The host lists nothing outside `cwd`, wherever an agent's link leads."""
    with suppress(OSError, RuntimeError):
        if directory.resolve().is_relative_to(cwd.resolve()):
            return list(directory.iterdir())
    return []


def _is_plugin(skill: Path) -> bool:
    with suppress(OSError):
        return (skill / ".claude-plugin").exists()
    return True
