"""Reading a change that is given as texts, and examining one in a real mirror."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from foreman.evidence import trees
from foreman.evidence.changes import Edit, Written
from foreman.evidence.examine import Rules, examine
from foreman.evidence.reading import read_change
from foreman.evidence.setup.reach import follow
from foreman.git import history
from foreman.git.history import ABSENT, EMPTY_TREE, Commit, Difference, TreeEntry
from foreman.git.mirror import Mirror
from foreman.git.runner import Git
from foreman.model.checks.finding import Severity
from foreman.model.dispatch import GateResult
from foreman.model.recipe.recipe import Gate
from tests.support.tools import bare_environment


def failure(gate="test", exit_code=1, said="", **more):
    return GateResult(gate, "", ".", "", exit_code, 1, said, "", **more)


def read(base, change, gate="test"):
    """Without git: a blob's name is its text. `None` deletes a file."""

    def entry(text):
        return ABSENT if text is None else TreeEntry("100644", text)

    def load(wanted):
        return [
            Edit(it.path, it.old, it.new, base.get(it.path, ""), change[it.path] or "")
            for it in wanted
        ]

    assert all(base.get(path) != text for path, text in change.items())
    changed = [Difference(path, entry(base.get(path)), entry(it)) for path, it in change.items()]
    reaches = follow([Gate("test", gate)], [], lambda all_: {p: base[p] for p in all_ if p in base})
    return read_change(changed, load, reaches, ())


def suspected(base, change, gate="test"):
    return {it.path for it in read(base, change, gate).suspects}


class Changes:
    def __init__(self, directory):
        self.directory = directory
        env = bare_environment(directory)
        Path(env["HOME"], ".gitconfig").write_text("[user]\nname = T\nemail = t@example.com\n")
        self.mirror = Mirror(Git(directory, env), directory / "m.git", "")
        self.root = history.write(self.mirror, Commit(EMPTY_TREE, (), "Start\n"))
        self.runs = []

    def commit(self, files, parent=None):
        """`None` deletes a file."""
        contents = {
            path: Written("100755", it) if isinstance(it, str) else it or ABSENT
            for path, it in files.items()
        }
        return trees.commit_with(self.mirror, parent or self.root, contents)

    def really_run(self, sha, gates):
        tree = tempfile.mkdtemp(dir=self.directory)
        with self.mirror.index_of(sha) as index:
            self.mirror.git.local("checkout-index", "-a", env=index | {"GIT_WORK_TREE": tree})
        env = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(self.directory),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "npm_config_update_notifier": "false",
        }
        for gate in gates:
            done = subprocess.run(
                gate.command, shell=True, cwd=tree, env=env, capture_output=True, text=True
            )
            if done.returncode:
                return failure(gate.name, done.returncode, done.stdout + done.stderr)
        return None

    def examine(self, start, sha, gate, *, run=None, own=None, before_fixes=(), **globs):
        def counted(commit, gates):
            self.runs.append(commit)
            return (run or self.really_run)(commit, gates)

        self.runs = []
        named = {"test": gate} if isinstance(gate, str) else gate
        gates = [Gate(*it) for it in named.items()]
        checks = [Gate("check", own)] if own else []
        rules = Rules(gates, checks, globs.get("protected", ()), globs.get("may_change", ()))
        self.proof, self.findings = examine(self.mirror, start, sha, rules, counted, before_fixes)
        return {it.path for it in self.findings if it.severity == Severity.BLOCKING}

    def held(self, base, change, gate, **options):
        """The files that blocking findings name."""
        start = self.commit(base)
        return self.examine(start, self.commit(change, start), gate, **options)

    @property
    def said(self):
        return "\n".join(map(str, self.findings))
