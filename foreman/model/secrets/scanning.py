"""Finding secrets in content that is about to be published."""

import base64
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from urllib.parse import quote

from foreman.model.secrets.known import Secrets, is_placeholder
from foreman.model.secrets.shapes import TOKEN, encoded_keys, private_keys

# Chunks are searched with this much of the one before, which is more than any key takes.
_OVERLAP_BYTES = 32 * 1024
_SHORTEST_BASE64 = 12
_MADE_UP = re.compile(r"[xX]{8}|0{12}|(?i:example|placeholder|your[-_])")


@dataclass(frozen=True)
class Hit:
    what: str
    line: int
    # One value, or the lines of a key. Whoever holds them all has the secret already.
    pieces: tuple[bytes, ...] = field(repr=False)
    is_the_hosts: bool = False


class Scanner:
    def __init__(self, secrets: Secrets) -> None:
        real = {secret: what for secret, what in secrets.items() if not is_placeholder(secret)}
        self._spellings = {it: what for secret, what in real.items() for it in _spellings(secret)}

    def scan(self, chunks: Iterable[bytes]) -> list[Hit]:
        """Each secret once, at its first place."""
        hits: dict[tuple[bytes, ...], Hit] = {}
        before, first_line = b"", 1
        for chunk in chunks:
            content = before + chunk
            for what, at, pieces, is_the_hosts in self._find(content):
                if pieces not in hits:
                    line = first_line + content.count(b"\n", 0, at)
                    hits[pieces] = Hit(what, line, pieces, is_the_hosts)
            before = content[-_OVERLAP_BYTES:]
            first_line += content.count(b"\n", 0, len(content) - len(before))
        return list(hits.values())

    def _find(self, content: bytes) -> Iterator[tuple[str, int, tuple[bytes, ...], bool]]:
        for spelling, what in self._spellings.items():
            if (at := content.find(spelling)) >= 0:
                yield what, at, (spelling,), True
        text = content.decode("latin-1")  # a character for each byte, so that positions agree
        for at, lines in private_keys(text):
            yield "a private key", at, tuple(line.encode() for line in lines), False
        for key in encoded_keys(text):
            yield "a private key", key.start(), (key[0].encode(),), False
        for token in TOKEN.finditer(text):
            if not _MADE_UP.search(token[0]):
                yield "an access token", token.start(), (token[0].encode(),), False


def _spellings(secret: str) -> Iterator[bytes]:
    """As it is, in a URL, and in base64 at each of its three alignments."""
    raw = secret.encode(errors="surrogateescape")
    yield from (raw, quote(raw, safe="").encode())
    for skipped in range(3):
        whole_groups = raw[skipped : len(raw) - (len(raw) - skipped) % 3]
        if len(encoded := base64.b64encode(whole_groups)) >= _SHORTEST_BASE64:
            yield encoded
