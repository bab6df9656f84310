"""Where things are under `OPSEE_HOME`."""

import fcntl
import hashlib
import os
import re
import stat
from dataclasses import dataclass
from pathlib import Path

from foreman.errors import BadInput, ForemanError
from foreman.service_env import read_secrets
from foreman.settings import Settings, load_settings

# A socket's path is limited to about 100 bytes, and ours also appear unquoted in URLs.
_FIT_FOR_SOCKETS = re.compile(r"[A-Za-z0-9_./-]{1,80}")
# Nothing that would need quoting in a URL, in SQL or in Redis's configuration.
_SECRET = re.compile(rb"[0-9a-f]{48}")


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def open(cls, path: Path | None = None) -> "Home":
        path = path or Path(os.environ.get("OPSEE_HOME") or "~/.opsee").expanduser()
        home = cls(path.resolve())
        try:
            home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            home.path.chmod(0o700)
            for directory in (home.run, home.logs, home.hosts, home.secrets):
                directory.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise ForemanError(
                f"Cannot use {home.path} as the home: {error.strerror}. "
                "Set OPSEE_HOME to a directory that you own."
            ) from None
        return home

    def settings(self) -> Settings:
        """With the service's, or a command would start an empty database beside the real one."""
        environ = {**read_secrets(self.secrets_text()), **os.environ}
        return load_settings(self.path / "config.toml", environ)

    @property
    def secrets_file(self) -> Path:
        return self.path / "service.env"

    def secrets_text(self) -> str:
        try:
            return self.secrets_file.read_text("utf-8", "replace")
        except FileNotFoundError:
            return ""
        except OSError as error:
            raise BadInput(f"Cannot read {self.secrets_file}: {error.strerror}.") from None

    @property
    def secrets(self) -> Path:
        return self.path / "secrets"

    def secret(self, name: str) -> str:
        """Made when first asked for. Whoever has one can read the home: no confined process can."""
        path = self.secrets / name
        try:
            with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX)  # the fleet's processes all start at once
                if not (secret := file.read().strip()):
                    file.write(secret := os.urandom(24).hex().encode())
        except OSError as error:
            raise ForemanError(f"Cannot keep a secret in {path}: {error.strerror}.") from None
        if not _SECRET.fullmatch(secret):
            raise ForemanError(
                f"{path} is damaged. Run `opsee foreman down` and delete it, and the next start "
                "makes a new one."
            )
        return secret.decode()

    @property
    def run(self) -> Path:
        return self.path / "run"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def hosts(self) -> Path:
        return self.path / "hosts"

    @property
    def sockets(self) -> Path:
        """A private directory with a short, plain path: `run`, or a stand-in under /tmp."""
        if _FIT_FOR_SOCKETS.fullmatch(str(self.run)):
            return self.run
        digest = hashlib.sha256(bytes(self.path)).hexdigest()[:16]
        # Not TMPDIR: every process must find the same place, whatever its environment.
        stand_in = Path(f"/tmp/opsee-{os.getuid()}-{digest}")
        stand_in.mkdir(mode=0o700, exist_ok=True)
        found = stand_in.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
            raise ForemanError(f"{stand_in} is not private to you. Remove it and try again.")
        return stand_in

    @property
    def api_socket(self) -> Path:
        return self.sockets / "api.sock"

    @property
    def api_address(self) -> str:
        return f"unix://{self.api_socket}"

    @property
    def remote_api_socket(self) -> Path:
        """Where the gateway passes calls on to. Each needs a token."""
        return self.sockets / "remote.sock"

    @property
    def authority_file(self) -> Path:
        """Not among the secrets, which may be deleted to change them: every host pins it."""
        return self.path / "authority.pem"

    @property
    def hosts_port_file(self) -> Path:
        """The address that `up` was last given as --api, while invited hosts need it."""
        return self.path / "hosts-port"

    def membership_file(self, host: str) -> Path:
        return self.hosts / host / "credential.json"

    def joined_as(self) -> list[str]:
        """Its hosts that joined a fleet by invite."""
        there = (host.name for host in self.hosts.iterdir())
        return sorted(name for name in there if self.membership_file(name).exists())
