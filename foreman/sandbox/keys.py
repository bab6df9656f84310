"""An Account's key stays outside. A turn gets a stand-in, which the host exchanges on the way."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import httpx

from foreman.model.fleet.account import Account
from foreman.sandbox.network.relay import Declined, Outside, relay
from foreman.sandbox.network.shared import Network
from foreman.vendors.acp.turn import agent_of
from foreman.vendors.claude_identity import uses_bedrock

_SERVERS = {
    "claude": ("ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
    "codex": ("OPENAI_BASE_URL", "https://api.openai.com/v1"),
}
# Claude Code tells a subscription's token from a key by how it starts.
_OAUTH = "sk-ant-oat01-"
# And it asks a person to approve any key whose last 20 characters are new to it.
STAND_IN_END = "-stand-in-for-a-key-"


def _bedrock(account: Account) -> tuple[str, str]:
    region = account.env.get("AWS_REGION", "us-east-1")
    return "ANTHROPIC_BEDROCK_BASE_URL", f"https://bedrock-runtime.{region}.amazonaws.com"


@contextmanager
def kept_outside(
    account: Account, key: str | None, network: Network, outside: Outside
) -> Iterator[tuple[Account, str | None]]:
    """The Account and the key as the turn gets them. The stand-in is worthless once it ends."""
    known = _SERVERS.get(account.vendor) or agent_of(account).server
    if not key or not known:
        yield account, key
        return
    variable, usual = _bedrock(account) if uses_bedrock(account) else known
    server = httpx.URL(account.env.get(variable) or usual)
    stand_in = f"{_OAUTH * key.startswith(_OAUTH[:-3])}{secrets.token_hex(16)}{STAND_IN_END}"

    def exchange(request: httpx.Request) -> None:
        for name in ("x-api-key", "authorization", "x-goog-api-key", "api-key"):
            if (offered := request.headers.get(name)) in (stand_in, f"Bearer {stand_in}"):
                request.headers[name] = offered.replace(stand_in, key)
                return
        raise Declined(403, "Only this turn may use this address.")

    serve = partial(relay, origin=str(server), amend=exchange, outside=outside)
    with network.serving(serve) as port:
        ours = f"http://127.0.0.1:{port}{server.path.rstrip('/')}"
        yield replace(account, env={**account.env, variable: ours}), stand_in
