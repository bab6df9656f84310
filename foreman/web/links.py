"""The link that `up` prints, which signs in to the Dashboard or to Flower."""

from foreman.home import Home

PARAMETER = "token"


def link(home: Home, service: str, address: str) -> str:
    """The same one until it has been used."""
    return f"http://{address}/?{PARAMETER}={home.secret(secret_name(service))}"


def secret_name(service: str) -> str:
    return f"{service}-link"
