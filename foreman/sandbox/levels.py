"""Finding the strongest confinement that works on this machine, by trying each."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from foreman.guard.lease import Lease
from foreman.guard.program import now
from foreman.guard.running import Command, LaunchFailed, run_captured
from foreman.home import Home
from foreman.model.fleet.host import GET_BUBBLEWRAP, SandboxLevel
from foreman.sandbox import seccomp
from foreman.sandbox.confinement import Confinement
from foreman.sandbox.landlock import ruleset
from foreman.sandbox.sandbox import Sandbox, Site
from foreman.settings import Settings
from foreman.text import clip, one_line

_SECONDS = 60


def choose(home: Home, settings: Settings, environ: Mapping[str, str]) -> Confinement:
    confinement = Confinement(home, settings, environ)
    if not settings.sandbox:
        return confinement
    for level in (SandboxLevel.BUBBLEWRAP, SandboxLevel.LANDLOCK):
        confinement.level = level
        if not (problem := _missing(confinement) or _trial(confinement, home)):
            return confinement
        confinement.problems.append(problem)
    confinement.level = SandboxLevel.UNAVAILABLE
    return confinement


def why_unavailable(confinement: Confinement) -> str | None:
    if confinement.level != SandboxLevel.UNAVAILABLE:
        return None
    return (
        f"it cannot confine its agents: {', and '.join(dict.fromkeys(confinement.problems))}. "
        f"{GET_BUBBLEWRAP}, or use Linux 6.2 or later with Landlock on. Then start the host again. "
        "To let agents do all that this user can instead, set `sandbox = false` in config.toml."
    )


def _missing(confinement: Confinement) -> str | None:
    if not seccomp.is_supported():
        return "the sandbox needs Linux on x86-64 or arm64"
    if confinement.level == SandboxLevel.BUBBLEWRAP:
        return None if os.path.isfile(confinement.bubblewrap) else "bubblewrap is not installed"
    if (found := ruleset.abi()) < ruleset.OLDEST_ABI:
        return "the kernel's Landlock is too old" if found else "the kernel has no Landlock"
    return None


def _trial(confinement: Confinement, home: Home) -> str | None:
    with (
        tempfile.TemporaryDirectory(dir=home.run) as private,
        closing(Sandbox(confinement, lambda _: None)) as sandbox,
    ):
        try:
            command = Command(["/bin/sh", "-c", ":"], Path(private, "tmp"), {})
            command = sandbox.confine(command, Site(Path(private)))
            ran = run_captured(command, Lease(now() + 2 * _SECONDS), _SECONDS)
            said = ran.stderr_tail or f"exit {ran.exit_code}" if ran.exit_code else None
        except (OSError, LaunchFailed) as error:
            said = str(error)
    return said and f"{confinement.level} does not work here ({clip(one_line(said), 200)})"
