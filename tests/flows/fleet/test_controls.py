"""Hosts, pauses and the terms of a Run or an Account, from the command line."""

from datetime import UTC, datetime, timedelta
from getpass import getuser

from tests.support.fleet import DO_THE_WORK, plan
from tests.support.waiting import until


def held_until(go):
    return f"touch {go}.$FOREMAN_TASK_KEY; until [ -e {go} ]; do sleep 0.02; done; {DO_THE_WORK}"


def hosts(workshop):
    return {host["name"]: host for host in workshop.json("foreman host list")}


def hosts_used(workshop, initiative):
    return [event["host"] for event in workshop.events(initiative, "dispatch")]


def test_a_drained_or_removed_host_finishes_its_work_and_gets_no_more(live, origin, tmp_path):
    live.agent(held_until(tmp_path / "go"), "--cap=1")
    initiative = live.submit(origin, plan("a", "b"))
    until((tmp_path / "go.a").exists)
    assert "with 1 still running" in live.opsee("foreman host drain north").stdout
    assert hosts(live)["north"]["state"] == "draining"
    assert live.json("foreman host undrain north")[0]["state"] == "up"
    assert "leaves once it is idle" in live.opsee("foreman host remove north").stdout
    until(lambda: live.hosts["north"].removed, "the host to hear of it")
    live.host("south")
    (tmp_path / "go").touch()
    live.wait(initiative)
    assert hosts_used(live, initiative) == ["north", "south"]
    assert "There is: north, south." in live.opsee("foreman host drain east", expect=2).stderr
    live.stop_host("south")
    assert "is removed" in live.opsee("foreman host remove south").stdout


def test_a_host_that_is_short_of_disk_takes_no_work_and_says_why(workshop, origin):
    workshop.env["OPSEE_MIN_FREE_DISK_MB"] = "10000000"
    workshop.host("full")
    workshop.agent()
    submitted = workshop.json("foreman submit - --repo", origin.url, stdin=plan("a"))
    assert "less than 10,000,000 MB of free disk" in submitted["warnings"][0]
    assert hosts(workshop)["full"]["state"] == "unfit"
    workshop.env["OPSEE_MIN_FREE_DISK_MB"] = "1"
    workshop.host("roomy", labels=["GPU, big"])
    workshop.wait(1)
    assert hosts_used(workshop, 1) == ["roomy"]
    assert {"big", "gpu"} <= set(hosts(workshop)["roomy"]["labels"])


def test_hosts_that_cannot_reach_a_repository_leave_it_to_one_that_can(workshop, origin):
    workshop.agent()
    for name in ("east", "west", "north"):
        elsewhere = workshop.scratch / name
        elsewhere.mkdir()
        (elsewhere / ".gitconfig").write_text(f'[url "/nowhere"]\ninsteadOf = {origin.url}\n')
        workshop.host(name, env={"HOME": str(elsewhere)})
    workshop.host("south", slots=1)
    initiative, tasks = workshop.work_through(origin, plan("a", "b"))
    assert hosts_used(workshop, initiative) == ["south", "south"]
    assert [task["attempts"] for task in tasks.values()] == [1, 1]
    workshop.query("UPDATE host_faults SET until = until + interval '1h' RETURNING 1")
    states = {name: it["state"] for name, it in hosts(workshop).items()}
    assert states == dict.fromkeys(("east", "west", "north"), "unfit") | {"south": "up"}


def test_a_paused_run_finishes_its_turn_goes_quiet_and_resumes(live, origin, tmp_path):
    live.agent(held_until(tmp_path / "go"), "--cap=1")
    initiative = live.submit(origin, plan("a", "b"))
    until((tmp_path / "go.a").exists)
    assert [live.json("foreman pause", initiative)["changed"] for _ in "12"] == [True, False]
    (tmp_path / "go").touch()
    assert f"the Run is paused by {getuser()}." in live.wait(initiative, expect=1)
    assert [task["state"] for task in live.tasks(initiative).values()] == ["in_review", "todo"]
    assert "Stopped early" in live.opsee("foreman digest").stdout
    assert live.json("foreman resume", initiative)["lifted"] == ["paused"]
    assert "Stopped early" not in live.wait(initiative)
    assert "is not paused" in live.opsee("foreman resume", initiative).stdout
    controls = [(event["action"], event["who"]) for event in live.events(initiative, "control")]
    assert controls == [("pause", getuser()), ("resume", getuser())]
    live.opsee("foreman pause 99", expect=2)


