"""The home that a Workspace's commands get in the place of the user's, and their variables.

home/      HOME. It is kept, so that a turn finds what the install cached
tmp/       TMPDIR
sandbox/   what the host wrote for them to read
"""

import os
import re
import ssl
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from io import BytesIO
from pathlib import Path

from foreman.git.config import replace_file
from foreman.model.fleet.host import SandboxLevel
from foreman.sandbox import managers, registries, tool_settings
from foreman.sandbox.confinement import Confinement
from foreman.sandbox.files import Files
from foreman.sandbox.network import names
from foreman.sandbox.tool_settings import GO_ENV
from foreman.untrusted import UntrustedDirectory, scratch_directory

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
        self._link_what_is_lent()
        self.tmp.mkdir(exist_ok=True)
        self._given.mkdir(exist_ok=True)
        if self._stands_in:
            replace_file(self._given / "authorities.pem", self._authorities())
        self.resolver.write_text(f"nameserver {names.ADDRESS}\n")

    def environment(self, given: Mapping[str, str], tmp: str, cwd: Path) -> dict[str, str]:
        """What the recipe or the Account set stays as it is. What came from the host is adapted."""
        confinement = self._confinement
        host = confinement.environ
        inherited = {
            name: registries.without_credentials(value) if _may_hold_a_login(name) else value
            for name, value in given.items()
            if not (tool_settings.POINTERS.fullmatch(name) or _WRITTEN_TO.fullmatch(name))
        }
        chosen = {
            name: value
            for name, value in given.items()
            if host.get(name) != value
            or (_WRITTEN_TO.fullmatch(name) and confinement.is_lent_to_write(value))
        }
        found = managers.variables(self.path, cwd, host, confinement.user_home)
        path = managers.search_path(
            self.path, given.get("PATH", os.defpath), host, confinement.user_home
        )
        env = inherited | found | chosen | {"HOME": str(self.path), "TMPDIR": tmp, "PATH": path}
        return env | self._for_particular_tools(env)

    def _for_particular_tools(self, env: Mapping[str, str]) -> dict[str, str]:
        def with_first(ours: str, name: str, separator: str = " ") -> str:
            return separator.join(filter(None, (ours, env.get(name))))

        # Neither of these reads TMPDIR, and Java does not read HOME.
        java = f"-Duser.home={_quoted(self.path)} -Djava.io.tmpdir={env['TMPDIR']}"
        added = {"JAVA_TOOL_OPTIONS": with_first(java, "JAVA_TOOL_OPTIONS")}
        added["CLAUDE_CODE_TMPDIR"] = env["TMPDIR"]
        if any(map(registries.is_a_proxy, env)):  # which knows nothing of this loopback
            either = "no_proxy" if "no_proxy" in env else "NO_PROXY"
            added |= dict.fromkeys(
                ("no_proxy", "NO_PROXY"), with_first("localhost,127.0.0.1", either, ",")
            )
        if self._confinement.level == SandboxLevel.LANDLOCK:
            # Go passes over a worktree, and fails on a repository above it that it cannot read.
            stored = re.findall(r"^GOFLAGS=(.*)", self._tools.copies.get(GO_ENV, ""), re.MULTILINE)
            added["GOFLAGS"] = f"-buildvcs=false {env.get('GOFLAGS') or ''.join(stored[-1:])}"
        if self._stands_in:
            trust = [*_TRUST_VARIABLES, *(it for it in env if it.lower() == "npm_config_cafile")]
            added |= dict.fromkeys(trust, str(self._given / "authorities.pem"))
        return added

    def write_credentials(self, directory: Path) -> dict[str, str]:
        """For an install that must present them itself. Returns the variables that name them."""
        credentials, npmrc = (
            self._tools.credentials,
            self._tools.copies.get(tool_settings.NPMRC, ""),
        )
        (directory / "npmrc").write_text(npmrc + registries.as_npmrc(credentials))
        (directory / "netrc").write_text(registries.as_netrc(credentials))
        return {"npm_config_userconfig": f"{directory}/npmrc", "NETRC": f"{directory}/netrc"}

    def _link_what_is_lent(self) -> None:
        """So that `~/data` means the same inside as out."""
        user_home = self._confinement.user_home
        lent = {
            it for it in self._confinement.lent_paths if user_home in it.parents and it.exists()
        }
        for path in (it for it in lent if lent.isdisjoint(it.parents)):
            with scratch_directory("link-", self._private) as staging, suppress(NotADirectoryError):
                name = path.relative_to(user_home)
                if ".." not in name.parts:
                    (staging / name).parent.mkdir(parents=True, exist_ok=True)
                    (staging / name).symlink_to(path)
                    UntrustedDirectory(self.path).move_in(UntrustedDirectory(staging), str(name))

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
