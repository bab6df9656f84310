import pytest

from cli.foreman.up import describe_ports
from foreman.errors import BadInput
from foreman.home import Home
from foreman.local.fleet_files import FleetFiles, FleetSpec, RunningFleet
from foreman.model.endpoint import Endpoint


@pytest.mark.parametrize(
    ("written", "address", "loopback"),
    [
        ("8080", "127.0.0.1:8080", True),
        ("LocalHost:80", "localhost:80", True),
        ("[::1]:80", "[::1]:80", True),
        ("0.0.0.0:80", "0.0.0.0:80", False),
        ("localhost.example.com:80", "localhost.example.com:80", False),
    ],
)
def test_a_port_is_on_loopback_unless_an_address_says_otherwise(written, address, loopback):
    endpoint = Endpoint.parse(written)
    assert (str(endpoint), endpoint.is_loopback) == (address, loopback)


@pytest.mark.parametrize("written", ["", "0", "65536", "host", ":80", "http://host:80"])
def test_anything_else_is_refused(written):
    with pytest.raises(BadInput, match="not a port"):
        Endpoint.parse(written)


def test_the_fleet_record_reads_back_whole(tmp_path):
    files = FleetFiles(Home.open(tmp_path))
    fleet = RunningFleet(FleetSpec("asked", ["north"], None, {"api": "0.0.0.0:7443"}, True), {})
    files.publish(fleet)
    assert files.read() == fleet


def test_the_dashboard_is_announced_as_https_only_where_it_speaks_it():
    def announced(address, has_certificate):
        [line] = describe_ports({"dashboard": address}, has_certificate=has_certificate)
        return line.split()[-1]

    assert announced("0.0.0.0:80", True) == "https://0.0.0.0:80/"
    assert announced("0.0.0.0:80", False) == "http://0.0.0.0:80/"
    assert announced("127.0.0.1:80", True) == "http://127.0.0.1:80/"
