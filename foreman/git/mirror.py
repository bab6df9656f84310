"""A host's one copy of a repository. Only the Foreman writes it, and pushes leave only from it."""

import os
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from copy import copy
from functools import lru_cache
from pathlib import Path
from typing import IO

from foreman.git.config import PinnedFile, config_file, replace_file
from foreman.git.errors import BranchMoved, Forbidden, GitFailed, PushRejected, RemoteFailed
from foreman.git.includes import Place
from foreman.git.lfs import pointers, transfer
from foreman.git.lfs.store import Store
from foreman.git.prompt_files import PromptFiles, read_prompt_files
from foreman.git.remote_refs import RemoteRefs
from foreman.git.runner import Git
from foreman.guard.lease import Lease
from foreman.guard.program import now
from foreman.model.recipe.naming import STACK_BASE
from foreman.model.recipe.recipe import RECIPE_FILES, Recipe, read_recipe
from foreman.model.repository import Repository

_CONFIG = config_file(
    [("core.repositoryformatversion", "0"), ("core.bare", "true"), ("core.filemode", "true")]
)
_REMEMBERED = 128
_MOST_IN_A_FETCH = 200
_FORKS_DEFAULT = "refs/fork/default"


class Mirror:
    def __init__(self, git: Git, path: Path, url: str) -> None:
        self.git = git
        self.path = path
        self.url = url
        # If `url` is a fork's: where all but the Foreman's own branches are read.
        self.upstream_url: str | None = None
        self._own_branches: set[str] = set()
        # The default branch and its tip at each URL, as last listed. Every view shares it.
        self._defaults: dict[str, tuple[str, str]] = {}
        # Asked before each command that reaches the remote: a token can expire during a turn.
        self.get_credentials: Callable[[], Mapping[str, str]] = dict
        # Two fetches into one repository race for the same lock files.
        self.lock = threading.Lock()
        self._config = PinnedFile(path / "config", _CONFIG)
        self.objects = path / "objects"
        # The tags that were last fetched, in a list so that every view shares them.
        self._tags: list[Mapping[str, str]] = [{}]
        # The latest full listing and when it was asked for, shared in the same way.
        self._listing: list[tuple[float, RemoteRefs]] = []
        self._listing_lock = threading.Lock()
        # For questions about a commit that is named by its SHA, whose answers never change.
        self._recall: Callable[..., str] = lru_cache(maxsize=_REMEMBERED)(self.run)
        path.mkdir(parents=True, exist_ok=True)
        self.run("init", "--quiet", "--bare", "--template=")
        self.lfs = Store(path / "lfs")

    def through(self, url: str, known: Repository) -> "Mirror":
        """The same copy and lock, reached by another spelling of the repository."""
        view = copy(self)
        view.url, view.upstream_url = url, known.upstream_url or None
        view.git = self.git.at(Place(known.git_dir, [*filter(None, (url, view.upstream_url))]))
        self._own_branches.update(known.own_branches)
        return view

    def writing_to(self, objects: Path) -> "Mirror":
        """A view that keeps new objects in that new directory, and also has any put there."""
        (objects / "info").mkdir(parents=True)
        (objects / "info" / "alternates").write_bytes(os.fsencode(f"{self.objects}\n"))
        view = copy(self)
        view.objects = objects
        view._recall = view.run
        return view

    @contextmanager
    def index_of(self, tree: str) -> Iterator[dict[str, str]]:
        """The variables for git to use an index that holds `tree`."""
        with tempfile.TemporaryDirectory() as scratch:
            env = self.env | {"GIT_INDEX_FILE": f"{scratch}/index"}
            self.git.local("read-tree", tree, env=env)
            yield env

    @property
    def env(self) -> dict[str, str]:
        self._config.restore()
        env = {"GIT_DIR": str(self.path), "GIT_COMMON_DIR": str(self.path)}
        if self.objects.parent != self.path:
            env["GIT_OBJECT_DIRECTORY"] = str(self.objects)
        return env

    @property
    def credentials(self) -> Mapping[str, str]:
        """Variables that only the commands which reach the remote are given."""
        return self.get_credentials()

    @property
    def source_url(self) -> str:
        """Where work starts from."""
        return self.upstream_url or self.url

    @property
    def remote_env(self) -> dict[str, str]:
        return {**self.credentials, **self.env}

    def run(self, *args: str, stdin: str = "", allow: tuple[int, ...] = (0,)) -> str:
        return self.git.local(*args, env=self.env, stdin=stdin, allow=allow)

    def stream(self, *args: str, stdin: str) -> AbstractContextManager[IO[bytes]]:
        return self.git.stream(*args, env=self.env, stdin=stdin)

    def list_remote(self, lease: Lease, prefix: str) -> RemoteRefs:
        """Asks the remote, never our copy: its default branch can be renamed at any time."""
        own = self._list(lease, self.url, prefix)
        if self.upstream_url is None:
            return own
        return self._list(lease, self.upstream_url, prefix).with_fork(own, self._own_branches)

    def _list(self, lease: Lease, url: str, prefix: str) -> RemoteRefs:
        wanted = ("HEAD", f"refs/heads/{prefix}*", "refs/tags/*")
        query = ("ls-remote", "--symref", "--", url, *wanted)
        default_branch, tips = None, {}
        for line in self.git.remote(lease, *query, env=self.remote_env):
            target, _, name = line.partition("\t")
            if not target.startswith("ref: "):
                tips[name] = target
            elif name == "HEAD":
                default_branch = target.removeprefix("ref: refs/heads/")
        if default_branch is None or "HEAD" not in tips:
            raise GitFailed(
                f"{url} has no default branch: it is empty, or its HEAD names a branch that "
                "does not exist. Push a first commit, or correct its HEAD."
            )
        branches = {
            name.removeprefix("refs/heads/"): sha
            for name, sha in tips.items()
            if name.startswith("refs/heads/")
        }
        tags = {n: sha for n, sha in tips.items() if n.startswith("refs/tags/") and n[-1] != "}"}
        self._defaults[url] = default_branch, tips["HEAD"]
        return RemoteRefs(default_branch, tips["HEAD"], branches, tags)

    def listing_since(self, lease: Lease, moment: float) -> RemoteRefs:
        """Of all its branches. Those who ask at once share one answer."""
        with self._listing_lock:
            if not self._listing or self._listing[0][0] < moment:
                self._listing[:] = [(now(), self.list_remote(lease, ""))]
            return self._listing[0][1]

    def fetch(self, lease: Lease, branch: str, sha: str) -> None:
        """Makes sure that `sha`, which the remote's `branch` held a moment ago, is here."""
        self.fetch_all(lease, {branch: sha})

    def fetch_all(self, lease: Lease, tips: Mapping[str, str]) -> None:
        """As `fetch`, in one request for many, since each costs a connection and a listing."""
        with self.lock:
            self._fetch_forks_default(lease)
            stale = [name for name, sha in tips.items() if self._read_ref(_upstream(name)) != sha]
            for url in {self._url_of(name) for name in stale}:
                there = [name for name in stale if self._url_of(name) == url]
                for start in range(0, len(there), _MOST_IN_A_FETCH):
                    self._fetch_branches(lease, url, there[start : start + _MOST_IN_A_FETCH])
        if moved := next((name for name in stale if not self.has(tips[name])), None):
            raise RemoteFailed(f'"{moved}" was rewritten on the remote while it was fetched.')

    def former_tips(self, branch: str) -> list[str]:
        """Where the branch was before each time that someone rewrote it."""
        return [file.name for file in self.path.glob(f"{_upstream(branch)}-former/*")]

    def fetch_tags(self, lease: Lease, remote: RemoteRefs) -> Mapping[str, str]:
        """Those of the remote's that are now here, by their full names."""
        with self.lock:
            if remote.tags and remote.tags != self._tags[0]:
                for stale in self.path.glob("refs/tags/**/*.lock"):
                    stale.unlink()
                self._fetch(lease, self.source_url, "--prune", "+refs/tags/*:refs/tags/*")
                self._tags[0] = self.tags()
            return self._tags[0] if remote.tags else {}

    def tags(self) -> dict[str, str]:
        listing = self.run("for-each-ref", "--format=%(refname) %(objectname)", "refs/tags")
        return dict(line.split(" ") for line in listing.split("\n") if line)

    def update(self, lease: Lease, prefix: str = "") -> RemoteRefs:
        """Lists the remote's refs, and fetches its default branch."""
        remote = self.list_remote(lease, prefix)
        self.fetch(lease, remote.default_branch, remote.default_sha)
        return remote

    def has(self, sha: str) -> bool:
        query = ("rev-parse", "--quiet", "--verify", f"{sha}^{{commit}}")
        # Only a yes is final: a commit that was missing may have been fetched since.
        return bool(self._recall(*query, allow=(0, 1)) or self.run(*query, allow=(0, 1)))

    def tree_of(self, sha: str) -> str:
        return self._recall("rev-parse", f"{sha}^{{tree}}")

    def contains(self, tip: str, sha: str) -> bool:
        return tip == sha or not self.run("rev-list", "-1", sha, f"^{tip}")

    def file(self, sha: str, name: str) -> bytes | None:
        """A regular file's content. A symbolic link is not followed."""
        entry = self._recall("ls-tree", "-z", sha, "--", name).split()
        if not entry or not entry[0].startswith("100"):
            return None
        return os.fsencode(self.run("cat-file", "blob", entry[2]))

    def recipe(self, sha: str, *, to_install: str | None = None) -> Recipe:
        """If it names no install, that is the one for the lock file of the commit `to_install`."""
        return read_recipe(self.recipe_files(sha)[0], self.recipe_files(to_install or sha)[1])

    def recipe_files(self, sha: str) -> tuple[dict[str, bytes], list[str]]:
        """With the names at the root, which may imply an install."""
        holder = self._with_recipe(sha)
        files = {
            name: os.fsencode(self._recall("cat-file", "blob", f"{holder}:{name}"))
            for name in RECIPE_FILES
            if name in self._top_names(holder)
        }
        return files, self._top_names(sha)

    def prompts(self, default_sha: str) -> PromptFiles:
        """From the default branch, never from one that an agent wrote."""
        return read_prompt_files(self._recall, self._with_recipe(default_sha))

    def default_branch_settings(self, name: str) -> dict[str, str]:
        """What a file in git's own format says there, as it was last fetched."""
        default, _ = self._defaults.get(self.source_url, (None, None))
        if not (sha := default and self._read_ref(_upstream(default))):
            return {}
        if name not in self._top_names(sha):
            return {}
        # An `include` there could name any file on the host.
        listing = self._recall("config", "--no-includes", "--blob", f"{sha}:{name}", "-z", "--list")
        return dict(entry.partition("\n")[::2] for entry in listing.split("\0"))

    def names_filter(self, sha: str, name: str = "") -> str:
        """The first `.gitattributes` that does, if any."""
        pattern, where = rf"^[^#]*[[:space:]]filter={name}", ":(glob)**/.gitattributes"
        found = self._recall("grep", "--no-color", "-lE", pattern, sha, "--", where, allow=(0, 1))
        return found.split("\n")[0].removeprefix(f"{sha}:")

    def fork_point(self, base: str, sha: str) -> str:
        fork = self.run("merge-base", base, sha, allow=(0, 1))
        if not fork:
            raise GitFailed("the Workspace's commits share no history with the default branch.")
        return fork

    def adds_to(self, base: str, sha: str) -> bool:
        """Whether `sha` holds a change for someone to review against `base`."""
        return self.tree_of(self.fork_point(base, sha)) != self.tree_of(sha)

    def publish(
        self,
        lease: Lease,
        branch: str,
        sha: str,
        ours: Collection[str],
        record: Callable[[str | None], None],
        listed: RemoteRefs | None = None,
    ) -> None:
        """Pushes `sha`, but only over a tip in `ours`, and only once `record` has returned."""
        refusal = None
        if self.upstream_url:
            self._own_branches.add(branch)
            listed = None  # which was mostly upstream's
        # Twice, in case the first failure was the server blinking and not the server refusing.
        for tries_left in (2, 1, 0):
            remote, listed = listed or self._list(lease, self.url, branch), None
            tip = remote.branches.get(branch)
            if tip == sha:
                return self._note_pushed(branch, sha)
            if tip is not None and tip not in ours:
                raise BranchMoved(branch, tip)
            if not tries_left:
                break
            record(tip)
            try:
                self._upload_large_files(lease, sha, tip)
                self.git.push(
                    lease,
                    self.url,
                    branch=branch,
                    default_branch=remote.default_branch,
                    expected=tip,
                    new=sha,
                    env=self.remote_env,
                )
            except RemoteFailed as error:
                refusal = error
            else:
                return self._note_pushed(branch, sha)
        raise PushRejected(f"the remote refused the push. {refusal}")

    def delete(self, lease: Lease, branch: str, ours: Collection[str]) -> None:
        """Deletes a branch that the Foreman made, but only at a tip in `ours`."""
        remote = self._list(lease, self.url, branch)
        if (tip := remote.branches.get(branch)) is None:
            return
        if tip not in ours or branch == remote.default_branch:
            raise BranchMoved(branch, tip)
        try:
            self.git.delete_branch(lease, self.url, branch, tip, env=self.remote_env)
        except RemoteFailed as error:
            raise PushRejected(str(error)) from None

    def remove_stack_base(self, lease: Lease, branch: str, ours: Collection[str]) -> None:
        """Unless someone else has pushed to it. The fleet deletes no other kind of branch."""
        if not branch.endswith(STACK_BASE):
            raise Forbidden(f'"{branch}" is not a branch that the Foreman deletes.')
        with suppress(BranchMoved):
            self.delete(lease, branch, ours)

    def require_push_access(self, lease: Lease) -> None:
        """Raises `PushRejected` if the remote can be read and not written."""
        with suppress(RemoteFailed):
            return self.git.rehearse_push(lease, self.url, env=self.remote_env)
        self._list(lease, self.url, "")
        try:
            self.git.rehearse_push(lease, self.url, env=self.remote_env)
        except RemoteFailed as error:
            raise PushRejected(f"git may read {self.url} but not push to it: {error}") from None

    def _upload_large_files(self, lease: Lease, sha: str, tip: str | None) -> None:
        # A fork may lack those of the commits that its upstream has gained.
        forks_default = self._read_ref(_FORKS_DEFAULT) if self.upstream_url else None
        there = [*filter(None, (tip, forks_default))]
        large = pointers.stored(self, [sha], there, fetched_too=bool(forks_default))
        transfer.upload(self, lease, large.values())

    def _top_names(self, sha: str) -> list[str]:
        return self._recall("ls-tree", "-z", "--name-only", sha, "--", ".", ".opsee/").split("\0")

    def _with_recipe(self, sha: str) -> str:
        """Whoever works from a fork may have no way to give its upstream a recipe."""
        if self.upstream_url and not any(name in self._top_names(sha) for name in RECIPE_FILES):
            forks = self._read_ref(_FORKS_DEFAULT)
            if forks and any(name in self._top_names(forks) for name in RECIPE_FILES):
                return forks
        return sha

    def _url_of(self, branch: str) -> str:
        return self.url if branch in self._own_branches else self.source_url

    def _fetch_branches(self, lease: Lease, url: str, branches: Collection[str]) -> None:
        """The caller holds the lock."""
        refs = {branch: _upstream(branch) for branch in branches}
        former = {ref: sha for ref in refs.values() if (sha := self._read_ref(ref))}
        # No other fetch runs, so a lock file is what a killed one left.
        for ref in refs.values():
            (self.path / f"{ref}.lock").unlink(missing_ok=True)
        # Before the fetch, so that a host which dies in between still knows.
        for ref, before in former.items():
            self._write_ref(f"{ref}-former/{before}", before)
        refspecs = (f"+refs/heads/{branch}:{ref}" for branch, ref in refs.items())
        self._fetch(lease, url, "--no-prune", *refspecs)
        for ref, before in former.items():
            if self.contains(ref, before):
                (self.path / f"{ref}-former/{before}").unlink()

    def _fetch_forks_default(self, lease: Lease) -> None:
        """The caller holds the lock."""
        if self.upstream_url and self.url in self._defaults:
            name, sha = self._defaults[self.url]
            if self._read_ref(_FORKS_DEFAULT) != sha:
                (self.path / f"{_FORKS_DEFAULT}.lock").unlink(missing_ok=True)
                self._fetch(lease, self.url, "--no-prune", f"+refs/heads/{name}:{_FORKS_DEFAULT}")

    def _note_pushed(self, branch: str, sha: str) -> None:
        with self.lock:
            self._write_ref(_upstream(branch), sha)

    def _read_ref(self, ref: str) -> str | None:
        # Nothing packs the mirror's refs, and if a person has, it costs only a fetch.
        file = self.path / ref
        return file.read_text().strip() if file.is_file() else None

    def _write_ref(self, ref: str, sha: str) -> None:
        """The caller holds the lock. git would report a half-made file under `refs`."""
        (self.path / ref).parent.mkdir(parents=True, exist_ok=True)
        replace_file(self.path / "new-ref", f"{sha}\n".encode())
        (self.path / "new-ref").replace(self.path / ref)

    def _fetch(self, lease: Lease, url: str, option: str, *refspecs: str) -> None:
        args = ("fetch", "--quiet", "--no-write-fetch-head", "--no-tags", option, "--", url)
        self.git.remote(lease, *args, *refspecs, env=self.remote_env)


def _upstream(branch: str) -> str:
    return f"refs/upstream/{branch.encode().hex()}"
