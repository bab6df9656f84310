"""The guarded runner: the one place where the Foreman starts git with its own rights.

It runs a fixed set of subcommands. `push` is not among them: the only pushes are those spelt out
here. It reads the operator's configuration as it stood when the host started, and runs no hook.
"""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import IO

from foreman.errors import ForemanError
from foreman.git.agent_config import agent_settings, files_named, home_of
from foreman.git.aliases import ssh_hostname
from foreman.git.config import Entries, PinnedFile, config_file, fallback_identity, lfs_filter
from foreman.git.errors import Forbidden, GitFailed, RemoteFailed
from foreman.git.includes import Place, read_settings, settings_at
from foreman.guard.children import spawn
from foreman.guard.lease import Lease
from foreman.guard.program import now
from foreman.guard.running import Command, Tail, run_guarded
from foreman.model.repository import PROTOCOLS
from foreman.model.secrets.environment import without_git_location
from foreman.model.secrets.redaction import Redactor
from foreman.text import clip, one_line

_LOCAL = {
    "bundle",
    "cat-file",
    "check-attr",
    "checkout-index",
    "commit-tree",
    "config",
    "diff-tree",
    "fetch",
    "for-each-ref",
    "grep",
    "hash-object",
    "init",
    "ls-files",
    "ls-tree",
    "merge-base",
    "merge-tree",
    "pack-objects",
    "patch-id",
    "read-tree",
    "rev-list",
    "rev-parse",
    "update-index",
    "update-ref",
    "write-tree",
}
_REMOTE_SECONDS = {"ls-remote": 60, "fetch": 3600, "submodule": 3600}
_PUSH_SECONDS = 900
_LFS_SECONDS = 3600
LOCAL_SECONDS = 900.0
_OVERRIDES = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "fetch.recurseSubmodules=no",
    # Workspaces borrow the mirror's objects, so nothing may prune them.
    "gc.auto=0",
    "maintenance.auto=false",
)
_OUR_BRANCH = re.compile(r"(?=.*[-/_])[A-Za-z0-9]+(?:[-/_.][A-Za-z0-9]+)+")
_SHA = re.compile(r"[0-9a-f]{40}")
# The empty lines that a server puts around its words.
_PADDING = re.compile(r"^remote:(?: error:)? *$", re.MULTILINE)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s@]+@")


