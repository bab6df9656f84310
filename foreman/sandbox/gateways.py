"""The gateway that an Account's key is meant for. Its user may name it, and no repository can."""

import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from foreman.model.fleet.account import Account, SourceKind
from foreman.vendors.claude_identity import uses_bedrock

_INHERITED = {
    "claude": ("ANTHROPIC_BASE_URL",),
    "codex": ("OPENAI_BASE_URL",),
    "opencode": ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "OPENCODE_CONFIG_CONTENT"),
    "gemini": ("GOOGLE_GEMINI_BASE_URL",),
}
_FOR_BEDROCK = ("ANTHROPIC_BEDROCK_BASE_URL", "AWS_REGION")
# What each vendor's CLI takes a credential, a server or its settings from.
_CREDENTIAL_VARIABLES = {
    "claude": r"(ANTHROPIC|CLAUDE)_\w+",
    "codex": r"CODEX_\w+|OPENAI_(BASE_URL|ORGANIZATION|PROJECT)",
    "opencode": r"(OPENCODE|ANTHROPIC|OPENAI)_\w+|XDG_(CONFIG|DATA)_HOME",
}
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": r"AWS_\w+",
    "CLAUDE_CODE_USE_VERTEX": r"(GOOGLE|GCLOUD|CLOUD_ML)_\w+",
}


def with_gateway(account: Account, environ: Mapping[str, str]) -> Account:
    """A turn gets neither the host's variables nor, with a key, the user's vendor directory.
    Without this, a key that is meant for a gateway named there would go to the vendor."""
    inherited = _INHERITED.get(account.known_agent or account.vendor, ())
    names = _FOR_BEDROCK if uses_bedrock(account) else inherited
    found = {name: environ[name] for name in names if environ.get(name)}
    if account.source_kind == SourceKind.KEY_ENV:
        found |= _in_settings(account.vendor, Path(environ.get("HOME") or Path.home()))
    return replace(account, env=found | dict(account.env))


def credential_variables(
    account: Account, host: Mapping[str, str], names: Iterable[str]
) -> set[str]:
    """Those of `names` that could make the vendor's CLI spend another credential, or misdirect
    this one. `host` is what the turn inherits."""
    if not (own := _CREDENTIAL_VARIABLES.get(account.vendor)):
        return set()
    chosen = {*host, *account.env, *["CLAUDE_CODE_USE_BEDROCK"] * uses_bedrock(account)}
    pattern = "|".join([own, *(it for switch, it in _CLOUDS.items() if switch in chosen)])
    return {name for name in names if re.fullmatch(pattern, name)}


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
