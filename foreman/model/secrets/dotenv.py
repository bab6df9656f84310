"""What the Foreman needs to know of a `.env` file that a host supplies. It is copied unchanged."""

from io import StringIO

from dotenv.parser import parse_stream


def is_dotenv(name: str) -> bool:
    return ".env" in name.lower()


def assignments(text: str) -> list[tuple[str, str]]:
    """With quotes and escapes read, and no variable expanded. A name may come more than once."""
    return [(it.key, it.value) for it in parse_stream(StringIO(text)) if it.key and it.value]


def saved_for_windows(content: bytes) -> bool:
    return b"\r" in content or content.startswith("\ufeff".encode())
