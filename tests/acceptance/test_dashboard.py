"""One night on a fleet with two hosts, watched in Chromium."""

import base64
import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.flows.views.conftest import HOSTILE, held_until, json_plan, reporting
from tests.support.browser import chromium, unused_port
from tests.support.fleet import DO_THE_WORK, Fleet
from tests.support.origin import Origin
from tests.support.servers.webapp import JOURNEY, commit_app
from tests.support.waiting import until

PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
)
MARKUP = "<img src=x onerror=alert(1)>"
PAGES = ["/", "/timeline", "/initiatives", "/initiatives/1", "/review", "/spend"]


def agent_script(scratch):
    (scratch / "shot.png").write_bytes(PIXEL)
    (scratch / "hostile").write_text(f"{HOSTILE}\n")
    defect = dict.fromkeys(("title", "steps", "expected", "observed"), HOSTILE)
    failing = reporting(
        passed=False, summary=HOSTILE, defects=[defect | {"screenshot": "shot.png"}]
    )
    return f"""
case $FOREMAN_TURN:$FOREMAN_TASK_KEY in
  verify:page) cp {scratch}/shot.png .; {failing};;
  verify:*) {reporting(passed=True, summary="It works.", defects=[])};;
  *-defect-*) {reporting(outcome="blocked", summary=HOSTILE, blockers=["Which colour?"])};;
  *:slow) echo "started on $FOREMAN_HOST"; {held_until(scratch / "speak")}; cat {scratch}/hostile
          {held_until(scratch / "finish")}; {DO_THE_WORK};;
  *) {DO_THE_WORK};;
esac"""


@pytest.fixture
def night(tmp_path):
    scratch, port = tmp_path, unused_port()
    origin = Origin(scratch / "origin")
    commit_app(origin)
    settings = {"OPSEE_LEASE_SECONDS": "6", "OPSEE_BROWSER": "true"}
    with chromium() as browser, Fleet(scratch, **settings) as fleet:
        said = fleet.opsee("foreman up --detach --no-worker --dashboard", port).stdout
        fleet.agent(agent_script(scratch))
        hosts = {name: fleet.host(name) for name in ("north", "south")}
        url = f"http://127.0.0.1:{port}"
        yield SimpleNamespace(
            browser=browser, fleet=fleet, hosts=hosts, origin=origin, url=url, link=said.split()[-1]
        )


@pytest.fixture
def page(night):
    """A tab that may load nothing from elsewhere, and in which no script may fail or pop up."""
    context = night.browser.new_context(base_url=night.url)
    page, faults = context.new_page(), []
    page.goto(night.link)
    page.wait_for_url("/")
    page.on("request", lambda it: it.url.startswith(night.url) or faults.append(it.url))
    page.on("console", lambda it: it.type != "error" or faults.append(it.text))
    page.on("pageerror", lambda it: faults.append(it.message))
    page.on("dialog", lambda it: faults.append(it.message))
    yield page
    context.close()
    assert not faults


def card(page, name):
    return page.get_by_role("region", name=name, exact=True)


def test_a_night_can_be_watched_from_its_first_turn_to_the_morning_review(night, page):
    doctor_finds_the_fleet_ready(night)
    work_shows_as_it_starts_and_its_transcript_as_it_is_printed(night, page)
    the_timeline_shows_a_rescue_and_a_pause(night, page)
    the_graph_follows_the_run_and_leads_to_gates_and_screenshots(night, page)
    the_morning_review_and_the_spend(night, page)
    every_page_fits_a_phone_and_has_a_dark_side(page)


def doctor_finds_the_fleet_ready(night):
    report = night.fleet.json("foreman doctor --repo", night.origin.url)
    passed = {(it["subject"], it["check"]) for it in report["checks"] if it["status"] == "ok"}
    assert {("servers", name) for name in ("Postgres", "schema", "Redis", "beat")} <= passed
    assert {("host north", "repository"), ("host south", "repository")} <= passed


