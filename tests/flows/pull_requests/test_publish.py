"""A Task's draft pull request."""

import json
import re
import shlex

from tests.support.fleet import DO_THE_WORK, plan
from tests.support.forge_fixtures import declare
from tests.support.origin import git
from tests.support.servers.gitea import MAINTAINER
from tests.support.waiting import until

NEEDS_A_FIX = "! test -e a.txt || grep -q gate a.txt || { echo 'not fixed yet'; exit 3; }"
COMMITS = "; git add -A; git commit -qm 'Fixes #7'"


def reporting(**report):
    said = shlex.quote(json.dumps({"outcome": "done", "summary": "Done."} | report))
    return f'{DO_THE_WORK}; printf %s {said} > "$FOREMAN_REPORT"'


def test_a_task_gets_one_draft_with_its_report_gate_rounds_status_and_reviewers(on_gitea, gitea):
    gitea.gate(NEEDS_A_FIX)
    on_gitea.agent(reporting(summary="Split the lexer.", decisions=["Kept tabs."]) + "; env > env")
    reviewers = ("--reviewer", MAINTAINER, "--reviewer", "nobody")
    _, tasks = on_gitea.work_through(gitea, plan("a"), *reviewers)

    [pull] = gitea.pulls()
    assert (tasks["a"]["state"], tasks["a"]["pull_request"]) == ("in_review", pull["html_url"])
    assert (pull["draft"], pull["title"], pull["base"]["ref"]) == (True, "WIP: OPS-1: a", "trunk")
    for turn in ("Turn 1: implement", "Turn 2: gate"):
        assert f"{turn}\n> Split the lexer.\n\nDecisions:\n- Kept tabs." in pull["body"]
    until(lambda: gitea.reviewers(1) == [MAINTAINER], "the request for a review")
    [gates] = gitea.comments(1)
    assert re.search(r"(?s)Passed.*Round 1.*exit 3.*not fixed yet.*Round 2.*test: passed", gates)
    pushed = [event["sha"] for event in on_gitea.events(1, "handoff")]
    assert [gitea.status(sha, "foreman/gates") for sha in pushed] == ["failure", "success"]
    assert gitea.token not in gitea.show("ops-1", "env")
    until(lambda: on_gitea.query("SELECT 1 FROM comments WHERE body ~ 'could not ask nobody'"))


def test_the_token_also_fetches_a_private_submodule_on_the_same_server(on_gitea, gitea, tmp_path):
    library = gitea.server.repository(tmp_path / "library")
    library.commit({"version": "1.2"})
    gitea.commit({"notes": "It needs the library."})
    gitea.git("submodule", "add", library.url, "library")
    gitea.git("commit", "-m", "Add the library")
    gitea.git("push", "origin", "HEAD:trunk")
    on_gitea.agent("cp library/version seen; git -C library config --list > settings")
    on_gitea.work_through(gitea, plan("a"))
    assert gitea.show("ops-1", "seen") == "1.2"
    assert gitea.token not in gitea.show("ops-1", "settings")


def test_a_missing_token_is_named_before_a_turn_is_spent(workshop, gitea):
    declare(workshop, "gitea", gitea.server.url, "")
    workshop.host()
    workshop.agent()
    _, tasks = workshop.work_through(gitea, plan("a"), expect=1)
    assert re.search("host north.*no token for 127.0.0.1.*Set FORGE_TOKEN", tasks["a"]["reason"])
    assert workshop.query("SELECT * FROM turns") == []


def test_agent_text_fires_no_quick_action_closes_nothing_and_mentions_nobody(
    workshop, origin, gitlab
):
    said = "Done.\r\n/merge\n```\n/approve\nCloses #7, thanks @all"
    origin.gate(
        f"! test -e a.txt || grep -q gate a.txt || ! printf {shlex.quote(repr(said)[1:-1])}"
    )
    workshop.agent(reporting(summary=said * 3000, decisions=[said]) + COMMITS)
    workshop.work_through(origin, plan("a"))

    pull = gitlab.pulls[1]
    for text in (pull.body, pull.comments[0]["body"]):
        assert "/approve" in text
        assert not re.search("Closes #7|@all", text)
    assert gitlab.quick_actions == []
    subjects = git(origin.bare, "log", "--format=%s", "trunk..ops-1").splitlines()
    assert subjects == ["F\u200bixes #7"] * 2


