"""The variables that make Claude Code spend an Account's credential, and no other."""

from collections.abc import Mapping
from pathlib import Path

from foreman.model.fleet.account import Account, SourceKind
from foreman.untrusted import is_same

_BEDROCK_KEY = "AWS_BEARER_TOKEN_BEDROCK"


def identity(account: Account, key: str | None, environ: Mapping[str, str]) -> dict[str, str]:
    if account.source_kind == SourceKind.CONFIG_DIR:
        home = account.env.get("HOME") or environ.get("HOME")
        # Naming the default would change where it looks for its state, and in the Keychain.
        is_default = home and is_default_directory(Path(account.source), Path(home))
        return {} if is_default else {"CLAUDE_CONFIG_DIR": account.source}
    # With this, no file of settings can name another credential or another server.
    return _key_variables(account, key or "") | {"CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1"}


def _key_variables(account: Account, key: str) -> dict[str, str]:
    if uses_bedrock(account):
        return {_BEDROCK_KEY: key, "CLAUDE_CODE_USE_BEDROCK": "1"}
    if key.startswith("sk-ant-oat") or "OAUTH" in account.source:
        return {"CLAUDE_CODE_OAUTH_TOKEN": key}
    is_bearer = "ANTHROPIC_AUTH_TOKEN" in account.source
    return {"ANTHROPIC_AUTH_TOKEN" if is_bearer else "ANTHROPIC_API_KEY": key}


def uses_bedrock(account: Account) -> bool:
    has_a_key = (account.vendor, account.source_kind) == ("claude", SourceKind.KEY_ENV)
    return has_a_key and _BEDROCK_KEY in account.source


def is_default_directory(directory: Path, home: Path) -> bool:
    """Unless its owner names it too, and so has the state inside it and not beside it."""
    is_named = (directory / ".claude.json").exists() and not (home / ".claude.json").exists()
    return is_same(directory, home / ".claude") and not is_named
