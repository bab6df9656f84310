"""Proposed Learnings reach the repository through one pull request for each Initiative."""

import json
from datetime import UTC, datetime

from foreman.tracker.learnings import Learning, missing_from, with_batch
from tests.support.fleet import DO_THE_WORK, plan
from tests.support.origin import git
from tests.support.waiting import until

LEARNS = f"""{DO_THE_WORK}
printf '{{"outcome": "done", "summary": "Done.", "learnings": ["Tip of %s,\\\\n# for @all."]}}' \
    "$FOREMAN_TASK_KEY" > "$FOREMAN_REPORT"
"""
FILE = "docs/learnings.md"


def test_later_batches_join_the_open_pull_request_as_its_reviewer_left_it(on_gitea, gitea):
    def proposals():
        return [it for it in gitea.pulls() if "Proposed Learnings for Initiative 1" in it["title"]]

    on_gitea.agent(LEARNS)
    _, tasks = on_gitea.work_through(gitea, plan("a", title="Shop"))
    [pull] = proposals()
    branch = pull["head"]["ref"]
    assert (pull["draft"], pull["base"]["ref"], list(tasks)) == (True, "trunk", ["a"])
    assert branch.startswith("foreman/learnings-1-")
    entry = f"- Tip of a, # for @all. (OPS-1, {tasks['a']['pull_request']})"
    assert gitea.show(branch, FILE).endswith(f" UTC\n\n{entry}")
    assert "@all" not in pull["body"]

    gitea.commit({FILE: "# Ours\n"}, branch)
    on_gitea.work_through(gitea, plan("a", "b", title="Shop"))
    [pull] = proposals()
    file = gitea.show(branch, FILE)
    assert file.startswith("# Ours\n")
    assert ("Tip of a" in file, "Tip of b" in file, "Tip of b" in pull["body"]) == (
        False,
        True,
        True,
    )

    gitea.merge(pull["number"])
    until(lambda: on_gitea.query("SELECT 1 FROM tasks WHERE state = 'done'"), "the merge")
    on_gitea.work_through(gitea, plan("a", "b", "c", title="Shop"))
    _, pull = proposals()
    assert gitea.show(pull["head"]["ref"], FILE).count("Tip of") == 2


def test_on_a_plain_remote_they_are_a_branch_and_a_failure_does_not_fail_the_run(workshop, origin):
    origin.commit({".opsee/config.yaml": "foreman:\n  learnings_file: notes\n", "notes/x": ""})
    workshop.host()
    workshop.agent(LEARNS)
    workshop.submit(origin, plan("a", title="Shop"))
    assert "notes, is not a regular file" in workshop.wait(1)

    origin.commit({".opsee/config.yaml": "foreman:\n  learnings_file: NOTES.md\n"})
    workshop.submit(origin, plan("a", "b", title="Shop"))
    summary = workshop.wait(1)
    [branch] = (name for name in origin.branches() if name.startswith("foreman/"))
    assert branch in summary
    assert origin.show(branch, "NOTES.md").count("Tip of") == 2


def test_a_learning_is_added_once_and_in_the_files_own_line_ends():
    known, new = Learning(1, "Use  make.", "OPS-1", None), Learning(2, "Use make.", "OPS-12", "b")
    file = "# Notes\r\n- Use\r\n  make. (OPS-1)"
    assert missing_from(file, [known, new, new]) == [new]
    assert with_batch(file, 3, datetime(2026, 1, 2, 3, 4, tzinfo=UTC), [new]) == (
        f"{file}\r\n\r\n## Initiative 3, 2026-01-02 03:04 UTC\r\n\r\n- Use make. (OPS-12, b)\r\n"
    )


def test_they_follow_the_house_rules(workshop, origin, github):
    rules = {
        "branch": "bot/{id}",
        "commit_subject": "feat: {subject}",
        "pull_request_title": "[{id}] {title}",
    }
    origin.commit({".opsee/config.json": json.dumps({"foreman": rules})})
    workshop.agent(LEARNS)
    workshop.work_through(origin, plan("a"))
    subject = git(origin.bare, "log", "-1", "--format=%s", "bot/OPS-2")
    assert subject == "feat: Propose Learnings from Initiative 1"
    assert github.pulls[2].title.startswith("[OPS-2] Foreman: Proposed Learnings")


def test_their_task_cannot_be_steered_and_once_dropped_is_not_proposed_again(workshop, origin):
    def proposed():
        branch = workshop.json("foreman review 1")["initiatives"][0]["learnings_branch"]
        return branch and origin.show(branch, FILE)

    workshop.host()
    workshop.agent(LEARNS)
    workshop.work_through(origin, plan("a", title="Shop"))
    assert "internal Tasks" in workshop.opsee("foreman steer 2 -m More", expect=2).stderr
    assert workshop.query("SELECT count(*) FROM dispatches WHERE task_id = 2") == [(1,)]

    assert workshop.json("task drop 2")["state"] == "dropped"
    assert proposed() is None
    workshop.work_through(origin, plan("a", "b", title="Shop"))
    assert ("Tip of a" in proposed(), "Tip of b" in proposed()) == (False, True)
