"""`forge test`: each call that the fleet makes to a code host, tried on branches of its own."""

from base64 import b64decode
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from enum import Enum
from itertools import islice
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from typing import Any

from foreman.errors import ForemanError
from foreman.forges import push_refusals, wording
from foreman.forges.client import connect, require_access
from foreman.forges.errors import NoAccess, Refused, ServerDown
from foreman.forges.gitea import Gitea
from foreman.forges.github import GitHub
from foreman.forges.opening import open_once
from foreman.forges.protocol import Forge
from foreman.forges.tokens import git_credentials, token_for
from foreman.git.errors import PushRejected, RemoteFailed
from foreman.git.mirror import Mirror
from foreman.git.runner import Git
from foreman.git.scratch_branches import ScratchBranches
from foreman.maintenance.findings import Finding, Grade, failed, ok, warning
from foreman.model.forge import OUR_CHECKS, CheckState, ForgeKind, Location, PullRequest
from foreman.model.repository import Repository
from foreman.model.secrets.redaction import redact
from foreman.text import clip, one_line

_TEXT = "Made by `opsee foreman forge test`, which also removes it."
# It runs only by hand, and only from the default branch, which it never reaches.
_WORKFLOW = """\
on: workflow_dispatch
jobs: {nothing: {runs-on: ubuntu-latest, steps: [{run: "true"}]}}
"""
_PIXEL = b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)
_DEVELOPER = "the `api` scope and the Developer role"


class Permission(Enum):
    """What GitHub, GitLab and Gitea each call it."""

    READ = ("Contents: read", "the `api` scope", "read:repository")
    USER = ("access to its own user", "the `api` scope", "read:user")
    PUSH = ("Contents: write", _DEVELOPER, "write:repository")
    PULLS = ("Pull requests: write", _DEVELOPER, "write:repository")
    COMMENTS = ("Pull requests: write", _DEVELOPER, "write:issue")
    STATUSES = ("Commit statuses: write", _DEVELOPER, "write:repository")
    CI = ("Actions: read and Commit statuses: read", _DEVELOPER, "read:repository")
    MEMBERS = ("Metadata: read", "the `api` scope", "read:repository")

    def on(self, kind: ForgeKind) -> str:
        return self.value[tuple(ForgeKind).index(kind)]


def probe(
    location: Location,
    url: str,
    environ: Mapping[str, str],
    report: Callable[[Finding], None],
    *,
    known: Repository,
    prefix: str,
    reviewer: str | None,
    signing_key: str,
) -> None:
    """Reports each finding as it is made. Raises `NoToken`."""
    forge, token = connect(location, environ, None), token_for(location, environ, None)

    def tell(finding: Finding) -> None:
        report(replace(finding, detail=clip(one_line(redact(finding.detail, [token])), 600)))

    with TemporaryDirectory(prefix="opsee-forge-test-") as scratch:
        mirror = Mirror(Git(Path(scratch), environ), Path(scratch, "mirror.git"), url)
        mirror = mirror.through(url, known)
        mirror.get_credentials = lambda: git_credentials(location.server, token, environ)
        branches = ScratchBranches(mirror, f"{prefix}-{token_hex(4)}", signing_key)
        tried = _Probe(location, forge, branches, tell)
        try:
            tried.run(reviewer)
        finally:
            tried.clean_up()


