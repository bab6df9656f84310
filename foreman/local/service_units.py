"""The files that have systemd or launchd keep a control plane or a Worker host running: what
they say, where they go, and the commands that load them.
"""

import os
import re
import shlex
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from tenacity import Retrying, retry_if_result, stop_after_delay, wait_fixed

from foreman.errors import BadInput, ForemanError
from foreman.git.config import replace_file
from foreman.home import Home
from foreman.text import one_line

_NO_SESSION = (
    "This shell has no systemd user session, as after su or sudo. Log in as this user, or run "
    "`sudo loginctl enable-linger $USER` and `export XDG_RUNTIME_DIR=/run/user/$(id -u)`."
)


RESTART_SECONDS = 10
# Enough to stop the turns and hand them back. They resume at the next start.
STOP_SECONDS = 30

_SECRET_NAME = re.compile(r"TOKEN|KEY|SECRET|PASSWORD|NOTIFY_URLS")
_SECRET_IN_URL = re.compile(r"://[^/@]*:[^@]*@|password=")


@dataclass(frozen=True)
class Unit:
    description: str
    argv: Sequence[str]
    directory: str
    env: Mapping[str, str]
    # A file of NAME=value lines that the operator keeps, so that the unit holds no secret.
    secrets_file: str
    log_file: str

    def check(self) -> None:
        for text in (*self.argv, self.directory, *self.env.values()):
            if not text.isprintable():
                raise BadInput(f"A service cannot be given {text!r}: it has a control character.")


@dataclass(frozen=True)
class ManagerCommand:
    argv: Sequence[str]
    fine: Sequence[int] = (0,)
    # The exit codes after which it is tried again, for as long as a service may take to stop.
    not_yet: Sequence[int] = ()

    def __str__(self) -> str:
        return shlex.join(self.argv)

    def run(self) -> None:
        try:
            done = Retrying(
                retry=retry_if_result(lambda ran: ran.returncode in self.not_yet),
                stop=stop_after_delay(STOP_SECONDS + 5),
                wait=wait_fixed(0.25),
                retry_error_callback=lambda last: last.outcome and last.outcome.result(),
            )(subprocess.run, self.argv, capture_output=True, text=True, errors="replace")
        except OSError as error:
            raise ForemanError(f"`{self}` could not be run: {error.strerror}.") from None
        if done.returncode not in self.fine:
            remedy = f"\n{_NO_SESSION}" if "Failed to connect to" in done.stderr else ""
            raise ForemanError(f"`{self}` failed: {one_line(done.stderr)}{remedy}")


class Manager(ABC):
    """One home's services. A role is "" for `up`, and starts with "-worker" for a host."""

    stem: str
    suffix: str
    advice: str

    def __init__(self, home: Home, directory: Path) -> None:
        self._directory = directory
        self._digest = sha256(bytes(home.path)).hexdigest()[:8]
        # Goes in each description, so that two homes never take each other's files.
        self.mark = f"(home {self._digest})"

    def installed(self) -> list[Path]:
        files = sorted(self._directory.glob(f"{self.stem}*{self.suffix}"))
        return [
            file for file in files if file.is_file() and self.mark.encode() in file.read_bytes()
        ]

    def file_for(self, role: str) -> Path:
        plain, own = (
            self._directory / f"{self.stem}{role}{tag}{self.suffix}"
            for tag in ("", f"-{self._digest}")
        )
        anothers = plain.exists() and plain not in self.installed()
        return own if anothers or own.exists() else plain

    def write(self, file: Path, unit: Unit) -> None:
        unit.check()
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            replace_file(file, self.render(file, unit).encode())  # private from the start
        except OSError as error:
            raise ForemanError(f"Cannot write {file}: {error.strerror}.") from None

    @abstractmethod
    def render(self, file: Path, unit: Unit) -> str: ...

    @abstractmethod
    def starting(self, file: Path) -> list[ManagerCommand]:
        """These also put a running service on its new file."""

    @abstractmethod
    def stopping(self, file: Path) -> list[ManagerCommand]: ...

    def remove(self, file: Path) -> None:
        file.unlink()


