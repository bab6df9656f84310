"""A real remote, and a person's checkout of it."""

import os
import subprocess

_PERSON = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ALLOW_PROTOCOL": "file",
    **{f"GIT_{role}_NAME": "Test" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "test@example.com" for role in ("AUTHOR", "COMMITTER")},
}


def git(directory, *args):
    done = subprocess.run(
        ["git", *args], cwd=directory, env=_PERSON, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


class Origin:
    def __init__(self, directory, default_branch="trunk"):
        self.bare, self.checkout = directory / "remote.git", directory / "checkout"
        self.url, self.default_branch = str(self.bare), default_branch
        directory.mkdir(parents=True)
        git(directory, "init", "--bare", "-b", default_branch, self.url)
        git(directory, "init", "-b", default_branch, "checkout")
        git(self.checkout, "remote", "add", "origin", self.url)
        self.commit({"README.md": "A repository.\n"})

    def commit(self, files, branch=None):
        for name, content in files.items():
            (self.checkout / name).parent.mkdir(parents=True, exist_ok=True)
            (self.checkout / name).write_text(content)
        git(self.checkout, "add", "--all")
        git(self.checkout, "commit", "-m", "A person's commit")
        git(
            self.checkout,
            "push",
            "-f",
            "origin",
            f"HEAD:refs/heads/{branch or self.default_branch}",
        )
        sha = git(self.checkout, "rev-parse", "HEAD")
        if branch:
            git(self.checkout, "reset", "--hard", "HEAD~")
        return sha

    def gate(self, command):
        self.commit({".opsee/config.yaml": f"foreman:\n  gates:\n    test: |\n      {command}\n"})

    def branches(self):
        listing = git(self.bare, "for-each-ref", "--format=%(refname:short) %(objectname)")
        return dict(line.split() for line in listing.splitlines())

    def everything(self):
        """Every object that the remote holds, whether or not a branch leads to it."""
        every = ["git", "cat-file", "--batch-all-objects", "--batch"]
        done = subprocess.run(every, cwd=self.bare, env=_PERSON, capture_output=True, check=True)
        return done.stdout.decode(errors="replace")

    def files(self, branch):
        return set(git(self.bare, "ls-tree", "-rz", "--name-only", branch).split("\0")) - {""}

    def show(self, branch, name):
        return git(self.bare, "show", f"{branch}:{name}")

    def log(self, branch, line="%s"):
        span = f"{self.default_branch}..{branch}"
        return git(self.bare, "log", "--reverse", f"--format={line}", span).splitlines()