class _Probe:
    def __init__(
        self,
        location: Location,
        forge: Forge,
        branches: ScratchBranches,
        tell: Callable[[Finding], None],
    ) -> None:
        self._location = location
        self._forge = forge
        self._branches = branches
        self._tell = tell
        # The pull request runs between these, so that no merge of it could touch anyone's branch.
        self._head = branches.name
        self._bases = (f"{self._head}-base", f"{self._head}-next")
        self._proposed = False

    def run(self, reviewer: str | None) -> None:
        forge, remote, sha, pull = self._forge, None, None, None
        self._try_identity()
        with self._trying("fetch", Permission.READ):
            remote = self._branches.fetch()
        # A repository that is missing or empty refuses these too, as if the token were at fault.
        if remote:
            with self._trying("list pull requests", Permission.PULLS):
                list(islice(forge.latest_first(), 1))
            with self._trying("write access", Permission.PULLS):
                require_access(self._location, forge)
            self._try_ci(remote.default_branch, remote.default_sha)
            sha = self._try_pushes(remote.default_sha)
        if sha:
            with self._trying("open a draft", Permission.PULLS) as said:
                self._proposed = True
                pull = open_once(forge, self._head, self._bases[0], "Test of the Foreman", _TEXT)
                said.append(pull.url)
        if sha and pull:
            self._try_pull_request(pull, sha)
            self._try_remarks(pull.number, reviewer)
            with self._trying("close and reopen", Permission.PULLS):
                forge.close(pull.number)
                forge.reopen(pull.number)
                _expect(forge.find(self._head), "it was not open again")
        else:
            self._tell(
                warning("the other checks", "not tried", "Mend what failed, and run this again.")
            )

    def _try_identity(self) -> None:
        with self._trying("identity", Permission.USER) as said:
            try:
                said.append(self._forge.whoami())
            except Refused as refusal:
                if "not accessible by integration" not in refusal.said:
                    raise
                raise ForemanError(
                    "this is a GitHub App's token, which ends within an hour. Declare the App "
                    "itself, with: opsee foreman forge add --app-id"
                ) from None

    def _try_ci(self, branch: str, sha: str) -> None:
        forge, jobs, hidden = self._forge, [], None
        with self._trying("read CI", Permission.CI):
            if isinstance(forge, GitHub):
                hidden = forge.read_all_checks(sha)
            # With check runs hidden, a commit with no workflow run cannot be read.
            with suppress(Refused) if hidden else nullcontext():
                jobs = [check.job for check in forge.checks(branch) if check.job]
        if hidden:
            fix = "If an app other than Actions runs your CI, use a classic token or a GitHub App."
            self._tell(warning("read other apps' checks", "it needs Checks: read", fix))
        if jobs:
            with self._trying("read a job's log", Permission.CI, Grade.WARNING):
                forge.log(jobs[0])
        else:
            fix = f"To try it, have a job of the code host's own CI fail on {branch}."
            self._tell(warning("read a job's log", "not tried", fix))
        if isinstance(forge, GitHub):
            with self._trying("rulesets", Permission.MEMBERS):
                _expect_no_stalled_queue(forge.rules(branch))

    def _try_pushes(self, start: str) -> str | None:
        """The commit that the pull request's branch is left at."""
        branches, sha = self._branches, None
        with self._trying("push", Permission.PUSH):
            for base in self._bases:
                branches.push(base, start)
            branches.push(self._head, first := branches.commit(start, f"{self._head}.txt", "1\n"))
            sha = branches.push(self._head, branches.commit(first, f"{self._head}.txt", "2\n"))
        if sha is None:
            return None
        # The fleet does without these: a stack is then merged and not rebased.
        with self._trying("force-push", Permission.PUSH, Grade.WARNING):
            sha = branches.push(self._head, branches.commit(start, f"{self._head}.txt", "3\n"))
        if isinstance(self._forge, GitHub):
            with self._trying("push a workflow", Permission.PUSH, Grade.WARNING):
                path = ".github/workflows/opsee-forge-test.yml"
                sha = branches.push(self._head, branches.commit(sha, path, _WORKFLOW))
        return sha

    def _try_pull_request(self, pull: PullRequest, sha: str) -> None:
        forge, body = self._forge, wording.description(f"{_TEXT} Edited.")
        with self._trying("describe and retarget", Permission.PULLS):
            forge.describe(pull.number, body)
            forge.retarget(pull.number, self._bases[1])
            now = forge.get(pull.number)
            _expect((now.body, now.base) == (body, self._bases[1]), "the change was not kept")
        with self._trying("set a commit status", Permission.STATUSES):
            if not forge.set_status(pull, sha, f"{OUR_CHECKS}test", CheckState.PASSED, _TEXT):
                why = "A status joins the project's own pipeline, and there is none yet."
                raise _Limited("not tried", why)
        with self._trying("attach a screenshot", Permission.COMMENTS) as said:
            if forge.attach(pull.number, "opsee-forge-test.png", _PIXEL) is None:
                said.append("this code host takes none")

    def _try_remarks(self, number: int, reviewer: str | None) -> None:
        forge, mine = self._forge, None
        with self._trying("comment", Permission.COMMENTS):
            comment_id = forge.comment(number, f"{wording.marker('test')}\n{_TEXT}")
            forge.edit_comment(number, comment_id, f"{wording.marker('test')}\n{_TEXT} Edited.")
            mine = next((it for it in forge.comments(number) if it.id == comment_id), None)
            _expect(mine and wording.is_ours(mine.text), "it was not listed as it was written")
        with self._trying("read reviews", Permission.PULLS):
            forge.reviews(number)
        if mine:
            with self._trying("tell who has write access", Permission.MEMBERS):
                forge.may_write(number, mine)
                # Gitea tells anyone their own access, so that alone shows nothing.
                if isinstance(forge, Gitea) and forge.hides_writers():
                    raise _Limited(
                        "only the comments of people who have left an official review will "
                        "start a repair",
                        "Make the token's user an administrator of the repository.",
                    )
        with self._trying("ask for a review", Permission.PULLS):
            if not reviewer:
                raise _Limited("not tried", "To try it, add --reviewer NAME.")
            forge.request_review(number, reviewer.removeprefix("@"))

    def clean_up(self) -> None:
        """It asks what is there, since a request may have taken effect with its reply lost."""
        left = []
        try:
            if self._proposed and (pull := self._forge.find(self._head)):
                self._forge.close(pull.number)
        except ForemanError as error:
            left.append(f"the pull request from {self._head} ({error})")
        left += (f"the branch {name} ({why})" for name, why in self._branches.remove().items())
        for it in left:
            self._tell(failed("clean up", f"this may be left: {it}", "Remove it by hand."))
        if not left:
            self._tell(ok("clean up", ""))

    @contextmanager
    def _trying(
        self, check: str, needs: Permission, grade: Grade = Grade.FAILED
    ) -> Iterator[list[str]]:
        """Yields a list for what there is to say if it works."""
        said: list[str] = []
        try:
            yield said
        except _Limited as limit:
            self._tell(warning(check, *limit.args))
        except ForemanError as error:
            self._tell(Finding(check, grade, str(error), self._fix(error, needs)))
        else:
            self._tell(ok(check, " ".join(said)))

    def _fix(self, error: ForemanError, needs: Permission) -> str | None:
        server = self._location.server
        grant = f"Give the {'App' if server.app_id else 'token'} {needs.on(server.kind)}."
        replace_it = f"Put a valid token in {server.token_variables[0]}."
        # A private repository that the token may not see is "not found" too.
        misnamed = f"Check the names that you gave. If they are right: {grant}"
        down = f"Check that {server.url} is up, and run this again."
        if isinstance(error, RemoteFailed | PushRejected):
            if advice := push_refusals.advice(str(error)):
                return advice
            if not self._branches.url.lower().startswith("http"):
                return "Check that this machine's ssh key has that access."
            if "Authentication failed" in str(error):
                return replace_it
            if isinstance(error, PushRejected):
                return grant
            return misnamed if error.denied else down
        if isinstance(error, ServerDown):
            return down
        refusal = error.__cause__ if isinstance(error, NoAccess) else error
        if isinstance(refusal, Refused):
            return {401: replace_it, 403: grant, 404: misnamed}.get(refusal.status)
        return grant if isinstance(error, NoAccess) else None


class _Limited(Exception):
    """No failure. Its arguments say what is lacking, and what it would take."""


def _expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise ForemanError(f"{otherwise}.")


def _expect_no_stalled_queue(rules: Sequence[Mapping[str, Any]]) -> None:
    required = (
        check["context"]
        for rule in rules
        if rule["type"] == "required_status_checks"
        for check in rule["parameters"]["required_status_checks"]
    )
    ours = [name for name in required if name.startswith(OUR_CHECKS)]
    _expect(
        not (ours and any(rule["type"] == "merge_queue" for rule in rules)),
        f"the merge queue would wait in vain for {', '.join(ours)}, which the Foreman sets only on "
        "a pull request's own commits. Take it out of the required checks",
    )
