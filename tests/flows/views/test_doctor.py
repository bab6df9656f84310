import re

from tests.support.fleet import plan
from tests.support.tools import ROOT, link_vendor


def findings(fleet, *args):
    checks = fleet.json("foreman doctor", *args, expect=1)["checks"]
    assert all(it["fix"] for it in checks if it["status"] != "ok")
    return {(it["subject"], it["check"]): it for it in checks}


def test_an_empty_fleet_is_told_what_to_start(workshop, tmp_path):
    workshop.env["OPSEE_BROKER_URL"] = f"redis+socket://{tmp_path}/no.sock"
    found = findings(workshop)
    failed = {key for key, it in found.items() if it["status"] == "failed"} - {("servers", "beat")}
    assert failed == {("servers", "Redis"), ("Accounts", "any"), ("hosts", "any")}
    assert (
        "Fix: opsee foreman worker --all-accounts"
        in workshop.opsee("foreman doctor", expect=1).stdout
    )


def test_each_host_reports_its_own_programs_accounts_and_repositories(workshop, origin, tmp_path):
    link_vendor(tmp_path, "codex")
    workshop.submit(origin, plan(("a", {"labels": "foreman:vendor:opencode"})))
    workshop.host(
        "north", env={"CLAUDE": "made-up-one", "CODEX": "made-up-two", "OPSEE_BROWSER": "true"}
    )
    workshop.host("south")
    for vendor in ("claude", "codex"):
        workshop.opsee("foreman account add --vendor", vendor, "--key-env", vendor.upper())
    empty = tmp_path / "empty.git"
    origin.bare.rename(empty)
    found = findings(workshop, "--repo", origin.checkout)

    pinned = re.search(r"codex@(\S+)", (ROOT / "tests" / "vendor-clis.txt").read_text())[1]
    assert found["host north", "codex"]["detail"].endswith(pinned)
    assert "exited 127" in found["host north", "claude"]["detail"]
    assert "@anthropic-ai/claude-code" in found["host north", "claude"]["fix"]
    assert "CODEX is not set" in found["host south", "Account codex"]["fix"]
    assert found["host south", "git"]["detail"].startswith("git version")
    assert found["host south", "repository"]["status"] == "failed"
    assert found["Accounts", "codex"]["detail"] == "codex, cap 2, on 1 host"


def test_a_token_that_opens_no_repository_is_named(workshop, gitea):
    workshop.host("north", env={"FORGE_TOKEN": gitea.token})
    workshop.opsee("foreman forge add --kind gitea --token-env FORGE_TOKEN --url", gitea.server.url)
    found = findings(workshop, "--repo", gitea.url)
    assert [found["host north", it]["status"] for it in ("code host", "repository")] == ["ok"] * 2
    workshop.stop_host("north")
    workshop.host("south", env={"FORGE_TOKEN": "made-up-token"})
    found = findings(workshop, "--repo", gitea.url)
    assert found["host south", "code host"]["status"] == "failed"
    assert "FORGE_TOKEN" in found["host south", "code host"]["fix"]


def test_a_host_that_does_not_answer_fails(live, monkeypatch):
    monkeypatch.setattr("foreman.maintenance.doctor.owed_by", lambda *_: None)
    assert "did not answer" in findings(live, "--timeout", "0.3")["host north", "answer"]["detail"]
