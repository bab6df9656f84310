"""Teardowns that are owed. Each is noted on disk before its setup runs, so a crash loses none."""

import json
import threading
from collections.abc import Collection, Sequence
from contextlib import closing
from pathlib import Path

import structlog

from foreman.git.config import replace_file
from foreman.guard.lease import Lease
from foreman.guard.program import now
from foreman.guard.running import Captured, Command, run_captured
from foreman.model.fleet.network import Destination
from foreman.sandbox.files import Files
from foreman.sandbox.sandbox import Sandbox, Site
from foreman.steps.host_context import HostContext

log = structlog.get_logger()

_TIMEOUT_SECONDS = 300
_settling = threading.Lock()


def owe(
    host: HostContext, token: int, name: str, command: Command, network: Sequence[str] | None
) -> Path:
    """Of the host's own variables only the names are written down."""
    inherited = [key for key, value in command.env.items() if host.environ.get(key) == value]
    added = {key: value for key, value in command.env.items() if key not in inherited}
    owed = {"argv": command.argv, "cwd": str(command.cwd), "inherited": inherited, "added": added}
    note = host.directory / "teardowns" / f"{token}.{name}.json"
    note.parent.mkdir(exist_ok=True)
    replace_file(note, json.dumps({**owed, "network": network}).encode())
    return note


def settle(
    sandbox: Sandbox, site: Site | None, note: Path, secrets: Collection[str] = ()
) -> Captured:
    """Under a lease of its own: the Dispatch's may be lost, or cut short."""
    owed, environ = json.loads(note.read_bytes()), sandbox.confinement.environ
    env = {name: environ[name] for name in owed["inherited"] if name in environ}
    (tree := Path(owed["cwd"])).mkdir(parents=True, exist_ok=True)
    if (listed := owed.get("network")) is not None:
        sandbox.network.narrow(map(Destination.parse, listed))
    site = site or Site(tree.parent, Files(writable=[tree]))
    command = sandbox.confine(Command(owed["argv"], tree, env | owed["added"]), site)
    result = run_captured(command, Lease(now() + 2 * _TIMEOUT_SECONDS), _TIMEOUT_SECONDS, secrets)
    note.unlink()
    return result


def settle_abandoned(host: HostContext) -> None:
    """Those of Dispatches that this host no longer runs."""
    with _settling:
        for note in (host.directory / "teardowns").glob("*.json"):
            # In this order: a Dispatch removes its note before it gives up its lease.
            token = int(note.name.partition(".")[0])
            if token not in host.preparing and token not in host.leases and note.exists():
                with closing(Sandbox(host.confinement, lambda _: None)) as sandbox:
                    exit_code = settle(sandbox, None, note).exit_code
                log.info("teardown.late", note=note.stem, exit_code=exit_code)
