"""How GitHub and GitLab report CI, and what the Foreman's own statuses do to it."""

import pytest

from foreman.forges.errors import Refused, ServerDown
from foreman.model.forge import CheckState
from tests.contract.test_forges import client, propose
from tests.support.servers.github import LocalGitHub
from tests.support.servers.gitlab import LocalGitLab

FINE_GRAINED = ("GET .*/check-runs",)


@pytest.fixture
def hub():
    with LocalGitHub() as host:
        yield host


@pytest.fixture
def lab():
    with LocalGitLab() as host:
        yield host


def states(forge, *which):
    return {it.name: it.state for it in forge.checks(*which)}


@pytest.mark.parametrize("denied", [(), FINE_GRAINED])
def test_actions_count_by_the_newest_result_of_each_workflow_and_job(hub, denied):
    hub.denied, sha, forge = denied, hub.push("ops-1"), client(hub, None)
    for name, conclusion, jobs in [
        ("Mended", "failure", {"test": "failure"}),
        ("Mended", "success", {"test": "success"}),
        ("Broken", "success", {"test": "success"}),
        ("Broken", "failure", {"test": "failure", "deploy": "skipped"}),
        ("Broken", "skipped", {"test": "skipped"}),
        ("Again", "failure", {"test": "failure"}),
        ("Again", None, {}),
        ("Partly", "failure", {"test": "failure", "title": "failure"}),
        ("Partly", "success", {"test": "skipped", "title": "success"}),
        ("Optional", "success", {"nightly": "failure"}),
        ("Invalid", "startup_failure", {}),
    ]:
        hub.run_workflow(sha, name, conclusion, **jobs)
    hub.run_workflow(sha, "Twice", "failure", event="push", test="failure")
    hub.run_workflow(sha, "Twice", "success", test="success")
    hub.run_workflow(sha, "Replaced", "cancelled", event="push", test="cancelled")
    hub.run_workflow(sha, "Replaced", "success", test="success")

    found = states(forge, sha)
    assert {name: state for name, state in found.items() if state != "passed"} == {
        "Broken / test": "failed",
        "Again": "pending",
        "Partly / test": "failed",
        "Invalid": "failed",
        "Twice / test": "failed",
    }
    assert {"Mended / test", "Optional", "Replaced"} < set(found)
    assert states(forge, "ops-1") == found
    [broken] = (it for it in forge.checks(sha) if it.name == "Broken / test")
    assert forge.log(broken.job) == "Log of test."


def test_a_token_that_sees_only_check_runs_loses_no_failure(hub):
    hub.denied, sha = ("GET /actions/.*",), hub.push("ops-1")
    hub.run_workflow(sha, "Server", "failure", test="failure")
    hub.run_workflow(sha, "Web", "success", test="success")
    assert [it.state for it in client(hub, None).checks(sha)] == ["failed", "passed"]


@pytest.mark.parametrize("denied", [FINE_GRAINED, (*FINE_GRAINED, "GET /actions/.*")])
def test_a_github_token_that_can_see_no_run_never_reports_a_pass(hub, denied):
    hub.denied, forge = denied, client(hub, None)
    pull = propose(hub, forge)
    hub.check(pull.head_sha, "unit", False)
    forge.set_status(pull, pull.head_sha, "lint", CheckState.PASSED, "")
    with pytest.raises(Refused):
        forge.checks(pull.head_sha)
    forge.set_status(pull, pull.head_sha, "lint", CheckState.FAILED, "")
    assert states(forge, pull.head_sha) == {"lint": "failed"}


def test_a_gitlab_status_only_joins_the_teams_own_pipeline(lab):
    forge = client(lab, None)
    pull = propose(lab, forge)

    def is_set():
        return forge.set_status(pull, pull.head_sha, "foreman/ready", CheckState.PASSED, "")

    assert (is_set(), lab.pipelines) == (False, [])
    lab.check(pull.head_sha, "unit", None)
    lab.statuses[-1]["status"] = "skipped"
    assert not is_set()
    lab.check(pull.head_sha, "unit", None)
    assert is_set()
    [pipeline] = lab.pipelines
    assert (pipeline["source"], lab.requests[-1].body["pipeline_id"]) == ("push", pipeline["id"])

    answer, busy = lab.answer, (409, {"message": "Another update is in progress"})
    lab.answer = lambda request: busy if request.method == "POST" else answer(request)
    with pytest.raises(ServerDown):
        is_set()


def test_a_failed_merged_results_pipeline_is_seen_and_is_not_displaced(lab):
    forge = client(lab, None)
    pull = propose(lab, forge)
    lab.check(pull.head_sha, "lint", True)
    merge = lab.merged_result(pull.head_sha)
    lab.check(merge, "unit", False, source="merge_request_event")
    assert not forge.set_status(pull, pull.head_sha, "foreman/gates", CheckState.PASSED, "")
    assert lab.head_pipeline(lab.pulls[1])["sha"] == merge
    assert states(forge, pull.head_sha, 1) == {"lint": "passed", "unit": "failed"}
    assert states(forge, "f" * 40, 1) == {}
