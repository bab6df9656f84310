"""The credential boundary: what of the host's environment a turn, a Gate or an install sees."""

import re
from collections.abc import Collection, Mapping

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

# No secrets in themselves, but each leads to one, or would choose another identity.
_POINTERS = re.compile(
    r"OPSEE_.*|PGPASSFILE|CLAUDE_CONFIG_DIR|CODEX_HOME|CLAUDECODE|CLAUDE_CODE_ENTRYPOINT"
    r"|SSH_AUTH_SOCK|GIT_ASKPASS|GIT_CONFIG_(COUNT|PARAMETERS|KEY_\d+|VALUE_\d+)"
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


def untrusted_environment(
    environ: Mapping[str, str], key_variables: Collection[str]
) -> dict[str, str]:
    return {
        name: value
        for name, value in without_git_location(environ).items()
        if name not in _SECRETS and name not in key_variables and not _POINTERS.fullmatch(name)
    }


def secret_values(environ: Mapping[str, str], key_variables: Collection[str]) -> known.Secrets:
    """What must never be stored or pushed."""
    declared = {
        value: f"the value of the host's {name}"
        for name in (*_SECRETS, *key_variables)
        if len(value := environ.get(name, "").strip()) >= _SHORTEST_SECRET
    }
    return known.longest_first(known.in_variables(environ) | declared)
