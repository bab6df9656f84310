"""What a stack says of the project in one folder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from foreman.onboarding.detect.checks import Check


@dataclass(frozen=True)
class Project:
    install: str
    # By Gate, what to try where CI says nothing, best first.
    usual: Mapping[str, Sequence[str]]
    start: str | None = None
    # What runs a check's command with the project's own programs.
    line: Callable[[Check], str] = lambda check: check.command.text
    # A script in its folder, which a Gate sources first.
    activate: str | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    # Where the install runs, if not in the project's own folder.
    installed_from: str | None = None
