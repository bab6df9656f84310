"""Taking a screenshot out of the Verifier's directory, on a path that an agent gave."""

import os
from pathlib import Path

import structlog

from foreman.model.checks.verdict import Screenshot
from foreman.untrusted import UntrustedDirectory

log = structlog.get_logger()

MAX_BYTES = 10 * 1024 * 1024
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}


def take_out(directory: Path, name: str | None) -> Screenshot | None:
    """`directory` was resolved before the agent ran in it."""
    try:
        return _read(directory, directory / name) if name else None
    except (OSError, ValueError) as refusal:
        log.warning("screenshot.refused", name=name, reason=str(refusal))
        return None


def _read(directory: Path, path: Path) -> Screenshot:
    with UntrustedDirectory(directory).open(os.path.relpath(path, directory)) as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError("it is over 10 MB")
    for signature, media_type in _SIGNATURES.items():
        if content.startswith(signature):
            return Screenshot(media_type, content)
    raise ValueError("it is neither a PNG nor a JPEG")
