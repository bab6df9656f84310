"""What the Foreman needs to know of a `.env` file that a host supplies. It is copied unchanged."""


def is_dotenv(name: str) -> bool:
    return ".env" in name.lower()


def saved_for_windows(content: bytes) -> bool:
    return b"\r" in content or content.startswith("\ufeff".encode())
