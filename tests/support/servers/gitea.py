"""A real Gitea on loopback, with three users and a private repository for each test."""

import os
import pwd
import socket
import subprocess
import sys
from base64 import b64encode
from copy import copy
from itertools import count

import httpx

from foreman.guard.process import Guard
from foreman.local import unprivileged
from tests.support.tools import pinned_program
from tests.support.waiting import until

# The first owns each repository and is the Foreman. The second may write to it, the third read.
BOT, MAINTAINER, OUTSIDER = USERS = ("bot", "maintainer", "outsider")
STATES = {True: "success", False: "failure", None: "pending"}

_CONFIG = """\
RUN_MODE = prod
RUN_USER = {user}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
PATH = {directory}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
[service]
DISABLE_REGISTRATION = true
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[repository]
DISABLE_MIGRATIONS = true
[openid]
ENABLE_OPENID_SIGNIN = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Warn
""" + "".join(
    f"[{section}]\nENABLED = false\n"
    for section in ("federation", "cron", "cron.update_checker", "actions", "mirror")
)


class Gitea:
    def __init__(self, directory):
        self.directory, self._server, self._numbers = directory, None, count(1)
        user = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        config = directory / "app.ini"
        config.write_text(_CONFIG.format(user=user.pw_name, port=port, directory=directory))
        self._argv = [str(pinned_program("gitea")), "-w", str(directory), "-c", str(config)]
        if os.geteuid() == 0:  # which Gitea refuses to be
            os.chown(directory, user.pw_uid, user.pw_gid)
            os.chown(config, user.pw_uid, user.pw_gid)
            ids = (str(user.pw_uid), str(user.pw_gid))
            self._argv[:0] = [sys.executable, "-I", "-S", unprivileged.__file__, *ids]
        self._env = {"HOME": str(directory), "USER": user.pw_name, "PATH": os.environ["PATH"]}
        self._client = httpx.Client(base_url=f"{self.url}/api/v1", timeout=60, trust_env=False)
        self._run("migrate")
        self.tokens = {name: self._create_user(name) for name in USERS}

    def _run(self, *args):
        options = {"env": self._env, "cwd": self.directory, "capture_output": True, "text": True}
        done = subprocess.run([*self._argv, *args], **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def _create_user(self, name):
        who = ("--username", name, "--email", f"{name}@example.com", "--password", "made-up-1")
        options = ("--must-change-password=false", "--access-token")
        said = self._run("admin", "user", "create", *who, *options)
        return next(line for line in said.splitlines() if "token" in line).split()[-1]

    def token_with(self, scopes):
        """Another of the first user's."""
        named = ("--username", BOT, "--token-name", f"token-{next(self._numbers)}")
        said = self._run("admin", "user", "generate-access-token", *named, "--scopes", scopes)
        return said.split()[-1]

    def start(self):
        if self._server is None:
            with (self.directory / "gitea.log").open("a") as log:
                options = {"env": self._env, "cwd": self.directory, "stdout": log, "stderr": log}
                self._server = Guard([*self._argv, "web"], grace=5, **options)
            until(self._answers, "Gitea", seconds=90)

    def _answers(self):
        try:
            return self._client.get("/version").is_success
        except httpx.TransportError:
            return False

    def stop(self):
        if self._server:
            self._server.stop()
            self._server.wait()
            self._server = None

    def close(self):
        self.stop()
        self._client.close()

    def request(self, method, path, body=None, *, user=BOT, **params):
        headers = {"Authorization": f"token {self.tokens[user]}"}
        return self._client.request(method, path, json=body, params=params, headers=headers)

    def api(self, method, path, body=None, **options):
        reply = self.request(method, path, body, **options)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def repository(self, checkout):
        self.start()
        return GiteaRepository(self, f"shop-{next(self._numbers)}", checkout)


class GiteaRepository:
    """Stands in for an `Origin`. Its `commit` and `merge` are the maintainer's."""

    kind, default_branch = "gitea", "trunk"

    def __init__(self, server, name, checkout):
        self.server, self.path, self.checkout = server, f"{BOT}/{name}", checkout
        self.url, self.token = f"{server.url}/{self.path}.git", server.tokens[BOT]
        self.bare = server.directory / "data" / "gitea-repositories" / f"{self.path}.git"
        options = {"private": True, "auto_init": True, "readme": "Default"}
        server.api("POST", "/user/repos", {"name": name, "default_branch": "trunk", **options})
        self.api("PUT", f"/collaborators/{MAINTAINER}", {"permission": "write"})
        self.api("PUT", f"/collaborators/{OUTSIDER}", {"permission": "read"})

    def api(self, method, path, body=None, **options):
        """`path` is under this repository's, as "/pulls" is."""
        return self.server.api(method, f"/repos/{self.path}{path}", body, **options)

    def fork(self, user, checkout):
        """The maintainer may write to that too, and `token` is its owner's."""
        fork = copy(self)
        fork.path, fork.checkout = self.api("POST", "/forks", {}, user=user)["full_name"], checkout
        fork.url, fork.token = f"{self.server.url}/{fork.path}.git", self.server.tokens[user]
        fork.bare = self.bare.parents[1] / f"{fork.path}.git"
        for name in (BOT, MAINTAINER):
            fork.api("PUT", f"/collaborators/{name}", {"permission": "write"}, user=user)
        return fork

    def git(self, *args):
        """In the maintainer's checkout."""
        if not (self.checkout / ".git").exists():
            self.checkout.mkdir(parents=True, exist_ok=True)
            self._git(self.checkout, "init", "-b", self.default_branch)
            self._git(self.checkout, "remote", "add", "origin", self.url)
        return self._git(self.checkout, *args)

    def _git(self, directory, *args):
        login = b64encode(f"{MAINTAINER}:{self.server.tokens[MAINTAINER]}".encode()).decode()
        settings = (
            f"http.extraHeader=Authorization: Basic {login}",
            "user.name=Maintainer",
            "user.email=maintainer@example.com",
        )
        argv = ["git", *(word for setting in settings for word in ("-c", setting)), *args]
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        done = subprocess.run(argv, cwd=directory, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def _read(self, *args):
        return self._git(self.server.directory, f"--git-dir={self.bare}", *args)

    def commit(self, files, branch=None):
        """On top of `branch`, which starts from the default branch if it is new."""
        branch = branch or self.default_branch
        self.git("fetch", "origin", branch if branch in self.branches() else self.default_branch)
        self.git("reset", "--hard", "FETCH_HEAD")
        for name, content in files.items():
            (self.checkout / name).parent.mkdir(parents=True, exist_ok=True)
            (self.checkout / name).write_text(content)
        self.git("add", "--all")
        self.git("commit", "-m", "A person's commit")
        self.git("push", "origin", f"HEAD:refs/heads/{branch}")
        return self.git("rev-parse", "HEAD")

    def gate(self, command):
        self.commit({".opsee/config.yaml": f"foreman:\n  gates:\n    test: |\n      {command}\n"})

    def branches(self):
        listing = self._read(
            "for-each-ref", "--format=%(refname:short) %(objectname)", "refs/heads"
        )
        return dict(line.split() for line in listing.splitlines())

    def files(self, branch):
        return set(self._read("ls-tree", "-rz", "--name-only", branch).split("\0")) - {""}

    def show(self, branch, name):
        return self._read("show", f"{branch}:{name}")

    def pulls(self, state="all"):
        return sorted(self.api("GET", "/pulls", state=state, limit=50), key=lambda p: p["number"])

    def comments(self, number):
        return [comment["body"] for comment in self.api("GET", f"/issues/{number}/comments")]

    def merge(self, number, how="squash", *, delete_branch=False):
        """Marks the draft as ready first, as a person must."""
        title = self.api("GET", f"/pulls/{number}")["title"].removeprefix("WIP: ")
        self.api("PATCH", f"/pulls/{number}", {"title": title}, user=MAINTAINER)
        path = f"/repos/{self.path}/pulls/{number}/merge"
        body = {"Do": how, "delete_branch_after_merge": delete_branch}
        # Refused until Gitea has checked it for conflicts, which it does in the background.
        until(
            lambda: self.server.request("POST", path, body, user=MAINTAINER).is_success,
            f"Gitea to merge #{number}",
        )

    def close(self, number):
        self.api("PATCH", f"/pulls/{number}", {"state": "closed"}, user=MAINTAINER)

    def push(self, branch):
        return self.commit({"a.txt": f"{branch}\n"}, branch)

    def say(self, number, user, text):
        self.api("POST", f"/issues/{number}/comments", {"body": text}, user=user)

    def review(self, number, user, text, inline=(), approve=False):
        """`inline` holds a path, a line and a comment for each."""
        comments = [{"path": path, "new_position": n, "body": body} for path, n, body in inline]
        event = "APPROVED" if approve else "REQUEST_CHANGES"
        review = {"event": event, "body": text, "comments": comments}
        self.api("POST", f"/pulls/{number}/reviews", review, user=user)

    def reviewers(self, number):
        asked = self.api("GET", f"/pulls/{number}")["requested_reviewers"]
        return [user["login"] for user in asked or ()]

    def check(self, sha, name, passed, log=""):
        """As an outside CI reports one. While it runs, `passed` is None."""
        status = {"context": name, "state": STATES[passed], "description": log}
        self.api("POST", f"/statuses/{sha}", status, user=MAINTAINER)

    def status(self, sha, name):
        statuses = self.api("GET", f"/commits/{sha}/status")["statuses"] or ()
        return next((it["status"] for it in statuses if it["context"] == name), None)
