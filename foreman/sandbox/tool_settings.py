"""The user's settings for npm, pip and their like, as a sandbox gets them: with no credential."""

import configparser
import io
import netrc
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from foreman.model.fleet.network import Destination, destinations_in, urls_in
from foreman.sandbox.files import Files
from foreman.sandbox.registries import Credential, credentials_in, is_a_proxy, without_credentials

NPMRC, GO_ENV = ".npmrc", ".config/go/env"
# Each names a file that is copied into the sandbox's home instead.
POINTERS = re.compile(r"(?i:npm_config_userconfig)|PIP_CONFIG_FILE|UV_CONFIG_FILE|GOENV")

_PIP_CONF = ".config/pip/pip.conf"
_REGISTRY_VARIABLE = re.compile(r".*(INDEX|REGISTRY|MIRROR|PROXY|LINKS|_SERVER|_URL).*", re.I)
_LINE = re.compile(r"""^[ \t]*([\w.-]+)[ \t]*[=:][ \t]*["']?(.*?)["']?[ \t]*$""", re.MULTILINE)
_COMMENT = re.compile(r"^[ \t]*[#;].*\n?", re.MULTILINE)
# Outside, they would be read-only. A cache that Tasks shared would let one affect another.
_WRITTEN_TO = re.compile(
    r"^[ \t]*(cache|prefix|tmp|log|(cache|store|logs|state|target|global|global-bin)[_-]dir"
    r"|GO(PATH|BIN|CACHE|MODCACHE))[ \t]*[=:].*\n?",
    re.MULTILINE,
)
_AUTHORITY = re.compile(
    r"(npm_config_)?cafile|(pip_)?cert|(\w+_)?cainfo|(\w+_)?ssl_cert_file|\w+_ca_(bundle|certs)",
    re.I,
)
_READ_FROM = re.compile(r"(pip_|uv_)?(find[_-]links|constraint)|(npm_config_)?nodedir", re.I)


@dataclass(frozen=True)
class ToolSettings:
    # What goes in a sandbox's home, by name.
    copies: Mapping[str, str]
    files: Files
    credentials: Sequence[Credential]
    destinations: Sequence[Destination]
    proxy_urls: Sequence[str]
    # By scheme, and "no" for the exceptions.
    proxies: Mapping[str, str]
    authorities: Sequence[Path]


def read_tool_settings(environ: Mapping[str, str], passed: Mapping[str, str]) -> ToolSettings:
    """`passed` is the part of the host's `environ` that a command gets."""
    home = Path(environ.get("HOME") or Path.home())
    copies, texts, hidden = {}, list[str](), []
    for name, (shared, own) in _sources(environ, home).items():
        found = {file: text for file in (*shared, *own) if (text := _read(file, environ))}
        texts += found.values()
        # A machine's own files are read where they are, unless they hold a credential.
        hidden += (
            its := [file for file, text in found.items() if without_credentials(text) != text]
        )
        if wanted := [text for file, text in found.items() if file in own or file in its]:
            merged = _WRITTEN_TO.sub("", without_credentials(_merged(name, wanted)))
            copies[name] = re.sub(r"(?<=[=\s\"'])~/", lambda _: f"{home}/", merged)
    texts += (f"{name}={it}\n" for name, it in passed.items() if names_a_registry(name))
    everything = "".join(texts)
    settings = [*_LINE.findall(everything), *passed.items()]
    proxy_urls = [_with_scheme(value) for name, value in settings if is_a_proxy(name) and value]
    registries = _LINE.sub(lambda line: "" if is_a_proxy(line[1]) else line[0], everything)
    authorities = authorities_in(settings, home)
    local = [Path(unquote(it)) for it in re.findall(r"file://(/[^\s\"']+)", everything)]
    readable = [*authorities, *_paths(settings, _READ_FROM, home), *local]
    return ToolSettings(
        copies,
        Files([it for it in readable if not home.is_relative_to(it)], hidden=hidden),
        list(dict.fromkeys(credentials_in(registries, _logins(environ, home)))),
        list(dict.fromkeys(destinations_in(" ".join((registries, *proxy_urls))))),
        proxy_urls,
        proxies_in(settings),
        authorities,
    )


