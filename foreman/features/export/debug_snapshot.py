"""The debug snapshot: what a run was started and resumed with. It never holds a credential."""

import platform
import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from foreman.features.state import now
from foreman.model.fleet.account import Account
from foreman.model.fleet.host import Host

_SENSITIVE_KEY = re.compile(r"token|secret|passw|credential|api.?key|authorization", re.IGNORECASE)
# Wider than what transcripts lose, since nothing here needs to be exact.
_TOKEN = re.compile(r"\b(gh[pousr]_|github_pat_|glpat-|sk[-_]|xox[a-z][-_])\S+|[A-Za-z0-9+=]{32,}")


def collect(event: str, accounts: Sequence[Account], hosts: Sequence[Host]) -> dict[str, Any]:
    env = {
        "feature_factory_version": version("opsee-foreman"),
        "python": platform.python_version(),
        "platform": platform.system(),
        "driver": {"kind": "cli", "name": "opsee"},
        "vendors": {account.name: account.vendor for account in accounts},
        "resolved_models": {account.name: account.model for account in accounts if account.model},
        "hosts": {host.name: str(host.state) for host in hosts},
    }
    return {"collected_at": now(), "event": event, "diagnostic_only": True, "env": _redacted(env)}


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        harmless = (key for key in value if not (_SENSITIVE_KEY.search(key) or _TOKEN.search(key)))
        return {key: _redacted(value[key]) for key in harmless}
    return _TOKEN.sub("[redacted]", value)
