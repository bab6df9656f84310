"""The content of large files, kept by its hash as git-lfs keeps it."""

import os
import re
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from hashlib import sha1, sha256
from pathlib import Path
from typing import IO

# No pointer is as long, by its specification.
POINTER_BYTES = 1024
# A search for secrets holds the interpreter for as long as one takes.
_CHUNK_BYTES = 1024 * 1024
_POINTER = re.compile(
    r"\s*version https?://\S+\r?\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\r?\nsize ([0-9]+)\s*"
)


@dataclass(frozen=True)
class Pointer:
    """What a commit holds in the place of a large file."""

    oid: str
    size: int

    @classmethod
    def parse(cls, content: bytes) -> "Pointer | None":
        found = _POINTER.fullmatch(content.decode("latin-1"))
        return cls(found[1], int(found[2])) if found and int(found[2]) else None


def object_name(oid: str) -> str:
    """Under a repository's `lfs` directory."""
    return f"objects/{oid[:2]}/{oid[2:4]}/{oid}"


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.objects = path / "objects"
        self.objects.mkdir(parents=True, exist_ok=True)
        # So that Workspaces which are made at once download each file once.
        self.lock = threading.Lock()

    @property
    def is_empty(self) -> bool:
        return not any(self.objects.iterdir())

    def file(self, oid: str) -> Path:
        return self.path / object_name(oid)

    def has(self, pointer: Pointer) -> bool:
        file = self.file(pointer.oid)
        return file.is_file() and file.stat().st_size == pointer.size

    def add(self, oid: str, content: IO[bytes]) -> None:
        """A copy, and only if it is what `oid` says: it may come from an agent."""
        with tempfile.TemporaryDirectory(dir=self.path) as scratch:
            digest, fresh = sha256(), Path(scratch, oid)
            with fresh.open("wb") as file:
                for chunk in _chunks(content):
                    digest.update(chunk)
                    file.write(chunk)
            if digest.hexdigest() == oid:
                self.file(oid).parent.mkdir(parents=True, exist_ok=True)
                os.replace(fresh, self.file(oid))

    def read(self, pointer: Pointer) -> Iterator[bytes]:
        with self.file(pointer.oid).open("rb") as file:
            yield from _chunks(file)

    def blob_id(self, pointer: Pointer) -> str:
        """The id that its content would have in git."""
        digest = sha1(b"blob %d\0" % pointer.size)
        for chunk in self.read(pointer):
            digest.update(chunk)
        return digest.hexdigest()


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, _CHUNK_BYTES), b"")