def test_a_runs_terms_are_read_as_people_type_them(workshop, origin):
    terms = ("--budget=$2.50", "--budget-tokens=1.5M", "--period=Week", "--max-open=3")
    workshop.submit(origin, plan("a"), *terms, "--until", "07:00 UTC")
    stored = "SELECT budget_usd, budget_tokens, period, max_open, deadline FROM runs"
    [(*ceilings, deadline)] = workshop.query(stored)
    assert ceilings == [2.5, 1_500_000, timedelta(days=7), 3]
    assert f"{deadline.astimezone(UTC):%H:%M}" == "07:00"
    workshop.opsee("foreman submit 1 --max-turns 0", expect=2)
    workshop.opsee("foreman submit 1 --max-turns none --turn-timeout none --account none")
    for bad in ("budget=0", "budget=nan", "max-open=-1", "period=5", "until=7", "until=2001-01-01"):
        workshop.opsee("foreman submit 1", f"--{bad}", expect=2)
    none = (f"--{it}=none" for it in ("budget", "budget-tokens", "period", "max-open", "until"))
    workshop.opsee("foreman submit 1", *none)
    assert workshop.query(stored) == [(None,) * 5]


def test_a_run_keeps_its_choice_of_review_until_a_submit_names_it(workshop, origin):
    def reviewed_after(*flags):
        workshop.submit(origin, plan("a", title="Night"), *flags)
        return workshop.query("SELECT review FROM runs")[0][0]

    submits = [(), ("--no-review",), (), ("--review", "--dry-run"), ("--review",)]
    assert [reviewed_after(*flags) for flags in submits] == [True, False, False, False, True]


def test_a_model_reviews_and_a_command_does_not_unless_they_are_told(workshop):
    def reviewing():
        return {it["name"] for it in workshop.json("foreman account list") if it["reviews"]}

    workshop.opsee("foreman account add --vendor Claude --key-env ONE")
    workshop.opsee("foreman account add --vendor codex --key-env TWO --no-reviews")
    workshop.agent(name="plain")
    workshop.agent(DO_THE_WORK, "--reviews", name="reader")
    assert reviewing() == {"claude", "reader"}
    for change in ("claude --no-reviews", "plain --reviews", "reader --cap 3", "codex --cap 3"):
        workshop.opsee(f"foreman account set {change}")
    assert reviewing() == {"plain", "reader"}
    for listing in ("account list", "status"):
        rows = [line.split() for line in workshop.opsee(f"foreman {listing}").stdout.splitlines()]
        assert [row[0] for row in rows if "yes" in row] == ["plain", "reader"]


def test_an_account_outside_its_hours_waits_and_an_overflow_account_stands_in(live, origin):
    opens = datetime.now(UTC) + timedelta(hours=2)
    hours = f"{opens:%H:%M}-{opens + timedelta(hours=1):%H:%M}"
    live.agent(DO_THE_WORK, "--hours", hours, "--timezone=UTC", name="shared")
    live.agent(DO_THE_WORK, "--overflow", name="metered")
    shared = live.json("foreman account list")[0]
    assert (shared["state"], shared["paused_until"]) == ("paused", f"{opens:%FT%H:%M}:00Z")
    first, _ = live.work_through(origin, plan("a"))
    assert live.json("foreman account set shared --hours none")["sharing"]["timezone"] == "UTC"
    second, _ = live.work_through(origin, plan("b", "c", "d"))
    used = [[event["account"] for event in live.events(it, "dispatch")] for it in (first, second)]
    assert used == [["metered"], ["shared"] * 3]
    assert "cannot see" in live.opsee("foreman account set metered --daily-cost 5").stdout
    live.opsee("foreman account set shared", expect=2)
    assert "leaves none" in live.opsee("foreman account set shared --reserve 2", expect=2).stderr


def test_removing_an_account_under_load_lets_its_turn_finish(live, origin, tmp_path):
    live.agent(held_until(tmp_path / "go"), "--cap=1")
    initiative = live.submit(origin, plan("a", "b"))
    until((tmp_path / "go.a").exists)
    assert "1 running turn will finish" in live.opsee("foreman account remove agent").stdout
    (tmp_path / "go").touch()
    assert "there is no Account to run it" in live.wait(initiative, expect=1)
    assert [task["state"] for task in live.tasks(initiative).values()] == ["in_review", "todo"]


def test_with_every_host_drained_a_run_waits_for_a_person(live, origin):
    live.agent()
    live.opsee("foreman host drain north")
    initiative = live.submit(origin, plan("a"))
    assert "host undrain north" in live.wait(initiative, expect=1)
    assert "works on 1 host" in live.opsee("foreman check --repo", origin.url).stdout
    live.opsee("foreman host undrain north")
    live.wait(initiative)
    assert live.tasks(initiative)["a"]["state"] == "in_review"
