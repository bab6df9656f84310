"""What a service must have before it may listen on TCP."""

from collections.abc import Mapping

from foreman.api.tls import certificate_files, names_a_certificate, web_certificate
from foreman.errors import BadInput
from foreman.home import Home
from foreman.model.fleet.endpoint import Endpoint


def check_ports(home: Home, ports: Mapping[str, str]) -> None:
    settings = home.settings()
    if "api" in ports and names_a_certificate(settings):
        certificate_files(home, settings)
    flower = ports.get("flower")
    if flower and not Endpoint.parse(flower).is_loopback and not settings.flower_password:
        raise BadInput(f"Flower needs a password to listen on {flower}. Set OPSEE_FLOWER_PASSWORD.")
    for service in ports.keys() - {"api"}:
        web_certificate(home, settings, Endpoint.parse(ports[service]))
    if len({Endpoint.parse(address).port for address in ports.values()}) < len(ports):
        raise BadInput(f"Give each of --{', --'.join(ports)} a port of its own.")
