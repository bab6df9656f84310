"""Pull requests from a fork, on the code hosts that cannot run here. A flow test has Gitea's."""

import pytest

from foreman.errors import ForemanError
from foreman.forges.client import connect, require_access
from foreman.forges.opening import open_once
from foreman.model.forge import CheckState, Location, Remark, declare
from foreman.steps.code_host import no_access
from tests.support.servers.github import LocalGitHub
from tests.support.servers.gitlab import LocalGitLab

SHA = "a" * 40


class ForkedGitHub(LocalGitHub):
    """The token's user owns the fork, and may only read its upstream."""

    parent, hidden = "acme/shop", False

    def answer(self, request):
        path = request.path.removeprefix(f"{self.api}/repos/")
        if path == "me/shop":
            about = {"id": 2, "private": self.hidden, "permissions": {"push": True, "pull": True}}
            return 200, about | ({"parent": {"full_name": self.parent}} if self.parent else {})
        if path == self.path:
            return 200, {"id": 1, "private": False, "permissions": {"push": False, "pull": True}}
        if path.startswith("me/shop/collaborators/"):
            return 200, {"permission": "admin" if "/me/" in path else "read"}
        if "/collaborators/" in path:
            return 403, {"message": "Must have push access to view collaborator permission."}
        if (request.method, path) == ("GET", f"{self.path}/pulls"):
            asked = (it for it in self.pulls.values() if request.query["head"] == f"me:{it.head}")
            return 200, list(map(self.shown, asked))
        if (request.method, path) == ("POST", f"{self.path}/pulls") and request.body:
            owner, _, head = request.body["head"].rpartition(":")
            if (owner, request.body["head_repo"]) != ("me", "me/shop"):
                return 422, {"message": "Validation Failed"}
            return 201, self.shown(self.new_pull(head, "trunk", "", "", fork=True, draft=True))
        return super().answer(request)


class ForkedGitLab(LocalGitLab):
    parent, hidden = "acme/web/shop", False

    def answer(self, request):
        path = request.path.removeprefix(self.api)
        if path == self.prefix:
            return 200, {"id": 1, "visibility": "public", "permissions": {}}
        if (request.method, path) == ("POST", f"{self.prefix}/merge_requests"):
            return 403, {"message": "403 Forbidden"}
        if path == f"{self.prefix}/members/all/1" or path == f"{self.prefix}/members/all/3":
            return 404, {"message": "404 Not found"}
        if not path.startswith(fork := "/projects/me%2Fshop"):
            return super().answer(request)
        match path.removeprefix(fork):
            case "":
                parent = self.parent and {"path_with_namespace": self.parent}
                visibility = "internal" if self.hidden else "public"
                return 200, {"id": 2, "visibility": visibility, "forked_from_project": parent}
            case "/merge_requests" if not request.body:
                return 400, {"error": "source_branch is missing"}
            case "/merge_requests" if request.body["target_project_id"] == 1:
                named = (request.body[it] for it in ("source_branch", "target_branch", "title"))
                return 201, self.shown(self.new_pull(*named, "", fork=True))
            case "/members/all/1":
                return 200, {"access_level": 50}
            case "/jobs/7/trace":
                return 200, b"1 failed"
            case it if it == f"/repository/commits/{SHA}/statuses":
                return 200, [{"id": 7, "name": "test", "status": "failed"}]
        return 404, {"message": "404 Not found"}


@pytest.fixture(params=[ForkedGitHub, ForkedGitLab])
def host(request):
    with request.param() as server:
        yield server


def client(host, database):
    location = Location(declare(host.kind, host.url, "TOKEN"), host.path, "me/shop")
    return location, connect(location, {"TOKEN": host.token}, database)


def test_the_forks_branch_gets_one_draft_upstream_and_its_owner_is_heeded(host, database):
    location, forge = client(host, database)
    require_access(location, forge)
    host.new_pull("ops-1", "trunk", "From a branch of upstream's", "")
    pull = open_once(forge, "ops-1", "trunk", "A change", "The report.")
    assert (pull.number, pull.head, pull.base, pull.draft) == (2, "ops-1", "trunk", True)
    assert open_once(forge, "ops-1", "trunk", "Again", "Again.").number == 2
    assert forge.may_write(2, Remark("comment", 1, "me", 1, "Once more."))
    assert not forge.may_write(2, Remark("comment", 2, "outsider", 3, "Once more."))


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"parent": None}, "does not know me/shop as a fork of"),
        ({"parent": "someone/else"}, "does not know me/shop as a fork of"),
        ({"hidden": True}, "would show the private me/shop"),
    ],
)
def test_a_private_copy_is_never_proposed_upstream(host, database, change, said):
    vars(host).update(change)
    with pytest.raises(ForemanError, match=said) as refused:
        require_access(*client(host, database))
    assert "restart" not in no_access(None, refused.value).reason


def test_on_gitlab_the_pipeline_is_the_forks(database):
    with ForkedGitLab() as host:
        _, forge = client(host, database)
        pull = open_once(forge, "ops-1", "trunk", "A change", "")
        [check] = forge.checks(SHA, pull.number)
        assert (check.state, forge.log(check.job)) == (CheckState.FAILED, "1 failed")
