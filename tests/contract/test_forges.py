"""One contract, held by each client: on a real Gitea, and on local GitHub and GitLab servers."""

import re

import pytest

from foreman.errors import ForemanError
from foreman.forges import wording
from foreman.forges.client import connect, may_propose, require_access
from foreman.forges.errors import Refused
from foreman.forges.gitea import Gitea
from foreman.forges.github import GitHub
from foreman.forges.gitlab import GitLab
from foreman.forges.opening import open_once
from foreman.forges.protocol import MAX_BODY_CHARS, Forge
from foreman.model.forge import CheckState, Location, PullState, declare
from tests.support.servers.code_hosts import TOOL
from tests.support.servers.gitea import BOT, MAINTAINER, OUTSIDER
from tests.support.servers.github import LocalGitHub
from tests.support.servers.gitlab import LocalGitLab

PNG = b"\x89PNG\r\n\x1a\n" + bytes(32)


@pytest.fixture(params=["gitea", "github", "gitlab"])
def host(request):
    if request.param == "gitea":
        yield request.getfixturevalue("gitea")
        return
    with (LocalGitHub if request.param == "github" else LocalGitLab)() as server:
        yield server


def location_of(host):
    url = host.server.url if host.kind == "gitea" else host.url
    return Location(declare(host.kind, url, "TOKEN"), host.path)


def client(host, database, token=None):
    return connect(location_of(host), {"TOKEN": token or host.token}, database)


@pytest.fixture
def forge(host, database):
    return client(host, database)


def propose(host, forge, branch="ops-1", **options):
    host.push(branch)
    return open_once(forge, branch, "trunk", "OPS-1: A change", "The report.", **options)


@pytest.mark.parametrize("kind", [Forge, GitHub, GitLab, Gitea])
def test_there_is_no_way_to_merge_approve_or_mark_as_ready(kind):
    assert not [name for name in dir(kind) if re.search("merge|approve|ready", name)]


def test_a_branch_gets_one_draft_which_stays_a_draft_whatever_changes(host, forge):
    assert forge.find("ops-1") is None
    pull = propose(host, forge)
    assert (pull.state, pull.draft, pull.head, pull.base) == ("open", True, "ops-1", "trunk")
    assert open_once(forge, "ops-1", "trunk", "Again", "Again.").number == pull.number
    with pytest.raises(Refused):
        forge.open("ops-1", "trunk", "Again", "Again.", draft=True)

    host.push("release/1")
    forge.describe(pull.number, "A new report.")
    forge.retarget(pull.number, "release/1")
    forge.request_review(pull.number, MAINTAINER)
    forge.request_review(pull.number, OUTSIDER)
    with pytest.raises(Refused):
        forge.request_review(pull.number, "nobody")
    changed = forge.get(pull.number)
    assert (changed.body, changed.base, changed.draft) == ("A new report.", "release/1", True)
    assert sorted(host.reviewers(pull.number)) == [MAINTAINER, OUTSIDER]


def test_closing_reopening_and_merging_are_told_apart(host, forge):
    pull = propose(host, forge)
    host.close(pull.number)
    assert [it.state for it in forge.latest_first()] == [PullState.CLOSED]
    assert forge.find("ops-1") is None
    forge.reopen(pull.number)
    assert forge.find("ops-1").number == pull.number
    host.merge(pull.number)
    [listed] = forge.latest_first()
    assert listed.state == forge.get(pull.number).state == PullState.MERGED
    assert listed.merged_at


