import json
import socket
import sys

import pytest

from tests.support import sandboxes
from tests.support.fleet import plan
from tests.support.sandboxes import LINK_LOCAL, PRIVATE, PUBLIC, WebServer, hold_to
from tests.support.waiting import until


@pytest.fixture
def servers(monkeypatch):
    sandboxes.route_test_addresses()
    names = {"docs_example": PUBLIC, "other_example": PUBLIC, "sly_example": PRIVATE}
    sandboxes.name_test_addresses(monkeypatch, db_corp=PRIVATE, **names)
    with (
        WebServer(PUBLIC) as public,
        WebServer(PRIVATE) as private,
        WebServer(PRIVATE) as lent,
        WebServer(LINK_LOCAL) as link,
        WebServer() as local,
        WebServer() as lent_local,
    ):
        yield {
            "public": f"docs.example:{public.server_port}",
            "other": f"other.example:{public.server_port}",
            "address": public.place,
            "private": private.place,
            "by_name": f"sly.example:{private.server_port}",
            "mapped": f"[::ffff:{PRIVATE}]:{private.server_port}",
            "link": link.place,
            "local": f"localhost:{local.server_port}",
            "lent": f"db.corp:{lent.server_port}",
            "lent_local": lent_local.place,
        }


def reached(fleet, origin, places, options=""):
    """The names of those that answer, and the refusals on the Run Record."""
    fleet.host()
    tries = (
        f"curl -gsf {options} -o /dev/null http://{it}/ && echo {name}"
        for name, it in places.items()
    )
    fleet.agent(f"({'; '.join(tries)}) > reached; true")
    initiative, _ = fleet.work_through(origin, plan("a"))
    refusals = {it["what"]: it["setting"] for it in fleet.events(initiative, "refusal")}
    return origin.show("ops-1", "reached").split(), refusals


def test_only_public_and_lent_addresses_are_reached(bubblewrap, origin, servers):
    bubblewrap.env["OPSEE_SANDBOX_NETWORK"] = f"{servers['lent']}, {servers['lent_local']}"

    names, refusals = reached(bubblewrap, origin, servers)

    assert names == ["public", "other", "address", "lent", "lent_local"]
    refused = (servers[name] for name in ("private", "by_name", "link", "local"))
    assert refusals == dict.fromkeys(refused, "sandbox_network")


def test_a_recipe_narrows_the_network_and_cannot_widen_it(bubblewrap, origin, servers):
    origin.commit({".opsee/config.yaml": f"foreman: {{network: [Docs.Example, {PRIVATE}]}}"})
    bubblewrap.env["OPSEE_SANDBOX_NETWORK"] = "127.0.0.0/8"
    places = {name: servers[name] for name in ("public", "other", "private", "local")}
    places["address"] = "203.0.113.8:80"

    names, refusals = reached(bubblewrap, origin, places)

    assert names == ["public", "local"]
    assert refusals == {
        places["address"]: "network",
        "other.example": "network",
        servers["private"]: "sandbox_network",
    }


@pytest.mark.parametrize("options", ["", "--proxytunnel"])
def test_the_users_proxy_is_used_but_is_no_way_around(bubblewrap, origin, servers, options):
    origin.commit({".opsee/config.yaml": "foreman: {network: docs.example}"})
    places = {name: servers[name] for name in ("public", "other", "private", "local")}
    with WebServer(PRIVATE) as proxy:
        bubblewrap.env["http_proxy"] = f"http://{proxy.place}"
        names, refusals = reached(bubblewrap, origin, places, options)

    assert names == ["public"]
    assert [servers["public"] in path for _, path, _ in proxy.requests] == [True]
    assert len(refusals) == 3


def test_a_turn_reaches_its_setups_server_and_a_container_on_its_port(bubblewrap, origin):
    serve = f"{sys.base_prefix}/bin/python3 -m http.server 8123 &"
    origin.commit({".opsee/config.json": json.dumps({"foreman": {"setup": serve, "ports": "DB"}})})
    bubblewrap.env["OPSEE_SANDBOX_READ"] = sys.base_prefix
    bubblewrap.host()
    fetch = "curl -sf --retry 100 --retry-delay 1 --retry-connrefused"
    bubblewrap.agent(f"echo $DB > port; {fetch} localhost:8123/README.md localhost:$DB > seen")
    initiative = bubblewrap.submit(origin, plan("a"))
    file = bubblewrap.home / "hosts/north/workspaces/ops-1/tree/port"
    port = int(until(lambda: file.exists() and file.read_text(), "the turn"))

    with WebServer(port=port):  # on the host's loopback, as Docker would put it
        bubblewrap.wait(initiative)

    assert origin.show("ops-1", "seen") == "A repository.\nreached"


def test_a_burst_of_lookups_asks_the_hosts_resolver_once(bubblewrap, origin, monkeypatch):
    asked, look_up = [], socket.getaddrinfo

    def resolve(host, *args, **options):
        asked.append(host)
        return look_up(PUBLIC if host == "docs.example" else host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    bubblewrap.host()
    bubblewrap.agent("for n in $(seq 20); do getent hosts docs.example >> found & done; wait")
    bubblewrap.work_through(origin, plan("a"))
    assert origin.show("ops-1", "found").count(PUBLIC) == 20
    assert asked.count("docs.example") == 1


def test_a_server_that_the_setup_left_is_not_taken_for_the_app(bubblewrap, origin):
    setup = f"{sys.base_prefix}/bin/python3 -m http.server 8123 &"
    recipe = {"setup": setup, "start": "sleep 600", "readiness_url": "http://localhost:8123/"}
    origin.commit({".opsee/config.json": json.dumps({"foreman": recipe})})
    bubblewrap.env["OPSEE_SANDBOX_READ"] = sys.base_prefix
    bubblewrap.host()
    said = bubblewrap.opsee("foreman check --repo", origin.url, expect=1).stdout
    assert 'a process that "start" did not start' in said


def test_a_recipe_with_a_network_waits_for_bubblewrap(landlock, origin):
    origin.commit({".opsee/config.yaml": "foreman: {network: []}"})
    landlock.host()
    landlock.agent()
    initiative = landlock.submit(origin, plan("a"))

    assert "no live host has bubblewrap" in landlock.wait(initiative, expect=1)
    assert landlock.events(initiative, "spend") == []

    (landlock.scratch / "bin/bwrap").unlink()
    hold_to("bubblewrap", landlock.scratch)
    landlock.host("south")
    until(lambda: landlock.tasks(initiative)["a"]["state"] == "in_review", "the other host")
