"""A fleet on another machine, and the login that a home keeps for it."""

import json
import os
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from foreman.errors import BadInput
from foreman.home import Home

_URL = re.compile(r"(?:(?:https|grpcs)://)?([a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::([0-9]{1,5}))?/?")


@dataclass(frozen=True)
class Remote:
    address: str
    token: str = field(default="", repr=False)
    # PEM text of the authority to trust, in place of the public ones.
    authority: str = field(default="", repr=False)
    # The name that its certificate must have, if that is not the one in its address.
    server_name: str = ""

    @property
    def url(self) -> str:
        return f"https://{self.address}"


def parse_address(url: str) -> str:
    if not (match := _URL.fullmatch(url.strip().lower())):
        # Not echoed: it may hold a token.
        raise BadInput(
            "A fleet's address is like https://foreman.example.com:7443. It always uses TLS."
        )
    return f"{match[1]}:{match[2] or 443}"


def check_token(token: str) -> str:
    if not re.fullmatch(r"[!-~]{1,200}", token := token.strip().removeprefix("\ufeff")):
        raise BadInput("That is not a token. An admin makes one with: opsee token create NAME")
    return token


def read_authority(file: Path) -> str:
    try:
        text = file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise BadInput(f"Cannot read the certificate {file}: {error.strerror}.") from None
    if "-----BEGIN CERTIFICATE-----" not in text:
        raise BadInput(f"{file} holds no PEM certificate.")
    return text


def configured(home: Home) -> Remote | None:
    """The settings outrank the login, whose token goes only to the fleet that it is for."""
    settings, remote = home.settings(), Login(home).read()
    if settings.api_url:
        address = parse_address(settings.api_url)
        remote = remote if remote and remote.address == address else Remote(address)
    if remote is None:
        return None
    if settings.api_ca_file:
        authority = read_authority(home.path / Path(settings.api_ca_file).expanduser())
        remote = replace(remote, authority=authority, server_name="")
    if not (settings.api_token or remote.token):
        raise BadInput(
            f"OPSEE_API_URL names the fleet at {remote.url}, and there is no token for it. "
            "Set OPSEE_API_TOKEN, or run: opsee login"
        )
    return replace(remote, token=check_token(settings.api_token or remote.token))


class Login:
    def __init__(self, home: Home) -> None:
        self.file = Path(os.environ.get("OPSEE_CREDENTIALS_PATH") or home.path / "credentials.json")

    def read(self) -> Remote | None:
        try:
            return Remote(**json.loads(self.file.read_bytes()))
        except FileNotFoundError:
            return None
        except (OSError, ValueError, TypeError):
            raise BadInput(
                f"{self.file} is not a login. Run `opsee logout`, then log in."
            ) from None

    def trusting(self, address: str) -> Remote:
        """So that a new token for the same fleet needs no --fingerprint or --ca-file."""
        with suppress(BadInput):  # the next login replaces a damaged file
            if (last := self.read()) and last.address == address:
                return last
        return Remote(address)

    def write(self, remote: Remote) -> None:
        from foreman.git.config import replace_file

        try:
            replace_file(self.file, json.dumps(asdict(remote)).encode())  # private from the start
        except OSError as error:
            raise BadInput(f"Cannot write {self.file}: {error.strerror}.") from None

    def forget(self) -> bool:
        had = self.file.exists()
        self.file.unlink(missing_ok=True)
        return had
