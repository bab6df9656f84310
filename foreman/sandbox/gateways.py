"""The gateway that an Account's key is meant for, wherever its user has named it."""

import json
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from foreman.model.fleet.account import Account, SourceKind

_INHERITED = {
    "claude": ("ANTHROPIC_BASE_URL",),
    "codex": ("OPENAI_BASE_URL",),
    "opencode": ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "OPENCODE_CONFIG_CONTENT"),
    "gemini": ("GOOGLE_GEMINI_BASE_URL",),
}


def with_gateway(account: Account, environ: Mapping[str, str]) -> Account:
    """A turn gets neither the host's variables nor, with a key, the user's vendor directory.
    Without this, a key that is meant for a gateway named there would go to the vendor."""
    inherited = _INHERITED.get(account.known_agent or account.vendor, ())
    found = {name: environ[name] for name in inherited if environ.get(name)}
    if account.source_kind == SourceKind.KEY_ENV:
        found |= _in_settings(account.vendor, Path(environ.get("HOME") or Path.home()))
    return replace(account, env=found | dict(account.env))


def _in_settings(vendor: str, home: Path) -> dict[str, str]:
    url = None
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        if vendor == "claude":
            settings = json.loads((home / ".claude/settings.json").read_bytes())
            url = settings["env"]["ANTHROPIC_BASE_URL"]
        elif vendor == "codex":
            settings = tomllib.loads((home / ".codex/config.toml").read_text("utf-8-sig"))
            provider = settings.get("model_providers", {}).get(settings.get("model_provider"), {})
            url = provider.get("base_url") or settings["openai_base_url"]
    return {_INHERITED[vendor][0]: url} if url and isinstance(url, str) else {}
