"""The host that an alias in ssh's configuration stands for."""

from collections.abc import Mapping

from foreman.guard.children import output_of
from foreman.model.repository import ssh_host

_PATIENCE_SECONDS = 5


def ssh_hostname(url: str, ssh_command: str, environ: Mapping[str, str]) -> str | None:
    """None unless the URL's host is an alias. `ssh_command` is git's `core.sshCommand`, if any.

    `ssh -G` prints its settings and connects to nothing.
    """
    if not (alias := ssh_host(url)):
        return None
    script = f'{environ.get("GIT_SSH_COMMAND") or ssh_command or "ssh"} -G "$1"'
    said = output_of(["/bin/sh", "-c", script, "ssh", alias], environ, _PATIENCE_SECONDS)
    settings = dict(line.partition(" ")[::2] for line in said.splitlines())
    hostname = settings.get("hostname", alias).lower()
    return None if hostname == alias.lower() else hostname
