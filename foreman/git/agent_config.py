"""What agents are given of the operator's git configuration."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from foreman.git.config import Entries
from foreman.model.secrets.shapes import TOKEN, URL_PASSWORD

# The Foreman signs their commits, so they need no key.
_SIGNING = ("commit.gpgsign", "tag.gpgsign", "user.signingkey", "gpg.ssh.defaultkeycommand")
# git lists a name's section and key in lower case, so no word of the key can be told apart.
_CREDENTIAL = re.compile(
    r"(credential|sendemail|imap)\..*"
    r"|http\.(.+\.)?(extraheader|cookiefile|savecookies|(proxy)?ssl(cert|key).*)"
    r"|(?!alias\.).+\.[^.]*(token|secret|passw|passphrase|credential)[^.]*"
    r"|(?!alias\.).+\.[^.]*(pass|pwd|key|auth)"
)
# Over HTTP, a token may stand in the place of the user.
_IN_A_VALUE = re.compile(r"https?://[^/\s@]+@|authorization:", re.IGNORECASE)
_NAMES_A_FILE = re.compile(
    r"core\.(excludesfile|attributesfile|hookspath)|commit\.template|init\.templatedir"
    r"|http\.(.+\.)?(sslcainfo|sslcapath|proxysslcainfo)|blame\.ignorerevsfile|diff\.orderfile"
    r"|mailmap\.file|gpg\.ssh\.allowedsignersfile"
)
_DEFAULT_FILES = {"core.excludesfile": "ignore", "core.attributesfile": "attributes"}


def agent_settings(operators: Entries, environ: Mapping[str, str]) -> Entries:
    """With no credential, and with no path that depends on HOME, which a sandbox changes."""
    home = home_of(environ)
    directory = Path(environ.get("XDG_CONFIG_HOME") or home / ".config", "git")
    given = {name for name, _ in operators}
    defaults = [(name, str(directory / it)) for name, it in _DEFAULT_FILES.items()]
    kept = [
        (name, _expanded(value, home) if _NAMES_A_FILE.fullmatch(name) else value)
        for name, value in (*(it for it in defaults if it[0] not in given), *operators)
        if name not in _SIGNING and not _is_credential(name, value)
    ]
    # With no credentials, an old version of a large file is a pointer, and no reason to fail.
    return [*kept, ("lfs.skipdownloaderrors", "true")] if "filter.lfs.clean" in given else kept


def files_named(settings: Entries, home: Path) -> list[Path]:
    """Those outside the repository, but never a directory that holds the whole of `home`."""
    paths = (Path(value) for name, value in settings if _NAMES_A_FILE.fullmatch(name))
    return sorted({it for it in paths if it.is_absolute() and not home.is_relative_to(it)})


def home_of(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("HOME") or Path.home())


def _expanded(path: str, home: Path) -> str:
    return f"{home}{path[1:]}" if path.partition("/")[0] == "~" else os.path.expanduser(path)


def _is_credential(name: str, value: str) -> bool:
    # A proxy needs no scheme before its password.
    text = f"{name} {'://' if name.endswith('.proxy') else ''}{value}"
    shapes = (_IN_A_VALUE, URL_PASSWORD, TOKEN)
    return bool(_CREDENTIAL.fullmatch(name)) or any(shape.search(text) for shape in shapes)
