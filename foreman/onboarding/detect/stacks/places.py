"""Which project of a repository a check belongs to."""

from collections.abc import Callable, Sequence

from foreman.onboarding.detect.checks import Check
from foreman.onboarding.detect.folder import Folder
from foreman.onboarding.detect.stacks import compiled, node, python, ruby
from foreman.onboarding.detect.stacks.project import Project

# The first app is the one to start. Beside Rails or Django, Node only serves the assets.
STACKS: dict[str, Callable[[Folder, Sequence[Check]], Project | None]] = {
    "ruby": ruby.ruby,
    "python": python.python,
    "node": node.node,
    "go": compiled.go,
    "rust": compiled.rust,
    "maven": compiled.maven,
    "gradle": compiled.gradle,
}
# A project's folder and stack. A script may belong to no stack.
Place = tuple[str, str | None]


def places_in(folder: Folder) -> list[Place]:
    return [(folder.path, stack) for stack, find in STACKS.items() if find(folder, ())]


def place_of(check: Check, top: Folder) -> Place | None:
    """The project whose programs it runs, which may be in a folder above. None if there is none."""
    folder = top.at(check.command.directory)
    if not folder.names or folder.path.startswith(("..", "/")):
        return None
    while True:
        here = [stack for _, stack in places_in(folder)]
        if check.stack in here:
            return folder.path, check.stack
        if check.stack is None and here:
            return folder.path, "python" if "python" in here else here[0]
        if folder.path == ".":
            return (".", None) if check.is_a_script else None
        folder = folder.at("..")
