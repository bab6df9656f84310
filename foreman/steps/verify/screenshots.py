"""Taking a screenshot out of the Verifier's directory, on a path that an agent gave."""

from pathlib import Path

import structlog

from foreman.model.verdict import Screenshot

log = structlog.get_logger()

MAX_BYTES = 10 * 1024 * 1024
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}


def take_out(directory: Path, name: str | None) -> Screenshot | None:
    """`directory` was resolved before the agent ran in it."""
    try:
        return _read(directory, directory / name) if name else None
    except (OSError, ValueError, RuntimeError) as refusal:
        log.warning("screenshot.refused", name=name, reason=str(refusal))
        return None


def _read(directory: Path, path: Path) -> Screenshot:
    if path.is_symlink() or not path.resolve().is_relative_to(directory) or not path.is_file():
        raise ValueError("it is not a file in the Verifier's directory")
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError("it is over 10 MB")
    for signature, media_type in _SIGNATURES.items():
        if content.startswith(signature):
            return Screenshot(media_type, content)
    raise ValueError("it is neither a PNG nor a JPEG")
