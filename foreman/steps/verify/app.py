"""The app under verification: started on a port of its own, and known to be what answers there."""

import re
import ssl
import string
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from http.client import HTTPConnection, HTTPException
from urllib.parse import quote, urlsplit

from foreman.errors import ForemanError
from foreman.git.workspace.workspace import Workspace
from foreman.guard.background import Background, in_background
from foreman.guard.lease import Lease
from foreman.guard.program import now
from foreman.model.recipe.recipe import Recipe
from foreman.sandbox.network.shared import Network
from foreman.steps.job import Job
from foreman.steps.scripts import shell_argv
from foreman.steps.workspace import ports

_ANSWER_SECONDS = 5


class AppFailed(ForemanError):
    """There is no app to judge."""


@dataclass(frozen=True)
class App:
    script: str
    readiness_url: str
    variables: dict[str, str]
    network: Network

    @classmethod
    def on_port(cls, recipe: Recipe, port: int, network: Network) -> "App":
        if not recipe.start:
            raise AppFailed('the Run Recipe has no "start" command for the app.')
        name = recipe.port_env
        placeholder = re.compile(rf"\${{{name}}}|\${name}\b|{{port}}")
        script, url = (placeholder.sub(str(port), t) for t in (recipe.start, recipe.readiness_url))
        return cls(script, url, {name: str(port)}, network)

    @property
    def url(self) -> str:
        """Its first page. The readiness URL may be only a health check."""
        return urlsplit(self.readiness_url)._replace(path="", query="", fragment="").geturl()

    def origins(self, other_ports: Iterable[str] = ()) -> list[str]:
        scheme, its_ports = urlsplit(self.url).scheme, (self._socket[1], *other_ports)
        hosts = "localhost", "127.0.0.1"
        twins = (f"{scheme}://{host}:{port}" for port in its_ports for host in hosts)
        return list(dict.fromkeys([self.url, *twins]))

    def wait_until_ready(self, process: Background, lease: Lease, seconds: float) -> None:
        """Ready is any answer below 500, from the app's own processes."""
        give_up_at, pause = now() + seconds, 0.05
        while not (self.is_served_by(process) and self._responds()):
            exited = not process.is_running
            lease.check()
            if exited:
                hint = "" if process.output_tail() else ' "start" must stay in the foreground.'
                raise AppFailed(f"the app exited before it was ready.{hint}")
            if now() > give_up_at:
                raise AppFailed(
                    f"the app did not answer at {self.readiness_url} in {seconds:g}s. Check that "
                    '"start" has it listen on {port}, or raise app_ready_seconds.'
                )
            time.sleep(pause := min(pause * 1.5, 1))

    def is_served_by(self, process: Background) -> bool:
        """False if nothing answers. It is an error if anything else does."""
        addresses, port = self._socket
        answering = [address for address in addresses if ports.answers(self.network, address, port)]
        for address in answering:
            # Asked again, since the app may have closed its socket in between.
            ours = ports.listens(process.guard.process.pid, address, port)
            if not ours and ports.answers(self.network, address, port):
                raise AppFailed(
                    f'a process that "start" did not start answers at {self.url}. The app must '
                    'itself listen on {port}, and "readiness_url" must use it.'
                )
        return bool(answering)

    @property
    def _socket(self) -> tuple[set[str], int]:
        try:
            parts = urlsplit(self.readiness_url)
            port = parts.port or (443 if parts.scheme == "https" else 80)
            if addresses := ports.local_addresses(parts.hostname or ""):
                return addresses, port
        except ValueError:
            pass
        raise AppFailed(f'"readiness_url" must be on this machine, as in {Recipe.readiness_url}')

    def _responds(self) -> bool:
        url, (addresses, port) = urlsplit(self.readiness_url), self._socket
        target = url._replace(scheme="", netloc="", fragment="").geturl() or "/"
        for address in sorted(addresses):
            with suppress(OSError, HTTPException), closing(HTTPConnection(url.netloc)) as client:
                client.sock = self.network.connect(address, port, _ANSWER_SECONDS)
                if url.scheme == "https":
                    client.sock = _any_certificate().wrap_socket(
                        client.sock, server_hostname=url.hostname
                    )
                client.request(
                    "GET", quote(target, safe=string.punctuation), headers={"Accept": "*/*"}
                )
                return client.getresponse().status < 500
        return False


def _any_certificate() -> ssl.SSLContext:
    """A development server signs its own."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def start_app(job: Job, workspace: Workspace, app: App) -> Background:
    """It is stopped when the Dispatch ends."""
    command = job.command(workspace, shell_argv(app.script))
    command = replace(command, env={**command.env, **app.variables})
    return job.cleanup.enter_context(in_background(command, job.lease))
