import os

import pytest

from cli.foreman.up import describe_ports
from foreman.errors import BadInput
from foreman.home import Home
from foreman.local.fleet_files import FleetFiles, FleetSpec, RunningFleet
from foreman.model.fleet.endpoint import Endpoint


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


def test_a_link_that_signs_in_is_printed_only_for_loopback_and_never_to_the_journal(
    tmp_path, monkeypatch
):
    def announced(address):
        [line] = describe_ports(Home.open(tmp_path), {"dashboard": address})
        return line.split()[4]

    assert announced("0.0.0.0:80") == "https://0.0.0.0:80/."
    monkeypatch.setenv("JOURNAL_STREAM", "0:0")  # inherited, as in a terminal that systemd started
    assert announced("127.0.0.1:80").startswith("http://127.0.0.1:80/?token=")
    monkeypatch.setenv("JOURNAL_STREAM", f"{os.fstat(1).st_dev}:{os.fstat(1).st_ino}")
    assert announced("127.0.0.1:80") == "http://127.0.0.1:80/."