class Git:
    def __init__(self, directory: Path, environ: Mapping[str, str]) -> None:
        # Found once: with "." on PATH, a Workspace could otherwise supply a `git` of its own.
        if not (program := shutil.which("git", path=environ.get("PATH"))):
            raise ForemanError("git is not on PATH. A Worker host needs it.")
        self.program = os.path.abspath(program)
        self._directory = directory
        self._env = without_git_location(environ) | {
            "GIT_LFS_SKIP_SMUDGE": "0",
            "GIT_LFS_SKIP_PUSH": "0",
            "LC_ALL": "C",
            "GIT_TERMINAL_PROMPT": "0",
            "GIT_ALLOW_PROTOCOL": ":".join(PROTOCOLS),
            "GIT_NO_LAZY_FETCH": "1",
            "GIT_NO_REPLACE_OBJECTS": "1",
            "GIT_CEILING_DIRECTORIES": str(directory.parent),
        }
        lfs = shutil.which("git-lfs", path=environ.get("PATH"))
        self.lfs_program = lfs and os.path.abspath(lfs)
        self._environ = environ
        self._snapshot: PinnedFile | None = None
        self._settings = read_settings(partial(self.local, "config"), home_of(environ))
        self._hostnames: dict[str, str | None] = {}
        self._variants: dict[tuple[tuple[str, str], ...], Git] = {}
        self._configure(settings_at(self._settings, Place()))

    def at(self, place: Place) -> "Git":
        """With the configuration that the operator's own git has in that checkout."""
        entries = (*settings_at(self._settings, place), *self._identity_in(place.git_dir))
        if entries not in self._variants:
            variant = copy(self)
            variant._configure(entries)
            self._variants[entries] = variant
        return self._variants[entries]

    def ssh_hostname(self, url: str) -> str | None:
        """What the URL's host stands for, if it is an alias."""
        if url not in self._hostnames:
            command = self._values.get("core.sshcommand", "")
            self._hostnames[url] = ssh_hostname(url, command, self._environ)
        return self._hostnames[url]

    @property
    def signs_commits(self) -> bool:
        """Whether the operator's configuration asks for every commit to be signed."""
        return self._values.get("commit.gpgsign", "").lower() not in ("", "0", "false", "no", "off")

    def _configure(self, entries: Entries) -> None:
        environ = self._environ
        # Where large files are kept, and whether they are checked out, is for the Foreman to say.
        own = (it for it in entries if not it[0].startswith(("filter.lfs.", "lfs.storage")))
        operators = [*fallback_identity(environ.get("EMAIL")), *own, *lfs_filter(self.lfs_program)]
        self._values = dict(operators)
        agents = agent_settings(operators, environ)
        self.agent_config = config_file(agents)
        # What that names, for a sandbox to show. Not a device: `/dev/null` turns a setting off.
        named = files_named(agents, home_of(environ))
        named += [Path(self.lfs_program)] if self.lfs_program else []
        self.agent_files = [it for it in named if os.path.isfile(it) or os.path.isdir(it)]
        content = config_file(operators)
        name = f"gitconfig-{sha256(content).hexdigest()[:16]}" if self._snapshot else "gitconfig"
        self._snapshot = PinnedFile(self._directory / name, content)
        pinned = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": str(self._snapshot.path)}
        self._env = self._env | pinned

    def _identity_in(self, git_dir: str | None) -> Entries:
        """Only that: whoever submits names the checkout, and other settings can run programs."""
        if not (git_dir and os.path.isfile(file := f"{git_dir}/config")):
            return []
        query = ("--file", file, "--no-includes", "-z", "--get-regexp", r"^user\.(name|email)$")
        listing = self.local("config", *query, allow=(0, 1, 128))
        return [
            (name, it) for name, _, it in (e.partition("\n") for e in listing.split("\0")) if it
        ]

    def local(
        self,
        *args: str,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        stdin: str = "",
        allow: Sequence[int] = (0,),
    ) -> str:
        """Runs git on this machine's own repositories. Returns stdout less its last newline."""
        command = self._local_command(args, env, cwd)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with spawn(command.argv, cwd=command.cwd, env=command.env, **pipes) as process:
            try:
                stdout, stderr = process.communicate(os.fsencode(stdin), LOCAL_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise GitFailed(f"git {args[0]} did not finish in {LOCAL_SECONDS:g}s.") from None
        if process.returncode not in allow:
            raise GitFailed(_complaint(args[0], stderr.decode(errors="replace")))
        return os.fsdecode(stdout).removesuffix("\n")

    @contextmanager
    def stream(self, *args: str, env: Mapping[str, str], stdin: str) -> Iterator[IO[bytes]]:
        """The same, for output that may be too large to hold. The caller reads it all."""
        command = self._local_command(args, env, None)
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as stderr:
            given.write(os.fsencode(stdin))
            given.seek(0)
            files = {"stdin": given, "stdout": subprocess.PIPE, "stderr": stderr}
            with spawn(command.argv, cwd=command.cwd, env=command.env, **files) as process:
                assert process.stdout
                yield process.stdout
            if process.returncode:
                stderr.seek(0)
                raise GitFailed(_complaint(args[0], stderr.read().decode(errors="replace")))

    def remote(
        self, lease: Lease, *args: str, env: Mapping[str, str], cwd: Path | None = None
    ) -> list[str]:
        """Reads from a remote, under a guard: this can take long, and ssh has children."""
        if args[0] not in _REMOTE_SECONDS:
            raise Forbidden(f"The Foreman does not run `git {args[0]}` against a remote.")
        return _run_remote(self._command(args, env, cwd), args[0], lease, _REMOTE_SECONDS[args[0]])

    def push(
        self,
        lease: Lease,
        url: str,
        *,
        branch: str,
        default_branch: str,
        expected: str | None,
        new: str,
        env: Mapping[str, str],
    ) -> None:
        """Moves one branch from `expected` (None: it must not exist) to `new`, or fails."""
        if branch.lower() == default_branch.lower():
            raise Forbidden(f'The Foreman never writes the default branch, "{default_branch}".')
        shas = [new] if expected is None else [new, expected]
        if not _OUR_BRANCH.fullmatch(branch) or branch.startswith(("refs/", "heads/")):
            raise Forbidden(f'"{branch}" is not a branch that the Foreman writes.')
        if not all(_SHA.fullmatch(sha) and sha.strip("0") for sha in shas):
            raise Forbidden("The Foreman pushes one commit by its SHA, and never deletes a branch.")
        ref = f"refs/heads/{branch}"
        args = (
            *("push", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"),
            *(f"--force-with-lease={ref}:{expected or ''}", "--", url, f"{new}:{ref}"),
        )
        _run_remote(self._command(args, env, None), "push", lease, _PUSH_SECONDS)

    def delete_branch(
        self, lease: Lease, url: str, branch: str, expected: str, *, env: Mapping[str, str]
    ) -> None:
        """Only while it is at `expected`. The caller knows that the Foreman made it."""
        if not (_OUR_BRANCH.fullmatch(branch) and _SHA.fullmatch(expected)):
            raise Forbidden(f'"{branch}" is not a branch that the Foreman deletes.')
        ref = f"refs/heads/{branch}"
        args = ("push", "--no-verify", "--no-follow-tags", "--no-signed")
        lock = f"--force-with-lease={ref}:{expected}"
        command = self._command((*args, lock, "--", url, f":{ref}"), env, None)
        _run_remote(command, "push", lease, _PUSH_SECONDS)

    def rehearse_push(self, lease: Lease, url: str, *, env: Mapping[str, str]) -> None:
        """Asks for the right to push. It is a dry run, and its pattern matches no ref."""
        args = ("push", "--dry-run", "--no-verify", "--no-follow-tags", "--no-signed", "--", url)
        command = self._command((*args, "refs/nothing/*:refs/nothing/*"), env, None)
        _run_remote(command, "push", lease, _REMOTE_SECONDS["ls-remote"])

    def lfs(self, lease: Lease, action: str, *args: str, env: Mapping[str, str]) -> None:
        """Downloads or uploads large files. That moves no branch."""
        command = self._command(("lfs", action, *args), env, None)
        _run_remote(command, f"lfs {action}", lease, _LFS_SECONDS)

    def _local_command(
        self, args: Sequence[str], env: Mapping[str, str] | None, cwd: Path | None
    ) -> Command:
        if args[0] not in _LOCAL:
            raise Forbidden(f"The Foreman does not run `git {args[0]}`.")
        return self._command(args, env, cwd)

    def _command(
        self, args: Sequence[str], env: Mapping[str, str] | None, cwd: Path | None
    ) -> Command:
        if self._snapshot:
            self._snapshot.restore()
        overrides = [word for override in _OVERRIDES for word in ("-c", override)]
        return Command(
            [self.program, *overrides, *args], cwd or self._directory, self._env | {**(env or {})}
        )


def run_collected(
    command: Command, lease: Lease, timeout: float
) -> tuple[int | None, list[str], str]:
    """The exit code, or None at the `timeout`; every line of stdout; and the end of stderr."""
    started = now()
    stdout: list[str] = []
    stderr, redact = Tail(), Redactor(())
    code = run_guarded(
        command,
        lease,
        on_stdout=stdout.append,
        on_stderr=lambda line: stderr.add(redact(line)),
        should_stop=lambda: now() - started > timeout,
        stdout_errors="surrogateescape",  # file names
    )
    return code, stdout, str(stderr)


def _run_remote(command: Command, name: str, lease: Lease, timeout: float) -> list[str]:
    code, stdout, stderr = run_collected(command, lease, timeout)
    if code is None:
        raise RemoteFailed(f"git {name} did not finish in {timeout:g}s.")
    if code:
        raise RemoteFailed(_complaint(name, stderr))
    return stdout


def _complaint(name: str, stderr: str) -> str:
    said = clip(one_line(_URL_CREDENTIALS.sub("", _PADDING.sub("", stderr))), 1000)
    return f"git {name} failed: {said.rstrip('.')}."
