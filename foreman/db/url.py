"""What a database URL means. Unless it says otherwise, a server elsewhere must prove its name."""

import os
import ssl
from collections.abc import Mapping
from pathlib import Path

from psycopg.pq import Conninfo
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from foreman.errors import BadInput
from foreman.model.fleet.endpoint import is_loopback


def parse_url(url: str) -> URL:
    unreadable = "The database URL cannot be read. See OPSEE_DATABASE_URL"
    try:
        parsed = make_url(url).set(drivername="postgresql+psycopg")
    except (ArgumentError, ValueError):
        raise BadInput(f"{unreadable}.") from None
    if "@" in (parsed.host or ""):  # the driver's error would quote the rest of the password
        raise BadInput(f"{unreadable}, and write an @ in its password as %40.")
    known = {option.keyword.decode() for option in Conninfo.get_defaults()}
    if unknown := sorted(set(parsed.query) - known):
        raise BadInput(f'{unreadable}: Postgres has no option "{unknown[0]}".')
    return parsed


def tls_options(url: URL) -> dict[str, str]:
    """What to tell libpq besides the URL. Left alone, it takes any certificate, or none."""
    options = {"sslmode": "verify-full"} if needs_verifying(url, os.environ) else {}
    if (options or url.query.get("sslmode") == "verify-full") and "sslrootcert" not in url.query:
        options["sslrootcert"] = _authorities()
    return options


def needs_verifying(url: URL, environ: Mapping[str, str]) -> bool:
    given = url.normalized_query
    if "sslmode" in given:
        return False
    if {"sslrootcert", "sslcert", "service"} & given.keys() or environ.get("PGSERVICE"):
        return True
    hosts = given.get("host") or [url.host or environ.get("PGHOST", "")]
    addresses = given.get("hostaddr") or [environ.get("PGHOSTADDR", "")]
    return not all(map(_is_this_machine, ",".join([*hosts, *addresses]).split(",")))


def _is_this_machine(host: str) -> bool:
    """No host is the default socket. SQLAlchemy allows `host=NAME:PORT`."""
    name = host.partition(":")[0] if host.count(":") == 1 else host
    return not name or name.startswith(("/", "@")) or is_loopback(name)


def _authorities() -> str:
    """libpq's usual file, or else the system's. Its own word for that needs version 16."""
    usual = os.environ.get("PGSSLROOTCERT") or os.path.expanduser("~/.postgresql/root.crt")
    if usual == "system" or not Path(usual).exists():
        return ssl.get_default_verify_paths().cafile or usual
    return usual