class Systemd(Manager):
    stem, suffix = "opsee-foreman", ".service"
    advice = (
        "For it to start at boot, run once: loginctl enable-linger $USER\n"
        "Its output: journalctl --user -u {name}"
    )

    def render(self, file: Path, unit: Unit) -> str:
        return systemd_unit(unit)

    def starting(self, file: Path) -> list[ManagerCommand]:
        verbs = (["daemon-reload"], ["enable", file.name], ["restart", file.name])
        return [ManagerCommand(["systemctl", "--user", *verb]) for verb in verbs]

    def stopping(self, file: Path) -> list[ManagerCommand]:
        return [
            ManagerCommand(["systemctl", "--user", "stop", file.name], fine=(0, 5))
        ]  # 5: not loaded

    def remove(self, file: Path) -> None:
        (file.parent / "default.target.wants" / file.name).unlink(missing_ok=True)
        file.unlink()


class Launchd(Manager):
    stem, suffix = "io.opsee.foreman", ".plist"
    advice = (
        "It starts at each login. Beside one that is already running, launchd tries it again "
        "every 10 seconds.\nIts output: {log}"
    )

    def render(self, file: Path, unit: Unit) -> str:
        return launchd_agent(unit, file.stem)

    def starting(self, file: Path) -> list[ManagerCommand]:
        load = ["launchctl", "bootstrap", f"gui/{os.getuid()}", str(file)]
        # `bootout` returns while the old process is still stopping.
        return [*self.stopping(file), ManagerCommand(load, not_yet=(5, 37))]

    def stopping(self, file: Path) -> list[ManagerCommand]:
        # 3 and 5: not loaded.
        return [
            ManagerCommand(
                ["launchctl", "bootout", f"gui/{os.getuid()}/{file.stem}"], fine=(0, 3, 5)
            )
        ]


def manager_of(home: Home) -> Manager:
    if sys.platform == "darwin":
        return Launchd(home, Path.home() / "Library" / "LaunchAgents")
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return Systemd(home, config / "systemd" / "user")


def split_environment(
    environ: Mapping[str, str], settings: Collection[str]
) -> tuple[dict[str, str], list[str]]:
    """The variables that a unit carries, and the names of the settings that are too secret to."""
    wanted = {"PATH", "HOME", *(f"OPSEE_{name.upper()}" for name in settings)}
    given = {name: value for name, value in sorted(environ.items()) if name in wanted and value}
    secret = [
        name
        for name, value in given.items()
        if _SECRET_NAME.search(name) or _SECRET_IN_URL.search(value)
    ]
    return {name: value for name, value in given.items() if name not in secret}, secret


def systemd_unit(unit: Unit) -> str:
    lines = [
        "[Unit]",
        f"Description={unit.description}",
        "",
        "[Service]",
        "ExecStart=" + " ".join(_word(word).replace("$", "$$") for word in unit.argv),
        f"WorkingDirectory={unit.directory}",
        *(f"Environment={_word(f'{name}={value}')}" for name, value in unit.env.items()),
        f"EnvironmentFile=-{unit.secrets_file}",
        "Restart=on-failure",
        f"RestartSec={RESTART_SECONDS}",
        "# Exit code 3 means that it is already running, from a terminal perhaps.",
        "RestartPreventExitStatus=3",
        "# It stops its own children, in order.",
        "KillMode=mixed",
        f"TimeoutStopSec={STOP_SECONDS}",
        "",
        "[Install]",
        "WantedBy=default.target",
    ]
    return "\n".join(lines).replace("%", "%%") + "\n"


def launchd_agent(unit: Unit, label: str) -> str:
    import plistlib  # not at the top: every command loads this module

    # launchd has no EnvironmentFile, and a shell would expand a $ in a password.
    load_secrets = [sys.executable, "-P", "-m", "foreman.service_env", unit.secrets_file]
    agent = {
        "Label": label,
        "Comment": unit.description,
        "ProgramArguments": [*load_secrets, *unit.argv],
        "WorkingDirectory": unit.directory,
        "EnvironmentVariables": dict(unit.env),
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ThrottleInterval": RESTART_SECONDS,
        "ExitTimeOut": STOP_SECONDS,
        "StandardOutPath": unit.log_file,
        "StandardErrorPath": unit.log_file,
    }
    return plistlib.dumps(agent).decode()


def _word(text: str) -> str:
    if re.fullmatch(r"[\w@%+=:,./-]+", text):
        return text
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'
