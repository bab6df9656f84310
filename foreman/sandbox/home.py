"""The home that a Workspace's commands get in the place of the user's, and their variables.

home/      HOME. It is kept, so that a turn finds what the install cached
tmp/       TMPDIR
sandbox/   what the host wrote for them to read
"""

import re
import ssl
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from io import BytesIO
from pathlib import Path

from foreman.git.config import replace_file
from foreman.model.host import SandboxLevel
from foreman.sandbox import managers, registries, tool_settings
from foreman.sandbox.confinement import Confinement
from foreman.sandbox.files import Files
from foreman.sandbox.network import names
from foreman.untrusted import UntrustedDirectory

# Places that tools write to. Unless one is lent, they fall back on their usual place under HOME.
_WRITTEN_TO = re.compile(
    r"XDG_\w+|GO(PATH|BIN|CACHE|MODCACHE)|\w+_(CACHE|STATE|CONFIG|TOOL|TARGET)_(DIR|FOLDER)|CARGO_HOME"
    r"|(GRADLE_USER|COREPACK|PNPM|PIPX)_HOME|(?i:npm_config_(cache|prefix))"
)
_TRUST_VARIABLES = (
    *("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "npm_config_cafile", "REQUESTS_CA_BUNDLE"),
    *("PIP_CERT", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO"),
)


class SandboxHome:
    def __init__(self, confinement: Confinement, private: Path) -> None:
        self._confinement, self._tools = confinement, confinement.tool_settings()
        self.path, self.tmp, self._given = (private / it for it in ("home", "tmp", "sandbox"))
        self.resolver = self._given / "resolv.conf"
        self._private = private
        self._stands_in = bool(self._tools.credentials) and (
            confinement.level == SandboxLevel.BUBBLEWRAP
        )

    @property
    def files(self) -> Files:
        return Files([self._given], [self.path, self.tmp])

    def is_made(self) -> bool:
        return self.resolver.exists()

    def make(self) -> None:
        """Or brings it up to date with the user's settings."""
        if not self.path.exists():
            fresh = Path(tempfile.mkdtemp(dir=self._private))
            managers.link_into(fresh, self._confinement.environ, self._confinement.user_home)
            fresh.rename(self.path)
        for name, text in self._tools.copies.items():
            with suppress(NotADirectoryError, IsADirectoryError):  # an agent's own doing
                UntrustedDirectory(self.path).write(name, BytesIO(text.encode()))
        self.tmp.mkdir(exist_ok=True)
        self._given.mkdir(exist_ok=True)
        if self._stands_in:
            replace_file(self._given / "authorities.pem", self._authorities())
        self.resolver.write_text(f"nameserver {names.ADDRESS}\n")

    def environment(self, given: Mapping[str, str], tmp: str, cwd: Path) -> dict[str, str]:
        """What the recipe or the Account set stays as it is. What came from the host is adapted."""
        host, user_home = self._confinement.environ, self._confinement.user_home
        chosen = {name: value for name, value in given.items() if host.get(name) != value}
        inherited = {
            name: registries.without_credentials(value) if _may_hold_a_login(name) else value
            for name, value in given.items()
            if not (tool_settings.POINTERS.fullmatch(name) or _WRITTEN_TO.fullmatch(name))
        }
        lent = {
            name: value
            for name, value in given.items()
            if _WRITTEN_TO.fullmatch(name) and self._confinement.is_lent_to_write(value)
        }
        found = managers.variables(self.path, {**host, "PATH": given.get("PATH", "")}, user_home)
        ours = {"HOME": str(self.path), "TMPDIR": tmp, "CLAUDE_CODE_TMPDIR": tmp}
        ours |= {"PATH": found.pop("PATH")}
        # Java reads neither HOME nor TMPDIR.
        java = f"-Duser.home={_quoted(self.path)} -Djava.io.tmpdir={tmp}"
        ours["JAVA_TOOL_OPTIONS"] = f"{java} {given.get('JAVA_TOOL_OPTIONS', '')}".strip()
        if self._confinement.level == SandboxLevel.LANDLOCK:
            # Go passes over a worktree, and fails on a repository above it that it cannot read.
            stored = re.findall(
                r"^GOFLAGS=(.*)", self._tools.copies.get(tool_settings.GO_ENV, ""), re.M
            )
            ours["GOFLAGS"] = " ".join(
                ("-buildvcs=false", given.get("GOFLAGS") or "".join(stored[-1:]))
            )
        if self._stands_in:
            trust = [*_TRUST_VARIABLES, *(it for it in given if it.lower() == "npm_config_cafile")]
            ours |= dict.fromkeys(trust, str(self._given / "authorities.pem"))
        # Its shims would stop at the repository's own settings, and ask.
        found["MISE_TRUSTED_CONFIG_PATHS"] = str(cwd)
        # Or `npm install --global` would write beside node itself. nvm refuses any such setting.
        if "NVM_DIR" not in found:
            found["npm_config_prefix"] = str(self.path / ".local")
        return inherited | found | lent | chosen | ours

    def write_credentials(self, directory: Path) -> dict[str, str]:
        """For an install that must present them itself. Returns the variables that name them."""
        credentials, npmrc = (
            self._tools.credentials,
            self._tools.copies.get(tool_settings.NPMRC, ""),
        )
        (directory / "npmrc").write_text(npmrc + registries.as_npmrc(credentials))
        (directory / "netrc").write_text(registries.as_netrc(credentials))
        return {"npm_config_userconfig": f"{directory}/npmrc", "NETRC": f"{directory}/netrc"}

    def _authorities(self) -> bytes:
        """All that the user's tools trust, and the one that stands in for a private registry."""
        import certifi

        from foreman.sandbox.network import authority

        usual = Path(ssl.get_default_verify_paths().cafile or certifi.where())
        trusted = [it.read_bytes() for it in {usual, *self._tools.authorities} if it.is_file()]
        return b"\n".join((*trusted, authority.certificate()))


def _may_hold_a_login(variable: str) -> bool:
    return tool_settings.names_a_registry(variable) and not registries.is_a_proxy(variable)


def _quoted(path: Path) -> str:
    return f'"{path}"' if re.search(r"[\s']", str(path)) else str(path)
