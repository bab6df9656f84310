"""What `.gitattributes` says of a file."""

from collections.abc import Iterable

from foreman.git.mirror import Mirror


def attribute_at(mirror: Mirror, sha: str, name: str, paths: Iterable[str]) -> dict[str, str]:
    """Its value in that commit, for each of `paths` that has one."""
    asked = "".join(f"{path}\0" for path in paths)
    with mirror.index_of(sha) as env:
        query = ("check-attr", "--cached", "-z", "--stdin", name)
        return parse_attribute(mirror.git.local(*query, env=env, stdin=asked))


def parse_attribute(listing: str) -> dict[str, str]:
    words = listing.split("\0")
    values = zip(words[::3], words[2::3], strict=False)
    return {path: value for path, value in values if value not in ("unspecified", "unset", "set")}
