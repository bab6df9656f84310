"""The outside tools that `make test` installs. None is ever taken from PATH."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"


def require(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed.")


def bare_environment(scratch):
    """Nothing of the developer's: a scratch home, and a PATH with no vendor CLI on it."""
    home, programs = scratch / "user", scratch / "bin"
    home.mkdir(parents=True, exist_ok=True)
    programs.mkdir(exist_ok=True)
    for name in ("git", "node"):
        if found := shutil.which(name):
            (programs / name).symlink_to(found)
    # These shadow any that the system has, until a test links in the pinned one.
    for name in ("claude", "codex", "opencode", "copilot", "gemini"):
        write_program(programs / name, f"echo 'no pinned {name} was linked' >&2; exit 127")
    return {"HOME": str(home), "PATH": f"{programs}:/usr/bin:/bin", "GIT_CONFIG_NOSYSTEM": "1"}


def pinned_cli(vendor):
    pinned = TOOLS / "node_modules" / ".bin" / vendor
    require(
        pinned.exists() and shutil.which("node"), f"The pinned {vendor} CLI (`make test`, with npm)"
    )
    return pinned


def pinned_program(name):
    pinned = TOOLS / "conda" / "bin" / name
    require(pinned.exists(), f"The pinned {name} (`make test`, with micromamba)")
    return pinned


def link_vendor(scratch, vendor):
    link = scratch / "bin" / vendor
    link.unlink()
    link.symlink_to(pinned_cli(vendor))


def vendor_options(vendor):
    """How `account add` names one of the pinned CLIs."""
    if vendor in ("copilot", "gemini"):
        return ["--vendor=acp", f"--command={vendor} --acp"]
    return [f"--vendor={vendor}"]


def write_program(path, script):
    path.unlink(missing_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path