def names_a_registry(variable: str) -> bool:
    tool = re.match(r"(?i:npm_config)|PIP|UV|YARN|PNPM|COREPACK|BUN|NVM|GO|CARGO|RUSTUP", variable)
    return bool(tool and _REGISTRY_VARIABLE.fullmatch(variable))


def _sources(environ: Mapping[str, str], home: Path) -> dict[str, tuple[list[Path], list[Path]]]:
    """Each file of a sandbox's home, with the machine's and the user's that it stands for."""

    def named(*variables: str, default: Path) -> Path:
        return next((Path(environ[it]) for it in variables if environ.get(it)), default)

    config = named("XDG_CONFIG_HOME", default=home / ".config")
    node = Path(shutil.which("node", path=environ.get("PATH")) or "/usr/bin/node").resolve()
    npmrc = named("npm_config_userconfig", "NPM_CONFIG_USERCONFIG", default=home / NPMRC)
    pip = [home / ".pip/pip.conf", config / "pip/pip.conf"]
    return {
        NPMRC: ([Path("/etc/npmrc"), node.parent.parent / "etc/npmrc"], [npmrc]),
        _PIP_CONF: (
            [Path("/etc/xdg/pip/pip.conf"), Path("/etc/pip.conf")],
            [*pip, named("PIP_CONFIG_FILE", default=pip[1])],
        ),
        ".config/uv/uv.toml": (
            [Path("/etc/uv/uv.toml")],
            [named("UV_CONFIG_FILE", default=config / "uv/uv.toml")],
        ),
        GO_ENV: ([], [named("GOENV", default=config / "go/env")]),
        ".cargo/config.toml": ([], [named("CARGO_HOME", default=home / ".cargo") / "config.toml"]),
        ".config/mise/config.toml": ([], [config / "mise/config.toml"]),
        ".tool-versions": ([], [home / ".tool-versions"]),
    }


def _read(file: Path, environ: Mapping[str, str]) -> str:
    try:
        text = _COMMENT.sub("", file.read_text("utf-8-sig", "replace")) + "\n"
    except OSError:
        return ""
    if not file.name.endswith("npmrc"):
        return text
    # npm fills these in itself, from variables that a sandbox does not get.
    return re.sub(r"\$\{(\w+)\??\}", lambda it: environ.get(it[1], ""), text)


def _merged(name: str, texts: Sequence[str]) -> str:
    """Later settings win."""
    if name == NPMRC:
        return "".join(texts)
    if name != _PIP_CONF or len(texts) == 1:
        return texts[-1]
    sections, merged = configparser.RawConfigParser(strict=False), io.StringIO()
    for text in texts:
        with suppress(configparser.Error):
            sections.read_string(text)
    sections.write(merged)
    return merged.getvalue()


def _logins(environ: Mapping[str, str], home: Path) -> dict[str, tuple[str, str]]:
    with suppress(OSError, netrc.NetrcParseError):
        hosts = netrc.netrc(environ.get("NETRC") or home / ".netrc").hosts
        return {host: (user, password or "") for host, (user, _, password) in hosts.items()}
    return {}


def _paths(settings: Sequence[tuple[str, str]], names: re.Pattern[str], home: Path) -> list[Path]:
    words: Iterator[str] = (
        re.sub("^~", lambda _: str(home), word)
        for name, value in settings
        if names.fullmatch(name)
        for word in ([value] if os.path.exists(value) else value.split())
    )
    return list(dict.fromkeys(Path(word) for word in words if word.startswith("/")))


def authorities_in(settings: Sequence[tuple[str, str]], home: Path) -> list[Path]:
    return _paths(settings, _AUTHORITY, home)


def proxies_in(settings: Sequence[tuple[str, str]]) -> dict[str, str]:
    proxies = {}
    for name, value in settings:
        if found := re.fullmatch(r"(?:npm_config_|pip_)?(https?|all|no)?[_-]?proxy", name.lower()):
            proxies[found[1] or "all"] = value if found[1] == "no" else _with_scheme(value)
    return {scheme: it for scheme, it in proxies.items() if scheme == "no" or urls_in(it)}


def _with_scheme(proxy: str) -> str:
    return proxy if "://" in proxy or ":" not in proxy else f"http://{proxy}"
