"""A Workshop's TCP port: the gateway, and the API behind it."""

from foreman.api.client import Client
from foreman.api.login import Remote
from foreman.api.server import start_remote_server
from foreman.gateway.server import Gateway
from foreman.model.fleet.endpoint import Endpoint
from tests.support.certificates import issue
from tests.support.fleet import Fleet
from tests.support.servers.receiver import free_port


class Served:
    def __init__(self, workshop, *, certificate=True):
        self.workshop, self.tls = workshop, workshop.scratch / "tls"
        self.address, self._ends = f"127.0.0.1:{free_port()}", []
        workshop.endpoint = Endpoint.parse(self.address)
        if certificate:
            workshop.env |= issue(self.tls)

    def start(self):
        plane = self.workshop.plane
        server = start_remote_server(plane)
        self._ends.append(lambda: server.stop(0).wait())
        broker = plane.settings.broker_url
        self.gateway = Gateway(plane.home, plane.settings, plane.endpoint, plane.database, broker)
        self.gateway.start()
        self._ends.append(self.gateway.stop)
        return self

    def token(self, name, role):
        return self.workshop.opsee("token create --role", role, name).stdout.strip()

    def client(self, token):
        client = Client(Remote(self.address, token, (self.tls / "ca.pem").read_text()))
        self._ends.append(client.close)
        return client

    def laptop(self):
        return Fleet(self.workshop.scratch / "laptop")

    def stop(self):
        for end in reversed(self._ends):
            end()
