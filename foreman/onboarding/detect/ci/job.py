"""A CI job, whichever service runs it."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from foreman.onboarding.detect.shell import Command

# Of the variables for a whole pipeline, most are for the service. These change what a check does.
_FOR_CHECKS = re.compile(
    r"RUST(DOC)?FLAGS|(RAILS|RACK|NODE|APP)_ENV|NODE_OPTIONS|DJANGO_\w+|PYTHON(PATH|WARNINGS)"
    r"|CGO_ENABLED|GOEXPERIMENT|TZ"
)
_FOR_THE_RUNNER = re.compile(
    r".*(COLOR|CACHE|PROXY|_VERSION|PATH|HOME|TOKEN|BACKTRACE).*|CI|LANG|(GIT|PIP|UV|DEBIAN)_.*"
)


@dataclass(frozen=True)
class Job:
    file: str
    name: str
    commands: Sequence[Command]
    # The steps that are given a secret, and whether all the others are too.
    with_secrets: Sequence[Command] = ()
    shares_secrets: bool = False
    services: Sequence[str] = ()


def literal(variables: Mapping[str, object]) -> dict[str, str]:
    texts = {name: it or "" for name, it in variables.items() if re.fullmatch(r"\w+", name)}
    return {name: it for name, it in texts.items() if isinstance(it, str) and "$" not in it}


def carried(shared: Mapping[str, str], own: Mapping[str, str]) -> tuple[str, ...]:
    """The variables that go with a command. Addresses are of servers that only CI has."""
    return tuple(
        f"{name}={shlex.quote(value)}"
        for name, value in {**shared, **own}.items()
        if _FOR_CHECKS.fullmatch(name) or (name in own and not _FOR_THE_RUNNER.fullmatch(name))
        if value and not re.search(r"://|localhost|127\.0|^/|\n", value)
        if not re.search(r"HOST|PORT$", name)
    )
