"""The credential boundary: what of the host's environment a turn, a Gate or an install sees."""

import re
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase

from foreman.errors import BadInput
from foreman.model.secrets import known

_FLEET_SECRETS = {
    "OPSEE_API_TOKEN",
    "OPSEE_DATABASE_URL",
    "OPSEE_BROKER_URL",
    "OPSEE_FLOWER_PASSWORD",
    "OPSEE_NOTIFY_URLS",
    "OTEL_EXPORTER_OTLP_HEADERS",
    "PGPASSWORD",
}
_CODE_HOST_SECRETS = {
    "GH_TOKEN",
    "GITHUB_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GITLAB_TOKEN",
    "GITLAB_ACCESS_TOKEN",
    "GLAB_TOKEN",
    "CI_JOB_TOKEN",
    "GITEA_TOKEN",
    "FORGEJO_TOKEN",
    "LINEAR_API_KEY",
}
_VENDOR_SECRETS = {
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CODEX_API_KEY",
    "CODEX_ACCESS_TOKEN",
    "OPENAI_API_KEY",
    "OPENCODE_API_KEY",
    "OPENCODE_AUTH_CONTENT",
    "OPENCODE_CONSOLE_TOKEN",
    "OPENCODE_SERVER_PASSWORD",
    "OPENROUTER_API_KEY",
}
_SECRETS = _FLEET_SECRETS | _CODE_HOST_SECRETS | _VENDOR_SECRETS

_HARMLESS = re.compile(
    r"""PATH | HOME | USER | LOGNAME | SHELL | TERM | COLORTERM | NO_COLOR | TMPDIR | CI | EMAIL
    | GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL) | GIT_CONFIG_NOSYSTEM | XDG_(CONFIG|DATA|CACHE|STATE)_HOME
    | TZ | TZDIR | LANG | LANGUAGE | LC_\w+ | LOCALE_ARCHIVE
    | (?i: (https?|ftp|all|no)_proxy )
    | (NIX_)?SSL_CERT_(FILE|DIR) | \w+_CA_BUNDLE | \w+_CA_CERTS | GIT_SSL_CA(INFO|PATH)
    | PYTHON\w+ | (PIP|PIPX|PIPENV|PYENV|UV|POETRY|PDM|CONDA|MAMBA)_\w+
    | (NODE|NVM|FNM|VOLTA|YARN|PNPM|COREPACK|BUN|DENO)_\w+ | (?i: npm_config_\w+ )
    | (MISE|ASDF|RBENV|SDKMAN|RUSTUP|RUST|CARGO|CGO|DOTNET|PKG_CONFIG)_\w+ | RUSTFLAGS
    | GO(ROOT|PATH|BIN|CACHE|MODCACHE|ENV|FLAGS|PROXY|PRIVATE|NOPROXY|SUMDB|NOSUMDB|TOOLCHAIN)
    | (JAVA|M2|MAVEN|GRADLE|GRADLE_USER|ANDROID|GEM)_HOME | ANDROID_SDK_ROOT | GEM_PATH
    | (JAVA|MAVEN|GRADLE)_OPTS | JAVA_TOOL_OPTIONS | PLAYWRIGHT_(BROWSERS_PATH|MCP_SANDBOX)
    | CC | CXX | (C|CXX|CPP|LD|MAKE)FLAGS | (LD_)?LIBRARY_PATH | CPATH""",
    re.VERBOSE,
)
_PUBLIC_KEYS = "COREPACK_INTEGRITY_KEYS"
_PATTERN = re.compile(r"[A-Za-z_*][A-Za-z0-9_*]*")
# No secrets in themselves, but each leads to one, or would choose another identity.
_POINTERS = re.compile(
    r"OPSEE_.*|PGPASSFILE|CLAUDE_CONFIG_DIR|CODEX_HOME|CLAUDECODE|CLAUDE_CODE_ENTRYPOINT"
    r"|GIT_ASKPASS|GIT_CONFIG_(COUNT|PARAMETERS|KEY_\d+|VALUE_\d+)"
)
# Set when the host was started from a git hook or alias. They would aim git at that repository.
_GIT_LOCATION = re.compile(
    r"GIT_(DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|OBJECT_DIRECTORY|NAMESPACE|PREFIX|CONFIG"
    r"|ALTERNATE_OBJECT_DIRECTORIES)"
)
# Redacting anything shorter would shred ordinary words.
_SHORTEST_SECRET = 6


def without_git_location(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environ.items() if not _GIT_LOCATION.fullmatch(name)}


def read_pass_env(written: str) -> list[str]:
    """Names, in which `*` stands for anything."""
    names = re.findall(r"[^,\s]+", written)
    for name in names:
        if not _PATTERN.fullmatch(name):
            # Not echoed: the likeliest mistake is NAME=value.
            raise BadInput("pass_env takes only the names of variables, such as DB_URL or AWS_*.")
        if not may_be_passed(name, ()):
            raise BadInput(f"pass_env cannot pass {name}: it is the fleet's, and never an agent's.")
    return names


def may_be_passed(name: str, key_variables: Collection[str]) -> bool:
    is_ours = name in _SECRETS or name in key_variables
    return not (is_ours or _POINTERS.fullmatch(name) or _GIT_LOCATION.fullmatch(name))


def untrusted_environment(
    environ: Mapping[str, str], key_variables: Collection[str], pass_env: Collection[str]
) -> dict[str, str]:
    return {
        name: value
        for name, value in environ.items()
        if may_be_passed(name, key_variables)
        and (_is_harmless(name) or any(fnmatchcase(name, it) for it in pass_env))
    }


def _is_harmless(name: str) -> bool:
    return name == _PUBLIC_KEYS or bool(
        _HARMLESS.fullmatch(name) and not known.names_a_secret(name)
    )


def secret_values(environ: Mapping[str, str], key_variables: Collection[str]) -> known.Secrets:
    """What must never be stored or pushed."""
    declared = {
        value: f"the value of the host's {name}"
        for name in (*_SECRETS, *key_variables)
        if len(value := environ.get(name, "").strip()) >= _SHORTEST_SECRET
    }
    return known.longest_first(known.in_variables(environ) | declared)
