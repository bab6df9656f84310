"""Looking for secrets in commits: in each file that they add, its name, and their messages."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO

from foreman.git import history
from foreman.git.lfs import pointers
from foreman.git.lfs.store import Pointer
from foreman.git.mirror import Mirror
from foreman.model.secrets.known import Secrets, is_placeholder
from foreman.model.secrets.scanning import Hit, Scanner

# A search holds the interpreter, and so the heartbeat, until it ends.
_CHUNK_BYTES = 1024 * 1024


@dataclass(frozen=True)
class Leak:
    commit: str
    place: str
    hit: Hit

    def describe(self) -> str:
        return f"{self.hit.what} in {self.place}"


def find_leaks(
    mirror: Mirror,
    commits: Sequence[str],
    secrets: Secrets,
    allowed: Sequence[str] = (),
) -> list[Leak]:
    """Less whatever is in the commits that they are built on. In files that match the `allowed`
    globs, only `secrets` count."""
    scanner, added = Scanner(secrets), history.added_by(mirror, commits)
    large = pointers.stored(mirror, commits)
    hits = _scan(mirror, scanner, [*commits, *(it.blob for it in added)], large)
    fixtures = set(history.added_by(mirror, commits, allowed) if allowed and hits else ())
    leaks = [
        Leak(sha, f"the message of commit {sha[:10]}", hit)
        for sha in commits
        for hit in hits.get(sha, ())
    ]
    for it in added:
        counted = (hit for hit in hits.get(it.blob, ()) if hit.is_the_hosts or it not in fixtures)
        leaks += [Leak(it.commit, f"{it.path}, line {hit.line}", hit) for hit in counted]
        in_name = scanner.scan([os.fsencode(it.path)])
        leaks += [Leak(it.commit, f"the name of {it.path}", hit) for hit in in_name]
    contents = {blob: mirror.lfs.blob_id(pointer) for blob, pointer in large.items() if secrets}
    secrets = secrets | {blob: secrets[it] for blob, it in contents.items() if it in secrets}
    copies = [it for it in added if it.blob in secrets and it.blob not in hits]
    bases = history.parents_outside(mirror, commits) if leaks or copies else []
    held = _held(mirror, bases, {line for leak in leaks for line in _lines(leak.hit)})
    leaks = [leak for leak in leaks if not held.issuperset(_lines(leak.hit))]
    blobs = "".join(mirror.run("ls-tree", "-r", base) for base in bases if copies)
    whole = (it for it in copies if it.blob not in blobs)
    return leaks + [Leak(it.commit, it.path, Hit(secrets[it.blob], 1, (), True)) for it in whole]


def still_secret(mirror: Mirror, secrets: Secrets, bases: Collection[str]) -> Secrets:
    """Those that are no placeholder, and that none of `bases` holds."""
    real = [secret for secret in secrets if not is_placeholder(secret)]
    held = _held(mirror, bases, [secret for secret in real if "\n" not in secret])
    return {secret: secrets[secret] for secret in real if secret not in held}


def files_holding(
    mirror: Mirror, commits: Sequence[str], secrets: Secrets, *, but: Collection[str]
) -> set[str]:
    """Those to which one of `commits` gave one of `secrets`."""
    added = (
        [it for it in history.added_by(mirror, commits) if it.path not in but] if secrets else []
    )
    large = pointers.stored(mirror, commits) if added else {}
    hits = _scan(mirror, Scanner(secrets), (it.blob for it in added), large)
    return {it.path for it in added if any(hit.is_the_hosts for hit in hits.get(it.blob, ()))}


def _scan(
    mirror: Mirror, scanner: Scanner, objects: Iterable[str], large: Mapping[str, Pointer]
) -> dict[str, list[Hit]]:
    """A pointer in `large` counts as the content that it stands for."""
    found = {}
    if wanted := list(dict.fromkeys(objects)):
        with mirror.stream("cat-file", "--batch", stdin="\n".join([*wanted, ""])) as output:
            for sha in wanted:
                size = int(output.readline().split()[2])
                if hits := scanner.scan(_chunks(output, size)):
                    found[sha] = hits
                output.read(1)
    for sha in large.keys() & wanted:
        if hits := scanner.scan(mirror.lfs.read(large[sha])):
            found[sha] = hits
    return found


def _chunks(output: IO[bytes], size: int) -> Iterator[bytes]:
    for start in range(0, size, _CHUNK_BYTES):
        yield output.read(min(_CHUNK_BYTES, size - start))


def _lines(hit: Hit) -> list[str]:
    return [os.fsdecode(line) for piece in hit.pieces for line in piece.split(b"\n") if line]


def _held(mirror: Mirror, bases: Collection[str], lines: Collection[str]) -> set[str]:
    if not (bases and (patterns := [line for line in lines if "\0" not in line])):
        return set()
    # On stdin, since any user of the machine can read a command line.
    search = ("grep", "--no-color", "--no-line-number", "--no-column", "-ahoF", "-f", "-")
    found = mirror.run(*search, *bases, "--", stdin="\n".join(patterns), allow=(0, 1))
    matches = "\n".join(set(found.split("\n")))
    return {line for line in patterns if line in matches}
