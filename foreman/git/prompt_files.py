"""A repository's own instructions for its agents: the files in `.opsee/prompts/` at one commit."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from foreman.errors import BadInput
from foreman.resources import ROLE_TEXTS
from foreman.text import clip, decode, one_line, suggest

DIRECTORY = ".opsee/prompts"
MAX_BYTES = 100_000

# Runs git in the repository, and returns its output.
RunGit = Callable[..., str]


class BadPromptFile(BadInput):
    """Ignoring the file would leave an agent without what its team believes it was told."""


@dataclass(frozen=True)
class PromptFiles:
    """Plain text, by role. It is never rendered as a template."""

    replacing: dict[str, str] = field(default_factory=dict)
    appended: dict[str, str] = field(default_factory=dict)

    def text_for(self, role: str) -> str:
        first = self.replacing.get(role) or ROLE_TEXTS[role].read_text().strip()
        return "\n\n".join(filter(None, [first, self.appended.get(role)]))


def read_prompt_files(git: RunGit, sha: str) -> PromptFiles:
    found = PromptFiles()
    for path, mode, blob, size in _entries(git, sha):
        try:
            role, appends = _named(path)
            texts = found.appended if appends else found.replacing
            if role in texts:
                raise BadInput("another file there has this name, spelt differently. Keep one.")
            if not mode.startswith("100"):
                raise BadInput("it is a link or a submodule. Commit the text itself.")
            if int(size) > MAX_BYTES:
                raise BadInput(f"it is over {MAX_BYTES:,} bytes, which is too long for a prompt.")
            texts[role] = decode(os.fsencode(git("cat-file", "blob", blob))).strip()
        except BadInput as error:
            raise BadPromptFile(f"{clip(one_line(path), 200)}: {error}") from None
    return found


def _entries(git: RunGit, sha: str) -> Iterator[tuple[str, str, str, str]]:
    # The listing that the recipe is found by, so a mirror has it already.
    names = git("ls-tree", "-z", "--name-only", sha, "--", ".", ".opsee/").split("\0")
    if not (directories := [name for name in names if name.lower() == DIRECTORY]):
        return
    for entry in filter(None, git("ls-tree", "-rlz", sha, "--", *directories).split("\0")):
        facts, _, path = entry.partition("\t")
        mode, _, blob, size = facts.split()
        if not path.rpartition("/")[2].startswith("."):  # such as .gitkeep
            yield path, mode, blob, size


def _named(path: str) -> tuple[str, bool]:
    """The role, and whether the file adds to its text."""
    if not (name := re.sub("[ _]", "-", path[len(DIRECTORY) + 1 :].lower())):
        raise BadInput("it must be a directory, and not a file or a link.")
    known = {f"{it}{end}": it for end in (".md", ".append.md") for it in ROLE_TEXTS}
    if name in known:
        return known[name], name.endswith(".append.md")
    raise BadInput(
        "it matches no role. A file there is named ROLE.md or ROLE.append.md. "
        + suggest(name.rpartition("/")[2].partition(".")[0], ROLE_TEXTS)
    )