def work_shows_as_it_starts_and_its_transcript_as_it_is_printed(night, page):
    page.goto("/")
    expect(card(page, "Hosts").get_by_role("row")).to_have_text(
        [re.compile("north"), re.compile("south")]
    )
    expect(card(page, "Workers")).to_contain_text("Nothing is running.")
    text = json_plan(
        f"Night {MARKUP}",
        slow={"title": f"Slow {MARKUP}"},
        page={"verification": JOURNEY},
        later={"after": ["slow", "page"], "title": "後で" * 40},
    )
    night.fleet.submit(night.origin, text, "--format", "json")
    card(page, "Workers").get_by_role("link", name=f"OPS-1 Slow {MARKUP}").click()

    expect(page.get_by_role("log")).to_contain_text("started on")
    (night.fleet.scratch / "speak").touch()
    expect(page.get_by_role("log")).to_contain_text(f"{MARKUP}</script>")
    assert "\u202e" not in page.get_by_role("log").inner_text()


def the_timeline_shows_a_rescue_and_a_pause(night, page):
    fleet = night.fleet
    until(
        lambda: [it["task"] for it in fleet.json("foreman review 1")["initiatives"][0]["blocked"]]
    )
    [worker] = fleet.json("foreman status")["workers"]
    page.goto("/timeline")
    night.hosts[worker["host"]].kill()
    rescued = page.locator("a:has(circle.rescue) title")
    expect(rescued).to_contain_text(f"rescued from {worker['host']}")
    expect(page.locator("a.is-interrupted")).to_have_count(1)
    fleet.opsee("foreman pause 1")
    expect(page.locator("rect.idle title", has_text="Initiative 1, paused")).to_have_count(1)

    page.goto("/")
    expect(card(page, "Hosts").get_by_role("row", name=worker["host"])).to_contain_text("lost")
    expect(page.locator(".banner.is-paused")).to_contain_text("opsee foreman resume 1")
    assert f"started on {worker['host']}" in fleet.opsee("foreman logs 1 --attempt 1").stdout
    fleet.opsee("foreman resume 1")


def the_graph_follows_the_run_and_leads_to_gates_and_screenshots(night, page):
    page.goto("/initiatives/1")
    nodes = card(page, "Dependencies").get_by_role("link")
    expect(card(page, "Dependencies").locator("path.edge")).to_have_count(2)
    slow, later = (nodes.filter(has_text=task).first.bounding_box() for task in ("OPS-1", "OPS-3"))
    assert slow["x"] + slow["width"] < later["x"]
    (night.fleet.scratch / "finish").touch()
    expect(nodes.first).to_contain_text("ready")

    nodes.nth(1).click()
    attempt = card(page, "Attempt 1")
    expect(card(page, "Related Tasks")).to_contain_text("Is fixed by")
    attempt.get_by_text("Gate test").click()
    expect(attempt.get_by_text("$ test -s index.html")).to_be_visible()
    screenshot = attempt.get_by_role("img")
    screenshot.scroll_into_view_if_needed()
    expect(screenshot).to_have_js_property("naturalWidth", 1)


def the_morning_review_and_the_spend(night, page):
    night.fleet.wait(1, expect=1)
    page.goto("/review")
    expect(card(page, "Ready to merge")).to_contain_text(f"OPS-1 Slow {MARKUP}")
    expect(card(page, "Held by a failed check")).to_contain_text("OPS-2")
    expect(card(page, "Questions")).to_contain_text("Which colour?")
    expect(card(page, "Defects")).to_contain_text(MARKUP)
    page.get_by_role("link", name="Spend").click()
    expect(card(page, "By step")).to_contain_text("verify")
    expect(page.locator(".banner")).to_contain_text("unknown, not zero")
    assert "$" not in page.locator("main").inner_text()


def every_page_fits_a_phone_and_has_a_dark_side(page):
    def paper():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return "light" if int(re.findall(r"\d+", colour)[0]) > 128 else "dark"

    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    for path in [*PAGES, "/tasks/OPS-2", "/tasks/OPS-3"]:
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
        assert not page.locator("img[src=x]").count()
        assert paper() == "dark"
    page.get_by_role("button", name="Switch between light and dark").click()
    page.reload()
    assert paper() == "light"
