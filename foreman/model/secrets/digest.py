"""What is stored in place of a secret that the fleet made."""

from hashlib import sha256


def digest_of(secret: str) -> str:
    # A fast hash is enough: 128 random bits or more cannot be guessed at any speed.
    return sha256(secret.encode(errors="replace")).hexdigest()
