"""On a real Gitea, a label is all that a person does."""

from tests.contract.test_issues import await_labels, dispatch
from tests.support.fleet import DO_THE_WORK
from tests.support.forge_fixtures import declare
from tests.support.servers.issue_trackers import GiteaIssues
from tests.support.waiting import until


def test_a_labelled_issue_becomes_a_pull_request_through_an_outage(workshop, gitea, tmp_path):
    issues = GiteaIssues(gitea)
    declare(workshop, "gitea", gitea.server.url, gitea.token)
    workshop.opsee("tracker add --kind gitea --every 0.3s --url", gitea.server.url, gitea.path)
    workshop.agent(f"until [ -e {tmp_path}/go ]; do sleep 0.05; done; {DO_THE_WORK}")
    workshop.host()
    number = dispatch(issues, "Add a basket")
    await_labels(issues, number, "foreman:running")

    issues.stop()
    try:
        workshop.opsee("task comment 1", "said in the outage")
        (tmp_path / "go").touch()
        until(lambda: len(workshop.json("task show 1")["comments"]) == 2, "the turn to end")
        until(lambda: workshop.json("tracker list")[0]["problem"], "the outage to be noticed")
    finally:
        issues.start()
    await_labels(issues, number, "foreman:done")

    [pull] = gitea.pulls()
    assert pull["draft"]
    assert issues.key(number) in pull["body"]
    assert workshop.json("task show 1")["attempts"] == 1
    wanted = ("said in the outage", "done, in attempt 1", "Verification", pull["html_url"])
    until(lambda: len(issues.comments(number)) >= len(wanted), "the issue to hear that it is ready")
    for words, comment in zip(wanted, issues.comments(number), strict=True):
        assert words in comment
    gitea.merge(pull["number"])
    until(lambda: issues.is_closed(number), "the merge to close the issue")
