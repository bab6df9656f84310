"""From a turn to a verified pull request, on real Gitea, claude, Playwright MCP and Chromium."""

import json
import re
import shutil

import httpx
import psutil
import psycopg
import pytest

from tests.support.fleet import plan
from tests.support.servers.model_server import ModelServer
from tests.support.servers.webapp import JOURNEY, commit_app, page
from tests.support.tools import link_vendor, pinned_cli, require, write_program
from tests.support.waiting import is_alive, until

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
QUIET += "--disable-component-update --disable-sync"

# After each step the host's next write hangs, so that it is killed having done whatever comes
# next on the code host, and having recorded none of that.
STOP_AFTER_EACH_STEP = """
    CREATE TABLE passed AS SELECT 0::bigint AS id;
    CREATE VIEW unpassed AS SELECT id, kind FROM events WHERE id > (SELECT id FROM passed)
        AND kind IN ('spend', 'handoff', 'pull_request', 'gate');
    CREATE FUNCTION hang() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        WHILE EXISTS (SELECT FROM unpassed) LOOP PERFORM pg_sleep(0.05); END LOOP;
        RETURN NEW;
    END $$;
    CREATE TRIGGER hang BEFORE UPDATE OF writes ON dispatches FOR EACH ROW EXECUTE FUNCTION hang();
"""
HANGS = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"


def browser(tool, **arguments):
    return {"server": "playwright", "tool": f"browser_{tool}", "input": arguments}


def open_the_app(request):
    return browser("navigate", url=re.search(r"http://localhost:\d+", json.dumps(request))[0])


def judge(request):
    """By what the real browser showed after the click."""
    label = re.findall(r"paragraph \[ref=\w+\]: (\w+)", json.dumps(request))[-1]
    defect = {"title": "The label is wrong", "steps": "Click Press me", "expected": "pressed"}
    defects = [] if label == "pressed" else [defect | {"observed": label, "screenshot": "1.png"}]
    verdict = {"passed": not defects, "summary": f"It says {label}.", "defects": defects}
    return {"report": verdict | {"screenshot": None if defects else "1.png"}}


def writing(label):
    done = {"outcome": "done", "summary": "Wrote the page."}
    return [
        {"write": "page.html", "content": page(label)},
        {"shell": "mv page.html index.html"},
        {"report": done},
    ]


ROUND = [
    open_the_app,
    browser("click", element="Press me", target="button"),
    browser("snapshot"),
    browser("take_screenshot", filename="1.png"),
    judge,
]


@pytest.fixture
def model(fleet, gitea):
    require(chromium := shutil.which("chromium"), "Chromium")
    link_vendor(fleet.scratch, "claude")
    (fleet.scratch / "bin" / "playwright-mcp").symlink_to(pinned_cli("playwright-mcp"))
    write_program(fleet.scratch / "bin" / "chromium", f'exec {chromium} {QUIET} "$@"')
    fleet.env |= {"WORK_KEY": "made-up-key-0123", "FORGE_TOKEN": gitea.token}
    fleet.env["PLAYWRIGHT_MCP_SANDBOX"] = "false"  # a network namespace leaves it none to make
    fleet.opsee("foreman up --detach --no-worker")
    fleet.env |= fleet.variables()
    fleet.opsee("foreman forge add --kind gitea --token-env FORGE_TOKEN --url", gitea.server.url)
    with ModelServer() as model:
        settings = [f"--env={name}={value}" for name, value in model.settings_for("claude").items()]
        fleet.opsee(
            "foreman account add --name work --vendor claude --key-env WORK_KEY",
            "--no-reviews",
            *settings,
        )
        yield model


def kill_after_each_step(fleet, database):
    """Until the Task is in review. Returns the steps after which the host was killed."""
    steps = []

    def count(query):
        return database.execute(query).fetchone()[0]

    def in_review():
        return count("SELECT count(*) FROM tasks WHERE id = 1 AND state = 'in_review'")

    while True:
        host = fleet.start("foreman worker --name north --all-accounts")
        until(lambda: count(HANGS) or in_review(), f"the step after {steps}", seconds=120)
        if in_review():
            return steps
        guards = psutil.Process(host.pid).children(recursive=True)
        host.kill()
        host.wait()
        until(lambda tree=guards: not any(is_alive(p.pid) for p in tree), "its guards to end all")
        steps += [kind for (kind,) in database.execute("SELECT kind FROM unpassed ORDER BY id")]
        database.execute("UPDATE passed SET id = (SELECT max(id) FROM events)")
        # As it would be 20 seconds later.
        database.execute("UPDATE dispatches SET expires_at = now() WHERE state = 'running'")


def test_a_defect_is_found_filed_fixed_and_verified_though_the_host_dies_at_each_step(
    fleet, gitea, model, tmp_path
):
    log = tmp_path / "workspaces"
    setup, teardown = (f"echo {it} $FOREMAN_WORKSPACE_ID >> {log}" for it in ("up", "down"))
    commit_app(gitea, setup=setup, teardown=teardown)
    trunk = gitea.branches()["trunk"]
    model.script += [*writing("broken"), *ROUND, *writing("pressed"), *ROUND, *ROUND]
    initiative = fleet.submit(gitea, plan("button", verification=JOURNEY))

    with psycopg.connect(fleet.env["OPSEE_DATABASE_URL"], autocommit=True) as database:
        database.execute(STOP_AFTER_EACH_STEP)
        steps = kill_after_each_step(fleet, database)
    fleet.wait(initiative)

    change = ["spend", "handoff", "pull_request", "gate", "spend"]
    assert steps == [*change, *(step for step in change if step != "pull_request"), "spend"]
    assert model.script == []  # and no turn ran twice, or the script would have run out early
    original, fix = fleet.tasks(initiative).values()
    assert (original["state"], fix["state"]) == ("in_review", "in_review")
    assert fix["title"] == "OPS-1: The label is wrong"
    verdicts = fleet.events(initiative, "verdict")
    assert [(v["task"], v["passed"]) for v in verdicts] == [
        ("OPS-1", False),
        ("OPS-2", True),
        ("OPS-1", True),
    ]
    assert gitea.branches() == {"trunk": trunk, "ops-1": verdicts[-1]["sha"]}

    [pull] = gitea.pulls()
    assert (pull["draft"], pull["html_url"]) == (True, original["pull_request"])
    comments = gitea.comments(pull["number"])
    assert len(set(comments)) == len(comments)
    [with_defect] = [comment for comment in comments if "Click Press me" in comment]
    [image] = re.findall(r"!\[.*\]\((\S+)\)", with_defect)
    as_a_reviewer = {"Authorization": f"token {gitea.token}"}
    assert httpx.get(image, headers=as_a_reviewer).content.startswith(b"\x89PNG")
    assert any("It says pressed.\n\n![verdict-" in comment for comment in comments)

    asked = next(json.loads(body) for body in model.requests if "You are the Verifier" in body)
    tools = {tool["name"].removeprefix("mcp__playwright__") for tool in asked["tools"]}
    others = {name for name in tools if not name.startswith("browser_")}
    assert others <= {"StructuredOutput", "DeferredToolPlaceholder"}
    assert "browser_click" in tools
    assert not tools & {"browser_evaluate", "browser_run_code_unsafe", "browser_file_upload"}
    lines = [line.split() for line in log.read_text().splitlines()]
    assert {id_ for it, id_ in lines if it == "up"} == {id_ for it, id_ in lines if it == "down"}
