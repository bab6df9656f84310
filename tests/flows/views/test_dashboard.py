import socket
import ssl
import sys

import pytest
import trustme

from foreman.api import auth
from foreman.api.roles import Role, TokenHolder
from foreman.errors import ForemanError, Unavailable
from foreman.model.fleet.endpoint import Endpoint
from foreman.views.task import tasks as task_views
from foreman.web.server import listen
from tests.flows.features.conftest import Studio
from tests.flows.views.conftest import json_plan
from tests.support.dashboard import dashboard
from tests.support.features import cast
from tests.support.fleet import plan

A_NIGHT_OF_TURNS = """
    WITH d AS (
        INSERT INTO dispatches (run_id, task_id, step, stage, state, route, priority,
                                repository_id, host_id)
        SELECT 1, id, 'implement', 'gates', 'ended', '', 2, 1, (SELECT id FROM hosts) FROM tasks
        RETURNING id, now() - id * interval '4s' AS at
    )
    INSERT INTO turns (id, run_id, dispatch_id, account_id, outcome, started_at, ended_at)
    SELECT gen_random_uuid(), 1, id, 1, 'completed', at - interval '1m', at FROM d RETURNING 1
"""


def test_a_stranger_sees_nothing_even_on_loopback_and_a_current_token_lets_one_in(workshop):
    secret = workshop.do(auth.create, TokenHolder("ana", Role.VIEWER), by="test")
    with dashboard(workshop, signed_in=False) as client:
        for path in ("/", "/metrics", "/tasks/1", "/turns/1", "/screenshots/1", "/nowhere"):
            assert client.get(path).status_code == 401
        assert client.get("/metrics", headers={"Authorization": f"Bearer {secret}"}).is_success
        assert client.post("/", data={"token": "opsee_wrong"}).status_code == 401
        assert client.post("/", data={"token": secret, "more": "x" * 2000}).status_code == 401

        signed_in = client.post(
            "/review?page=1", data={"token": f" {secret}\n"}, follow_redirects=True
        )
        assert signed_in.url.query == b"page=1"
        assert "Nothing is waiting for you." in signed_in.text
        assert "HttpOnly" in signed_in.history[0].headers["Set-Cookie"]
        workshop.opsee("token revoke ana")
        assert client.get("/").status_code == 401


def test_off_loopback_it_uses_the_apis_certificate(workshop, tmp_path):
    authority, trust, pem = trustme.CA(), ssl.create_default_context(), tmp_path / "server.pem"
    authority.configure_trust(trust)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    workshop.env |= {"OPSEE_API_TLS_CERT": str(pem), "OPSEE_API_TLS_KEY": str(pem)}
    secret = workshop.do(auth.create, TokenHolder("ana", Role.VIEWER), by="test")
    with dashboard(workshop, "0.0.0.0", trust, signed_in=False) as client:
        assert "Secure" in client.post("/", data={"token": secret}).headers["Set-Cookie"]


def test_an_outage_of_postgres_is_said_and_not_a_crash(workshop, monkeypatch):
    def gone(*_):
        raise Unavailable("Postgres is unavailable")

    monkeypatch.setattr("foreman.views.fleet.now", gone)
    with dashboard(workshop) as client:
        reply = client.get("/")
    assert (reply.status_code, "Postgres does not answer" in reply.text) == (503, True)


def test_a_link_signs_in_for_a_short_while_after_its_first_use(workshop, monkeypatch):
    with dashboard(workshop, signed_in=False) as client:

        def follow(address):
            client.cookies.clear()
            return client.get(address, follow_redirects=True)

        first = client.link()
        assert follow("/?token=wrong").status_code == 401
        assert client.link() == first
        for _ in range(2):
            landed = follow(f"{first}&page=1")
            assert (landed.status_code, landed.url.query) == (200, b"page=1")
        monkeypatch.setattr("foreman.web.sign_in.USED_LINK_SECONDS", 0)
        assert client.get(first, follow_redirects=True).is_success, "it is still signed in"
        assert follow(first).status_code == 401
        assert client.link() != first