def test_the_longest_title_and_text_are_accepted_by_a_ready_pull_request(host, forge):
    host.push("feature/big")
    text = "é字🙂" * (MAX_BODY_CHARS // 3)
    pull = open_once(forge, "feature/big", "trunk", "long " * 200, text, draft=False)
    assert (pull.draft, pull.body) == (False, wording.description(text))
    forge.comment(pull.number, f"{wording.marker('gates')}\n{text}")


def test_remarks_come_with_their_places_and_their_authors_rights(host, forge):
    number = propose(host, forge).number
    forge.comment(number, "First.")
    [mine] = forge.comments(number)
    forge.edit_comment(number, mine.id, "Edited.")
    host.say(number, OUTSIDER, "Add a miner.")
    host.review(number, MAINTAINER, "Looks fine.", approve=True)
    host.review(number, MAINTAINER, "Two things.", [("a.txt", 1, "Rename this.")])

    mine, outsiders, *review = [*forge.comments(number), *forge.reviews(number)]
    assert (mine.text, mine.author, forge.whoami()) == ("Edited.", BOT, BOT)
    assert "\n\n".join(it.text for it in review) == "Two things.\n\na.txt:1: Rename this."
    assert not forge.may_write(number, outsiders)
    assert forge.may_write(number, review[0])


def test_only_the_latest_run_of_a_check_counts_however_many_checks_there_are(host, forge):
    sha = host.push("team/ops-1")
    pull = open_once(forge, "team/ops-1", "trunk", "A change", "")
    assert forge.checks(sha) == []
    host.check(sha, "a-unit", False, "assert 1 == 2")
    for number in range(55 if host.kind == "gitea" else 105):
        host.check(sha, f"fine-{number}", True)
    host.check(sha, "flaky", False)
    host.check(sha, "flaky", True)
    host.check(sha, "z-lint", False)
    host.check(sha, "rerun", False)
    host.check(sha, "rerun", None)
    ours = [
        ("pending", "pending"),
        ("pending", "pending"),
        ("passed", "success"),
        ("failed", "failure"),
    ]
    for state, shown in ours:
        assert forge.set_status(pull, sha, "foreman/ready", CheckState(state), state)
        assert host.status(sha, "foreman/ready") == shown

    found = {check.name: check for check in forge.checks(sha)}
    states = {name: it.state for name, it in found.items() if not name.startswith("fine-")}
    assert states == {"a-unit": "failed", "flaky": "passed", "z-lint": "failed", "rerun": "pending"}
    assert {check.name for check in forge.checks("team/ops-1")} == set(found)
    unit = found["a-unit"]
    assert (forge.log(unit.job) if unit.job else unit.summary) == "assert 1 == 2"


def test_a_screenshot_is_attached_where_the_code_host_allows(host, forge):
    url = forge.attach(propose(host, forge).number, "defect-1.png", PNG)
    assert (url is None) == (host.kind == "github")


def test_a_wrong_token_is_named(host, forge, database):
    require_access(location_of(host), forge)
    with pytest.raises(ForemanError, match=r"the token in TOKEN does not open .*shop.*401"):
        require_access(location_of(host), client(host, database, "wrong-token"))


def test_gitea_tells_writers_from_readers_for_a_token_that_is_no_administrators(gitea, database):
    forge = client(gitea, database, gitea.server.tokens[MAINTAINER])
    number = propose(gitea, forge).number
    gitea.say(number, BOT, "From the owner.")
    gitea.say(number, OUTSIDER, "From a reader.")
    assert [forge.may_write(number, it) for it in forge.comments(number)] == [True, False]
    assert forge.attach(number, "defect-1.png", PNG) == forge.attach(number, "defect-1.png", PNG)
    with pytest.raises(ForemanError, match="but not write to it"):
        require_access(location_of(gitea), client(gitea, database, gitea.server.tokens[OUTSIDER]))


def test_gitea_hides_an_organisations_writers_from_all_but_its_administrators(gitea):
    server, name = gitea.server, gitea.path.replace("/", "-")
    assert not client(gitea, None, server.tokens[MAINTAINER]).hides_writers()
    server.api("POST", "/orgs", {"username": name})
    gitea.path = server.api("POST", f"/orgs/{name}/repos", {"name": "shop"})["full_name"]
    gitea.api("PUT", f"/collaborators/{MAINTAINER}", {"permission": "write"})
    assert client(gitea, None, server.tokens[MAINTAINER]).hides_writers()
    assert not client(gitea, None).hides_writers()


def test_on_gitea_an_empty_repository_is_not_taken_for_a_weak_token(gitea):
    gitea.path = gitea.server.api("POST", "/user/repos", {"name": "no-commits"})["full_name"]
    assert may_propose(client(gitea, None))
    assert not may_propose(client(gitea, None, gitea.server.token_with("read:repository")))


@pytest.mark.parametrize("kind", [LocalGitHub, LocalGitLab])
def test_a_forks_branch_of_the_same_name_is_not_taken_for_ours(kind, database):
    with kind() as host:
        host.new_pull("ops-1", "trunk", "Someone else's", "", fork=True)
        assert propose(host, client(host, database)).number == 2


def test_a_github_plan_with_no_drafts_gets_a_pull_request_that_says_it_is_one(database):
    with LocalGitHub() as host:
        host.drafts = False
        propose(host, client(host, database))
        assert host.pulls[1].title == "[Draft] OPS-1: A change"


def test_gitlabs_bots_are_no_reviewers_and_its_internal_notes_are_not_read():
    with LocalGitLab() as host:
        forge = client(host, None)
        number = propose(host, forge).number
        host.note(number, MAINTAINER, "The customer is Acme.", internal=True, confidential=True)
        host.note(number, MAINTAINER, "From an older server.", confidential=True)
        host.say(number, TOOL, "Coverage fell by 1%.")
        host.say(number, MAINTAINER, "Rename it.")
        heard = [(it.text, forge.may_write(number, it)) for it in forge.comments(number)]
        assert heard == [("Coverage fell by 1%.", False), ("Rename it.", True)]


def test_a_writers_read_only_token_is_found_out_with_nothing_made(host, forge):
    require_access(location_of(host), forge)
    if host.kind == "gitea":
        forge = client(host, None, host.server.token_with("read:repository"))
    host.denied = ("POST .*",)
    assert forge.may_push()
    with pytest.raises(ForemanError, match="but not write to it"):
        require_access(location_of(host), forge)
    assert list(forge.latest_first()) == []
