"""The certificate that the settings name, for the API and for the Dashboard and Flower."""

import ssl
from pathlib import Path

from foreman.errors import BadInput
from foreman.home import Home
from foreman.model.fleet.endpoint import Endpoint
from foreman.settings import Settings


def names_a_certificate(settings: Settings) -> bool:
    return bool(settings.api_tls_cert or settings.api_tls_key)


def certificate_files(
    home: Home, settings: Settings, rule: str = "The API has half of a pair."
) -> tuple[Path, Path]:
    """The chain and its key, once they are known to be a pair."""
    if not (settings.api_tls_cert and settings.api_tls_key):
        raise BadInput(
            f"{rule} Name its certificate and key in OPSEE_API_TLS_CERT and OPSEE_API_TLS_KEY."
        )
    chain, key = (
        home.path / Path(written).expanduser()
        for written in (settings.api_tls_cert, settings.api_tls_key)
    )
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(chain, key, password="")
    except OSError as error:
        raise BadInput(
            f"{chain} and {key} must be a PEM certificate and its unencrypted key: {error.strerror}"
        ) from None
    return chain, key


def web_certificate(home: Home, settings: Settings, endpoint: Endpoint) -> tuple[Path, Path] | None:
    """None on loopback, the only place where a secret may travel in the clear."""
    if endpoint.is_loopback:
        return None
    rule = f"{endpoint} is not on loopback, so it is served only with TLS."
    return certificate_files(home, settings, rule)
