"""Settings, from `OPSEE_*` variables and then `$OPSEE_HOME/config.toml`."""

import tomllib
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any

from foreman.errors import BadInput
from foreman.text import decode, suggest


@dataclass(frozen=True)
class Settings:
    """A number has a `range`, and a URL has `prefixes`. One with a `separator` holds several
    values, which in the file may be a list."""

    database_url: str = field(
        default="", metadata={"prefixes": ("postgresql://", "postgres://", "postgresql+psycopg://")}
    )
    broker_url: str = field(
        default="", metadata={"prefixes": ("redis://", "rediss://", "redis+socket://")}
    )
    bundled_servers: bool = False
    lease_seconds: float = field(default=20.0, metadata={"range": (2, 3600)})
    slots: int = field(default=8, metadata={"range": (1, 1024)})
    attempt_retries: int = field(default=2, metadata={"range": (0, 100)})
    gate_retries: int = field(default=3, metadata={"range": (0, 100)})
    retry_backoff_seconds: float = field(default=30.0, metadata={"range": (0, 300)})
    gate_timeout_seconds: float = field(default=900.0, metadata={"range": (1, 86_400)})
    checkpoint_seconds: float = field(default=10.0, metadata={"range": (0.1, 3600)})
    checkpoint_megabytes: float = field(default=64.0, metadata={"range": (0.01, 512)})
    install_cache_megabytes: int = field(default=5000, metadata={"range": (0, 10_000_000)})
    app_ready_seconds: float = field(default=120.0, metadata={"range": (1, 3600)})
    red_base_seconds: float = field(default=600.0, metadata={"range": (0, 86_400)})

    host_labels: str = field(default="", metadata={"separator": ","})
    min_free_disk_mb: int = field(default=1024, metadata={"range": (0, 10_000_000)})
    gates_at_once: int = field(default=0, metadata={"range": (0, 1024)})
    browser: str = ""
    playwright_mcp: str = ""
    signing_key: str = ""
    ssh_address: str = ""

    breaker_defects: int = field(default=10, metadata={"range": (0, 100_000)})
    breaker_failures: int = field(default=5, metadata={"range": (0, 100_000)})
    breaker_paused_seconds: float = field(default=21_600.0, metadata={"range": (0, 30 * 86_400)})
    digest_at: str = ""
    repair_cap: int = field(default=3, metadata={"range": (0, 100)})
    watch_seconds: float = field(default=5.0, metadata={"range": (0.1, 3600)})
    workspace_retention_days: float = field(default=3.0, metadata={"range": (0, 3650)})
    checkpoint_retention_days: float = field(default=14.0, metadata={"range": (0, 3650)})
    transcript_retention_days: float = field(default=30.0, metadata={"range": (0, 3650)})

    api_url: str = ""
    api_token: str = field(default="", repr=False)
    api_ca_file: str = ""
    api_tls_cert: str = ""
    api_tls_key: str = ""
    api_calls_per_minute: int = field(default=1200, metadata={"range": (1, 1_000_000)})
    sandbox: bool = True
    sandbox_read: str = field(default="", metadata={"separator": ":"})
    sandbox_write: str = field(default="", metadata={"separator": ":"})
    sandbox_network: str = field(default="", metadata={"separator": ","})
    pass_env: str = field(default="", metadata={"separator": ","})

    flower_password: str = field(default="", repr=False)
    notify_urls: str = field(default="", repr=False, metadata={"separator": " "})
    otlp_endpoint: str = field(default="", metadata={"prefixes": ("http://", "https://")})


def load_settings(config_file: Path, environ: Mapping[str, str]) -> Settings:
    known = {it.name: it for it in fields(Settings)}
    given: dict[str, tuple[str, str]] = {}
    for written, value in _read(config_file).items():
        name = written.lower().replace("-", "_")
        if isinstance(value, dict):
            raise BadInput(f"{config_file} has no tables such as [{written}]: only name = value.")
        if name not in known:
            raise BadInput(f'{config_file}: unknown setting "{written}". {suggest(name, known)}')
        if name in given:
            raise BadInput(f'{config_file}: "{written}" is set twice.')
        where = f"{config_file}: {written}"
        given[name] = where, _as_text(known[name], value, where)
    for name in known:
        variable = f"OPSEE_{name.upper()}"
        if environ.get(variable):
            given[name] = variable, environ[variable]
    settings = Settings(
        **{
            name: _convert(known[name], value.strip(), where)
            for name, (where, value) in given.items()
        }
    )
    if settings.pass_env or settings.sandbox_network:  # few have them, and every command comes here
        from foreman.model.fleet.network import read_sandbox_network
        from foreman.model.secrets.environment import read_pass_env

        read_pass_env(settings.pass_env)
        read_sandbox_network(settings.sandbox_network)
    return settings


def _read(config_file: Path) -> dict[str, object]:
    if not config_file.exists():
        return {}
    try:
        return tomllib.loads(decode(config_file.read_bytes()))
    except OSError as error:
        raise BadInput(f"Cannot read {config_file}: {error.strerror}.") from None
    except BadInput as error:
        raise BadInput(f"{config_file}: {error}") from None
    except tomllib.TOMLDecodeError as error:
        raise BadInput(
            f"{config_file}: {error}. Write each setting once, like slots = 4 or "
            'digest_at = "07:00", with no curly quotes or no-break spaces.'
        ) from None


def _as_text(setting: Field[Any], value: object, where: str) -> str:
    if not isinstance(value, list):
        return str(value)
    separator: str | None = setting.metadata.get("separator")
    if separator is None:
        raise BadInput(f"{where} takes one value, not a list.")
    if not all(isinstance(item, str) for item in value):
        raise BadInput(f"{where} must be a list of text, each item in quotes.")
    return separator.join(value)


def _convert(setting: Field[Any], text: str, where: str) -> Any:
    kind: type = type(setting.default)
    if kind is str:
        prefixes = setting.metadata.get("prefixes", "")
        # The value stays out of the message: a URL may hold a password.
        if text and not text.startswith(prefixes):
            raise BadInput(f"{where} must start with {' or '.join(prefixes)}")
        return text
    if kind is bool:
        if text.lower() not in ("true", "false", "1", "0"):
            raise BadInput(f'{where} must be true or false, not "{text}".')
        return text.lower() in ("true", "1")
    low, high = setting.metadata["range"]
    try:
        if low <= (number := kind(text)) <= high:
            return number
    except ValueError:
        pass
    wanted = "a whole number" if kind is int else "a number"
    raise BadInput(f'{where} must be {wanted} from {low} to {high}, not "{text}".')