def test_every_page_opens_and_none_changes_anything(workshop):
    with dashboard(workshop) as client:
        for path in (
            "/",
            "/timeline",
            "/timeline?hours=999999",
            "/initiatives",
            "/review",
            "/spend",
        ):
            assert client.get(path).is_success
        assert client.put("/").status_code == 405
        for path in ("/tasks/OPS-9", "/tasks/<b>", "/initiatives/x", "/turns/1", "/screenshots/1"):
            missing = client.get(path)
            assert (missing.status_code, "<b>" in missing.text) == (404, False)


def test_a_port_that_is_taken_is_named(workshop):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        endpoint = Endpoint(*taken.getsockname())
        with pytest.raises(ForemanError, match=f"cannot listen on {endpoint}"):
            listen(workshop.plane, endpoint)


def rows_scanned_by_a_listing(connection):
    # The choice that the planner may make while it has no statistics.
    connection.exec_driver_sql("SET LOCAL enable_nestloop = off; SET LOCAL enable_mergejoin = off")
    scanned = "SELECT sum(seq_tup_read) FROM pg_stat_xact_user_tables"
    before = connection.exec_driver_sql(scanned).scalar()
    task_views.list_tasks(connection, 1)
    return connection.exec_driver_sql(scanned).scalar() - before


def test_no_page_grows_with_ten_thousand_tasks(workshop, origin):
    workshop.host()
    workshop.agent()
    workshop.stop_host("north")
    chained = {f"t{n}": {"after": [f"t{n // 2}"] if n else []} for n in range(10_000)}
    workshop.submit(origin, json_plan("Large", **chained), "--format", "json")
    assert workshop.do(rows_scanned_by_a_listing) < 1_000_000
    workshop.query("UPDATE tasks SET state = 'in_review' WHERE id % 2 = 0 RETURNING id")
    workshop.query(A_NIGHT_OF_TURNS)
    with dashboard(workshop) as client:
        for path in (
            "/",
            "/timeline",
            "/spend",
            "/initiatives",
            "/initiatives/1",
            "/tasks/9999",
            "/review",
        ):
            assert 1000 < len(client.get(path).raise_for_status().text) < 150_000
        last = client.get("/initiatives/1?state=in_review&page=100").text
    assert "120 of 10,000 Tasks" in last
    assert "OPS-10000" in last
    assert "Next" not in last


def test_a_listing_that_is_repeated_is_planned_for_its_size_each_time(database):
    with database.transaction() as connection:
        connection.exec_driver_sql("SET LOCAL plan_cache_mode = force_generic_plan")
        for _ in range(8):
            task_views.list_tasks(connection, 1, only=[1])
        plans = connection.exec_driver_sql(
            "SELECT generic_plans FROM pg_prepared_statements WHERE statement ~ 'AS ungated'"
        )
        assert plans.scalars().all() == [0]


def test_only_a_web_address_becomes_a_link(live, origin):
    live.agent()
    live.work_through(origin, plan("a"))
    with dashboard(live) as client:
        for url, linked in (("https://git.example/pulls/1", True), ("javascript:alert(1)", False)):
            live.query(f"UPDATE tasks SET pull_request = '{url}' RETURNING id")
            assert (f'href="{url}"' in client.get("/review").text) == linked


def test_a_feature_run_that_waits_for_a_person_is_in_the_review(workshop, origin):
    studio = Studio(workshop, origin)
    workshop.agent(f"{sys.executable} -IS {cast.__file__} {studio.cast.directory}")
    workshop.host()
    studio.start()
    studio.settle()
    [review] = workshop.json("foreman review")["initiatives"]
    remedy = review["feature"]["remedy"]
    assert remedy.startswith("opsee factory")
    assert remedy in workshop.opsee("foreman review").stdout
    with dashboard(workshop) as client:
        for path in ("/review", "/initiatives/1"):
            assert "Feature run greet is running" in client.get(path).text
        assert client.get("/tasks/1").is_success
