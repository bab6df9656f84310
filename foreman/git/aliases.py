"""The host that an alias in ssh's configuration stands for."""

import subprocess
from collections.abc import Mapping

from foreman.guard.children import spawn
from foreman.model.repository import ssh_host

_PATIENCE_SECONDS = 5


def ssh_hostname(url: str, ssh_command: str, environ: Mapping[str, str]) -> str | None:
    """None unless the URL's host is an alias. `ssh_command` is git's `core.sshCommand`, if any.

    `ssh -G` prints its settings and connects to nothing.
    """
    if not (alias := ssh_host(url)):
        return None
    script = f'{environ.get("GIT_SSH_COMMAND") or ssh_command or "ssh"} -G "$1"'
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with spawn(["/bin/sh", "-c", script, "ssh", alias], env=environ, cwd="/", **pipes) as process:
        try:
            said, _ = process.communicate(timeout=_PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            return None
    settings = dict(line.partition(" ")[::2] for line in said.decode(errors="replace").splitlines())
    hostname: str = settings.get("hostname", alias).lower()
    return None if hostname == alias.lower() else hostname
