"""Which certificate the gateway shows to whom."""

import ssl
import tempfile
import time
from contextlib import suppress

from foreman.api.fleet_authority import addresses_of, authority_of
from foreman.api.tls import certificate_files, names_a_certificate
from foreman.errors import BadInput
from foreman.home import Home
from foreman.model.fleet.endpoint import Endpoint
from foreman.model.fleet.invite import AUTHORITY_NAME, FLEET_NAME
from foreman.settings import Settings

_DAYS = 90
_RENEW_AFTER_SECONDS = 30 * 86_400


class Certificates:
    def __init__(self, home: Home, settings: Settings, endpoint: Endpoint) -> None:
        self._home, self._settings, self._endpoint = home, settings, endpoint
        self._authority = authority_of(home)
        self._of_authority = self._loaded(self._authority.pair)
        self._renew()
        self._configured = self._read_configured() if names_a_certificate(settings) else None
        # For a handshake whose client has yet to say which it wants.
        self.by_name = self._loaded(self._authority.pair)
        self.by_name.sni_callback = self._choose

    def own(self) -> ssl.SSLContext:
        if abs(time.time() - self._renewed_at) > _RENEW_AFTER_SECONDS:
            self._renew()
        return self._own

    def _choose(
        self, connection: ssl.SSLSocket | ssl.SSLObject, name: str | None, _: object
    ) -> None:
        if name == AUTHORITY_NAME:
            connection.context = self._of_authority
        elif name == FLEET_NAME or not self._configured:
            connection.context = self.own()
        else:
            # Read each time, so that a renewed one needs no restart.
            with suppress(BadInput, OSError):  # half replaced: the last good pair stays
                self._configured = self._read_configured()
            connection.context = self._configured

    def _renew(self) -> None:
        here = [it.host for it in addresses_of(self._endpoint)]
        names = dict.fromkeys([FLEET_NAME, *here, "localhost", "127.0.0.1"])
        self._own = self._loaded(self._authority.issue(names, _DAYS))
        self._renewed_at = time.time()

    def _read_configured(self) -> ssl.SSLContext:
        context = _context()
        context.load_cert_chain(*certificate_files(self._home, self._settings), password="")
        return context

    def _loaded(self, pair: bytes) -> ssl.SSLContext:
        context = _context()
        # ssl reads only files.
        with tempfile.NamedTemporaryFile(dir=self._home.secrets, buffering=0) as file:
            file.write(pair)
            context.load_cert_chain(file.name)
        return context


def _context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["h2", "postgresql"])
    return context
