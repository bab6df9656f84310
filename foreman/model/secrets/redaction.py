"""Taking secrets out of output before it is stored or shown."""

import re
from collections.abc import Iterable

from foreman.model.secrets.shapes import (
    KEY_HEADER,
    TOKEN,
    URL_PASSWORD,
    Span,
    encoded_keys,
    key_lines,
)

REDACTED = "[redacted]"
# In a restored file. It counts as a secret itself, so that the file is not pushed with a gap.
LOST_SECRET = "[redacted-from-the-checkpoint]"

# What `grep --color` puts inside a word, as it is and as JSON spells it.
_COLOUR = re.compile(r"(?:\x1b|\\(?<!\\\\)u001b)\[[0-9;]*[mK]")
_BEARER = re.compile(r"(?:Bearer|bearer|BEARER) [\w.~+/-]{20,}=*", re.ASCII)
# An encrypted key's headers and the blank line after them, with one to spare.
_MOST_LINES_WITHOUT_KEY = 5


def redact(text: str, secrets: Iterable[str]) -> str:
    """Without these secrets, any private key, or anything in the shape of a well-known token."""
    return Redactor(secrets)(text)


class Redactor:
    """For one stream, a line at a time. It remembers being inside a private key."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = tuple(secrets)
        self._lines_left = 0
        self._begun = False

    def __call__(self, text: str) -> str:
        if "\x1b" not in text and "u001b" not in text:
            return self._redact(text)
        # Whatever shows the text takes its colours out, which could join a secret up again.
        safe = self._redact(_COLOUR.sub("", text))
        coloured = self._without_values(text)
        return coloured if _COLOUR.sub("", coloured) == safe else safe

    def _redact(self, text: str) -> str:
        return self._without_values(self._without_keys(text))

    def _without_values(self, text: str) -> str:
        for secret in (*(key[0] for key in encoded_keys(text)), *self._secrets):
            text = text.replace(secret, REDACTED)
        text = URL_PASSWORD.sub(rf"\1{REDACTED}@", text)
        return _BEARER.sub(REDACTED, TOKEN.sub(REDACTED, text))

    def _without_keys(self, text: str) -> str:
        spans: list[Span] = []
        if self._lines_left:
            spans, goes_on = key_lines(text, 0, begun=self._begun)
            self._begun = self._begun or bool(spans)
            self._lines_left = (self._lines_left - (not spans)) * goes_on
        for header in KEY_HEADER.finditer(text):
            more, goes_on = key_lines(text, header.end())
            spans += more
            self._begun, self._lines_left = bool(more), _MOST_LINES_WITHOUT_KEY * goes_on
        edges = [0, *(edge for span in spans for edge in span), len(text)]
        return REDACTED.join(text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))
