import socket
import time
from dataclasses import replace
from email.utils import formatdate

import pytest

from foreman.forges import http, rate_limits, retry_after
from foreman.forges.client import api_of
from foreman.forges.errors import Paced, RateLimited, Refused, ServerDown
from foreman.forges.http import Http
from foreman.model.forge import KNOWN_SERVERS, Location
from tests.support.servers.code_hosts import LocalServer

TOKEN = {"Authorization": "Bearer made-up-token"}


@pytest.fixture
def server():
    with LocalServer() as server:
        yield server


@pytest.fixture
def api(server, database):
    return Http(server.url, TOKEN, database)


def test_the_token_goes_to_no_other_server_by_a_redirect_or_a_link(server, api):
    with LocalServer() as other:
        server.script = [
            (200, [1], {"Link": f'<{other.url}/items?page=2>; rel="next"', "Set-Cookie": "a=b"}),
            (200, [2]),
            (302, b"", {"Location": f"{other.url}/log"}),
            (307, b"", {"Location": f"{other.url}/pulls"}),
        ]
        assert list(api.pages("/items")) == [1, 2]
        assert api.end_of("/log") == "{}"
        with pytest.raises(Refused, match="redirects POST /pulls"):
            api.send("POST", "/pulls", {"title": "private"})
        [request] = other.requests
    assert (request.path, request.headers["Authorization"]) == ("/log", None)
    assert not any(it.headers["Cookie"] for it in (request, *server.requests))


def test_a_write_to_a_renamed_repository_stays_a_write(server, api):
    server.script = [(301, b"", {"Location": "/renamed"})]
    api.send("POST", "/old", {"a": 1})
    last = server.requests[-1]
    assert (last.method, last.path, last.body) == ("POST", "/renamed", {"a": 1})


def test_a_list_that_ended_on_a_full_page_is_seen_to_grow(server, api):
    grown = {"ETag": '"a"', "Link": '</items?page=2>; rel="next"'}
    server.script = [(200, [1, 2], {"ETag": '"a"'}), (200, [1, 2], grown), (200, [3])]
    assert list(api.pages("/items", per_page=2)) == [1, 2]
    assert list(api.pages("/items", per_page=2)) == [1, 2, 3]
    assert not any(it.headers["If-None-Match"] for it in server.requests)


def test_an_unchanged_list_is_not_sent_again_and_keeps_its_later_pages(server, api, database):
    first = (200, [1], {"ETag": '"a"', "Link": '</items?page=2>; rel="next"'})
    server.script = [first, (200, [2]), (304, b""), (200, [3])]
    assert list(api.pages("/items")) == [1, 2]
    assert list(Http(server.url, TOKEN, database).pages("/items")) == [1, 3]
    assert [it.headers["If-None-Match"] for it in server.requests] == [None, None, '"a"', None]


@pytest.mark.parametrize(
    "reply",
    [
        (429, {}, {"Retry-After": 120}),
        (403, {"message": "You have exceeded a secondary rate limit."}),
        (
            422,
            {"message": "Validation Failed", "errors": [{"message": "was submitted too quickly"}]},
        ),
        (403, {}, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 2**33}),
    ],
)
def test_a_rate_limit_that_one_client_meets_holds_back_all_of_them(server, api, database, reply):
    server.script = [reply]
    for each in (api, Http(server.url, {}, database)):
        with pytest.raises(RateLimited) as limit:
            each.get("/items")
        assert 50 < limit.value.seconds <= 3600
    assert len(server.requests) == 1


def test_the_last_request_of_a_quota_succeeds_and_the_next_is_not_made(server, api):
    server.script = [
        (200, [], {"RateLimit-Remaining": 0, "RateLimit-Reset": int(time.time()) + 99})
    ]
    assert api.get("/items") == []
    with pytest.raises(RateLimited):
        api.get("/items")


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": formatdate(1030, usegmt=True)}, 30),
        ({"retry-after": "soon"}, 60),
        ({"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1500"}, 500),
        ({"x-ratelimit-remaining": "9", "x-ratelimit-reset": "1500"}, 60),
        (
            {
                "ratelimit-remaining": "0",
                "ratelimit-reset": "90",
                "date": formatdate(50, usegmt=True),
            },
            40,
        ),
    ],
)
def test_the_wait_is_what_the_server_asked_for_by_its_own_clock(headers, seconds):
    assert retry_after.seconds_to_wait(headers, now=1000) == seconds


def test_writes_from_anywhere_are_booked_a_gap_apart(database):
    with database.transaction() as connection:
        waits = [rate_limits.book_write(connection, "github.com", 100) for _ in range(3)]
    assert [round(wait, -2) for wait in waits] == [0, 100, 200]


def test_content_is_paced_within_githubs_hourly_limit_while_reads_and_statuses_go_on(
    server, database
):
    limit = rate_limits.GITHUB_CONTENT
    assert limit.per_hour + limit.burst < 500
    assert api_of(Location(KNOWN_SERVERS[0], "a/b"), {"GH_TOKEN": "t"}, None)._content == limit
    api = Http(server.url, TOKEN, database, content=replace(limit, burst=1, per_hour=1))
    api.send("POST", "/comments")
    api.send("POST", "/comments")
    with pytest.raises(Paced):
        api.send("POST", "/comments")
    api.get("/pulls")
    api.send("POST", "/statuses", content=False)
    assert [it.path for it in server.requests] == ["/comments"] * 2 + ["/pulls", "/statuses"]


def test_failures_are_sorted_and_never_repeat_the_token(server, api):
    server.script = [(502, b"Bad gateway"), (200, b"<html>"), (403, b"no for made-up-token")]
    for said in ("answered 502", "did not answer in JSON"):
        with pytest.raises(ServerDown, match=said):
            api.get("/items")
    with pytest.raises(Refused, match=r"answered 403 to GET /items: no for \[redacted\]"):
        api.get("/items")


def test_a_server_that_never_answers_is_given_up_on(database):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        api = Http(f"http://127.0.0.1:{silent.getsockname()[1]}", TOKEN, database, timeout=0.1)
        with pytest.raises(ServerDown, match="timed out"):
            api.get("/items")


def test_an_oversized_reply_is_refused_and_an_oversized_log_keeps_its_end(server, api, monkeypatch):
    monkeypatch.setattr(http, "MAX_BYTES", 10)
    server.script = [(200, b"x" * 100 + b"the end")] * 2
    assert api.end_of("/log") == "xxxthe end"
    with pytest.raises(ServerDown, match="over 10 bytes"):
        api.get("/items")
