"""Where a plan lies, and what lies beside it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from foreman.text import clip, one_line

# As much of a core idea as a prompt holds.
_IDEA_CHARS = 20_000
# The folders in which Kiro and OpenSpec keep each feature, and what every plan's path may end in.
_FEATURES = re.compile(r"(?<![^/])(\.kiro/specs|openspec/changes)/")
_USUAL = re.compile(r"(^|/)((\.taskmaster/)?tasks/tasks|tasks|(\.beads/)?issues)$", re.IGNORECASE)


@dataclass(frozen=True)
class File:
    path: str
    content: bytes = b""
    pushed: bool = False  # it is on the default branch, so an agent finds it at its path


@dataclass(frozen=True)
class Source:
    path: str = ""  # from the top of its checkout; empty for stdin
    files: Sequence[File] = ()  # of a plan that is a folder
    specs: Sequence[File] = ()
    tag: str = ""  # Task Master's current one

    @property
    def name(self) -> str:
        """What tells this plan from the repository's others, such as its feature's folder."""
        return _USUAL.sub("", _FEATURES.sub("", re.sub(r"\.(md|jsonl?)$", "", self.path)))

    @property
    def is_feature(self) -> bool:
        return bool(_FEATURES.search(self.path))


def with_spec(idea: str, source: Source) -> tuple[str, list[str]]:
    """The core idea, pointing at the spec, and a warning if some of that is out of reach."""
    parts, warnings = [idea], []
    if pushed := [f"`{one_line(it.path)}`" for it in source.specs if it.pushed]:
        parts.insert(0, f"The spec of this plan is in the repository: {', '.join(pushed)}.")
    if others := [it for it in source.specs if not it.pushed]:
        share = max(_IDEA_CHARS - sum(map(len, parts)), 0) // len(others) - 200
        texts = {it.path: it.content.decode("utf-8-sig", "replace").strip() for it in others}
        parts += [
            f"A copy of `{one_line(path)}`, from the spec of this plan:\n\n"
            + clip("\n".join(text.replace("\0", "").splitlines()), max(share, 1))
            for path, text in texts.items()
        ]
        if cut := [path for path, text in texts.items() if len(text) > share]:
            warnings.append(
                f"Agents get only the start of {', '.join(cut)}. For them to read all of the spec, "
                "push it to the default branch and submit the plan again."
            )
    return "\n\n".join(filter(None, parts)), warnings