def test_a_code_host_that_fails_or_rate_limits_delays_a_task_and_repeats_nothing(
    workshop, origin, github
):
    answer, failed = github.answer, set()

    def unreliably(request):
        """Each write first meets a rate limit or takes effect with its reply lost."""
        if request.method == "GET" or not request.body or request.path in failed:
            return answer(request)
        failed.add(request.path)
        if "statuses" in request.path:
            return 429, {}, {"Retry-After": 1}
        answer(request)
        return 502, b"Bad gateway"

    github.answer = unreliably
    origin.gate("true")
    workshop.agent()
    _, tasks = workshop.work_through(origin, plan("a"))

    assert (tasks["a"]["state"], tasks["a"]["attempts"]) == ("in_review", 1)
    [pull] = github.pulls.values()
    assert len(pull.comments) == 1
    assert github.status(origin.branches()["ops-1"], "foreman/gates") == "success"
    assert len(workshop.events(1, "gate")) == 1


def test_a_code_host_that_is_down_from_the_start_only_delays_a_task(on_gitea, gitea):
    on_gitea.agent()
    gitea.server.stop()
    try:
        on_gitea.submit(gitea, plan("a"))
        tries = "SELECT 1 FROM dispatches WHERE setbacks > 2"
        until(lambda: on_gitea.query(tries), "more tries than a mistyped URL gets")
    finally:
        gitea.server.start()
    on_gitea.wait(1)
    assert on_gitea.tasks(1)["a"]["pull_request"] == gitea.pulls()[0]["html_url"]


def test_what_a_long_rate_limit_kept_off_the_pull_request_gets_there_later(
    workshop, origin, github
):
    answer = github.answer
    limited = (429, {}, {"Retry-After": 3000})
    github.answer = lambda request: limited if "statuses" in request.path else answer(request)
    origin.gate("true")
    workshop.agent()
    workshop.work_through(origin, plan("a"))
    assert github.statuses == []

    github.answer = answer
    workshop.query("UPDATE rate_limits SET held_until = now() RETURNING 1")
    workshop.query("UPDATE watches SET due_at = now() RETURNING 1")
    until(lambda: github.status(origin.branches()["ops-1"], "foreman/ready"), "the statuses")
    assert len(github.pulls[1].comments) == 1


def test_views_ask_the_code_host_nothing(monkeypatch, workshop, origin, github):
    monkeypatch.setattr("beat.jobs.watch", lambda *_: None)
    workshop.agent()
    workshop.work_through(origin, plan("a"))
    github.requests.clear()
    for view in ("task list", "foreman review 1", "foreman repair OPS-1"):
        assert "/acme/shop/pull/1" in workshop.opsee(f"{view} --json").stdout
    assert github.requests == []


def test_code_hosts_are_added_listed_and_removed(workshop):
    add = "foreman forge add --kind gitlab --url https://git.example.com/ --token-env LAB"
    submit = ("foreman submit --dry-run -m Tidy --repo", "git@git.example.com:a/b.git")
    assert "no known code host" in workshop.opsee(*submit).stderr
    workshop.opsee(add)
    assert "no known code host" not in workshop.opsee(*submit).stderr
    assert "declared already" in workshop.opsee(add, expect=2).stderr
    [listed] = workshop.json("foreman forge list")
    assert listed == {
        "name": "git.example.com",
        "kind": "gitlab",
        "url": "https://git.example.com",
        "token_env": "LAB",
        "problem": None,
        "app_id": None,
        "allow_http": False,
    }
    workshop.opsee("foreman forge remove https://git.example.com")
    assert "No code host" in workshop.opsee("foreman forge remove git.example.com", expect=2).stderr
    assert workshop.json("foreman forge list") == []
