"""The Dashboard's pages on a bad night, in Chromium."""

import re
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from foreman.fleet import hosts
from foreman.home import Home
from foreman.plane import ControlPlane
from foreman.scheduler import idle_slots
from tests.flows.views.conftest import held_until, json_plan, reporting
from tests.flows.views.test_readiness import reviewing
from tests.flows.views.test_situations import QUESTIONS, SUMMARY
from tests.support.browser import chromium
from tests.support.dashboard import dashboard
from tests.support.fleet import DO_THE_WORK, plan
from tests.support.servers.webapp import JOURNEY, agent_script, commit_app
from tests.support.store import Store
from tests.support.waiting import until

PHONE = {"width": 360, "height": 740}
LEAST_CONTRAST = """() => {
  const paint = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const light = (colour) => {
    paint.fillStyle = colour;
    paint.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...paint.getImageData(0, 0, 1, 1).data].map((it) => it / 255)
      .map((it) => (it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  return Math.min(...["todo", "running", "ready", "pending", "held", "blocked"].map((tone) => {
    const badge = document.body.appendChild(document.createElement("span"));
    badge.className = `badge is-${tone}`;
    const {color, backgroundColor} = getComputedStyle(badge);
    return Math.max(light(color) / light(backgroundColor), light(backgroundColor) / light(color));
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@contextmanager
def tab(browser, fleet):
    """In Berlin, and with no script that fails."""
    with dashboard(fleet, signed_in=False) as client:
        options = {"timezone_id": "Europe/Berlin", "locale": "en-GB"}
        with browser.new_context(base_url=str(client.base_url), **options) as context:
            context.grant_permissions(["clipboard-read", "clipboard-write"])
            page, faults = context.new_page(), []
            page.on("pageerror", lambda it: faults.append(it.message))
            page.goto(client.link())
            page.wait_for_url("/")
            page.client = client
            yield page
            assert not faults


def card(page, name):
    return page.get_by_role("region", name=name, exact=True)


def test_a_morning_is_read_and_judged_after_its_host_is_gone(live, origin, browser):
    origin.gate("seq 15; test ! -e bad.txt || { echo 'FAILED test_total'; seq 24; exit 1; }")
    asks = reporting(outcome="blocked", summary=SUMMARY, blockers=QUESTIONS)
    gives_up = reporting(outcome="failed", summary="No.")
    live.agent(
        f"""case $FOREMAN_TURN-$FOREMAN_TASK_KEY in review-*) {reviewing("minor", 2)};;
        *-asks) {asks};; *-fails) {gives_up};; *-a) seq 1500; printf 'x\\ny\\nz\\n' > a.txt;;
        *) {DO_THE_WORK};; esac""",
        "--reviews",
    )
    tasks = {"a": {}, "above": {"after": ["a"]}, "bad": {}, "asks": {}, "fails": {}}
    live.work_through(origin, json_plan("Night", **tasks), "--format", "json", "--stack", expect=1)
    live.stop_host("north")
    with tab(browser, live) as page:
        the_morning_page_begins_with_the_questions(page)
        a_tasks_page_has_its_diff_its_neighbours_and_its_whole_transcript(page)
        page.goto("/tasks/OPS-3")
        card(page, "Failing output").scroll_into_view_if_needed()
        expect(card(page, "Failing output").locator("mark")).to_have_text("FAILED test_total")
        assert card(page, "Failing output").locator("pre:has(mark)").evaluate("it => it.scrollTop")
        page.goto("/timeline")
        expect(page.locator("a.is-failed title", has_text="OPS-5")).to_contain_text(
            re.compile(r"failed, from \d+ \w+, \d\d:\d\d:\d\d to")
        )
        expect(card(page, "Capacity")).to_contain_text(re.compile(r"Turns used \d+% of"))
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            assert page.evaluate(LEAST_CONTRAST) >= 4.5
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
        assert page.goto("/review").status == 401


def the_morning_page_begins_with_the_questions(page):
    page.goto("/review")
    names = page.get_by_role("region").evaluate_all("all => all.map(it => it.ariaLabel)")
    assert names == ["Questions", "Held by a failed check", "Blocked", "Ready to merge"]
    expect(card(page, "Questions").locator("blockquote")).to_have_text(QUESTIONS)
    expect(card(page, "Questions").locator("blockquote").first).to_be_in_viewport()
    expect(card(page, "Questions")).to_contain_text(SUMMARY.strip())
    card(page, "Questions").get_by_role("button").click()
    expect(page.locator("[data-copied]")).to_have_count(1)
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == 'opsee foreman retry OPS-4 -m "your answer"'
    stack = card(page, "Ready to merge").locator(".stacked")
    expect(stack.locator("h3")).to_have_text(["OPS-1 a", "OPS-2 above"])
    expect(stack).to_contain_text(re.compile(r"low risk\s*1 file, \+3 -0\s*Gates passed"))


def a_tasks_page_has_its_diff_its_neighbours_and_its_whole_transcript(page):
    page.goto("/tasks/OPS-2")
    expect(page.locator("#situation")).to_contain_text("stacked on OPS-1")
    card(page, "Related Tasks").get_by_role("link", name="OPS-1").click()
    expect(card(page, "Related Tasks")).to_contain_text(re.compile(r"Holds up\s*OPS-2"))
    shown = card(page, "Diff").locator(".added, .finding")
    expect(shown).to_have_text(["x", "y", re.compile("Hm. .*<img"), "z"])
    page.get_by_role("link", name="1. implement").click()
    expect(page.get_by_role("log")).to_contain_text("Some lines are left out")
    page.get_by_role("link", name="The whole transcript").click()
    page.wait_for_url("**/whole")
    assert page.locator("body").inner_text().split() == list(map(str, range(1, 1501)))


def test_a_fleet_in_trouble_says_so_at_the_top_and_in_local_time(live, origin, browser):
    names = [f"the-long-name-of-the-platform-team-{it}" for it in ("one", "two")]
    for name in names:
        live.agent(name=name)
    live.work_through(origin, plan("done"))
    live.opsee("task done 1")
    live.query("UPDATE accounts SET paused_until = '2099-07-01T10:00:00Z' RETURNING id")
    live.submit(origin, plan("waits"))
    with tab(browser, live) as page:
        page.set_viewport_size(PHONE)
        page.goto("/")
        for name in names:
            row = card(page, "Accounts").get_by_role("row", name=name)
            expect(row).to_contain_text("until 1 Jul, 12:00")
            assert row.locator("td").first.evaluate("it => it.scrollWidth <= it.clientWidth")
        live.stop_host("north")
        live.query(
            "UPDATE hosts SET stopped_at = NULL, alive_until = now(), incarnation = 0 RETURNING id"
        )
        expect(page.get_by_role("alert").filter(has_text='"north" is lost')).to_be_in_viewport()
        expect(card(page, "Initiatives").locator(".badge")).to_have_text(["needs you", "done"])
        page.goto("/review")
        expect(page.locator("main")).to_contain_text("No host is up, and work is waiting.")
        expect(page.locator("main")).not_to_contain_text("Nothing is waiting")
        page.client.stop()
        expect(page.locator("#offline")).to_contain_text(re.compile(r"since \d+ \w+, \d\d:\d\d"))
        expect(page.locator("main")).to_have_css("filter", "grayscale(1)")


def test_the_timeline_hatches_only_what_could_not_work_and_marks_a_rescue(
    database, browser, tmp_path
):
    store, later = Store(database), datetime.now(UTC) + timedelta(hours=3)
    store.account("half")
    store.account("asleep", sharing={"hours": f"{later:%H}:00-{later:%H}:30", "timezone": "UTC"})
    store.account("keyless")
    half, asleep, keyless = (store.status(it).account.id for it in ("half", "asleep", "keyless"))
    offers = {half: None, asleep: None, keyless: "its key is not set"}
    store.submit(plan("a"))
    store.start(store.host(name="north"))
    store.sql("UPDATE dispatches SET stage = 'gates', slot = NULL")
    store.sql("UPDATE hosts SET alive_until = now() - interval '1s'")
    store.expire()
    store.start(south := store.host(name="south"))
    for host in (south, store.host(name="east")):
        store.do(hosts.offer, host.host_id, offers)
    store.sql(f"UPDATE offers SET quarantine = 'refused' WHERE host_id = '{south.host_id}'")
    store.do(idle_slots.note)
    store.sql("UPDATE idle_spans SET started_at = started_at - interval '30m'")

    plane = ControlPlane(Home.open(tmp_path / "home"), store.settings, {}, database, lambda: None)
    with tab(browser, SimpleNamespace(plane=plane)) as page:
        page.goto("/timeline?hours=1")
        causes = {"half": "no work", "asleep": "outside its hours", "keyless": "a quarantine"}
        for name, cause in causes.items():
            gap = page.get_by_label(f"The Slots of {name}").locator(".idle").first
            expect(gap.locator("title")).to_contain_text(f"Free Slots of {name}: {cause}, from")
            hatched = "#hatch" in gap.evaluate("it => getComputedStyle(it).fill")
            assert hatched == (name != "half")
        marks = page.get_by_label("Rescues").locator("a:has(.rescue) title")
        expect(marks).to_contain_text(["OPS-1 was rescued from north by south"])


@pytest.mark.parametrize(
    ("fix", "badges"), [({}, ["fixed", "in review"]), ({"fix": "echo tried >> notes"}, ["done"])]
)
def test_a_defect_is_listed_once_and_marked_if_it_is_fixed(live, origin, browser, fix, badges):
    commit_app(origin)
    live.agent(agent_script("broken", **fix))
    live.work_through(origin, plan("button", verification=JOURNEY), expect=len(fix))
    if fix:
        live.opsee("task done 2")
        until(lambda: "did not fix" in (live.tasks(1)["button"]["reason"] or ""), "another round")
    said = live.opsee("foreman review").stdout
    assert (said.count('"It says broken", found on'), "Fixed by OPS-2" in said) == (1, not fix)
    with tab(browser, live) as page:
        page.goto("/review")
        expect(card(page, "Defects").locator(".badge")).to_have_text(badges)
        card(page, "Defects").get_by_role("link", name="OPS-2").click()
        card(page, "Related Tasks").get_by_role("link", name="OPS-1").first.click()
        page.wait_for_url("/tasks/OPS-1")


def test_a_refresh_keeps_the_focus_and_the_transcript(workshop, origin, browser, tmp_path):
    origin.gate("test ! -e a -o -e fixed")
    waits = held_until(f"{tmp_path}/$FOREMAN_TASK_KEY")
    workshop.agent(
        f"echo in $FOREMAN_TURN; {waits}; touch a; [ $FOREMAN_TURN != gate ] || touch fixed"
    )
    workshop.host()
    workshop.submit(origin, plan("first", "second"))
    with tab(browser, workshop) as page:
        page.set_viewport_size(PHONE)
        second = card(page, "Workers").get_by_role("link", name="OPS-2")
        expect(card(page, "Workers").get_by_text(re.compile("quiet for")).first).to_be_visible()
        second.focus()
        (tmp_path / "first").touch()
        until(lambda: workshop.tasks(1)["first"]["state"] == "in_review", "the first Task")
        expect(card(page, "Workers").get_by_role("link", name="OPS-1")).to_have_count(0)
        expect(second).to_be_focused()
        second.click()
        expect(page.get_by_role("log")).to_have_text("in implement")
        (tmp_path / "second").touch()
        expect(page.get_by_role("link", name="2. gate")).to_be_visible()
        expect(page.get_by_role("log")).to_have_text("in implement")


def test_a_wide_graph_fits_zooms_lights_a_path_and_keeps_its_place(workshop, origin, browser):
    tasks = {f"t{n}": {"after": [f"t{n - 3}"] if n > 2 else []} for n in range(30)}
    workshop.submit(origin, json_plan("Wide", **tasks), "--format", "json")
    with tab(browser, workshop) as page:
        page.goto("/initiatives/1")
        box, middle = page.locator(".graph"), page.locator('[data-task="16"]')
        assert box.evaluate("it => it.scrollWidth === it.clientWidth")
        middle.hover()
        lit = {how: page.locator(f'a[data-lit="{how}"]').count() for how in ("before", "after")}
        assert lit == {"before": 5, "after": 4}
        for _ in range(2):
            page.get_by_role("button", name="Zoom in").click()
        middle.scroll_into_view_if_needed()
        place = box.evaluate("it => it.scrollLeft")
        assert place > 0
        middle.click()
        page.wait_for_url("/tasks/OPS-16")
        page.go_back()
        expect(box).to_have_js_property("scrollLeft", place)
        page.get_by_role("button", name="Fit").click()
        assert box.evaluate("it => it.scrollWidth === it.clientWidth")
