"""The Agent Client Protocol agents that the Foreman knows, and what the others must be told."""

import re
import shlex
from collections.abc import Sequence
from pathlib import PurePosixPath

from foreman.errors import BadInput

_PACKAGES = {"copilot": "@github/copilot", "gemini": "@google/gemini-cli"}


def known_agent(argv: Sequence[str]) -> str | None:
    """By its program's name, or by its package's, as after `npx` or `node`."""
    for name, package in _PACKAGES.items():
        in_package = re.compile(rf"{package}($|[@/])")
        if PurePosixPath(argv[0]).stem == name or any(map(in_package.search, argv)):
            return name
    return None


def true_vendor(vendor: str, command: str) -> str:
    """Each ACP agent has its own maker and its own bill, so it counts as a vendor of its own."""
    return f"acp {known_agent(shlex.split(command)) or command}" if vendor == "acp" else vendor


def check_command(argv: Sequence[str]) -> None:
    if "/" in argv[0] and not argv[0].startswith("/"):
        raise BadInput(
            f"Name {argv[0]} by its absolute path, or by its name on the hosts' PATH. "
            "A relative path would let a repository choose the agent."
        )
    if not (agent := known_agent(argv)):
        return
    flags = {word.partition("=")[0] for word in argv}
    if flags.isdisjoint(("--acp", "--experimental-acp")):
        raise BadInput(f"{agent} speaks the protocol only with --acp: --command '{agent} --acp'")
    if not flags.isdisjoint(("--model", "-m")):
        raise BadInput("Take the model out of --command, and give it with --model.")


def check_login(agent: str | None, pass_as: str | None, login_file: str | None) -> None:
    """For an Account that has a config directory."""
    if agent and (pass_as or login_file):
        raise BadInput(f"Where {agent} keeps its login is known. Give only --config-dir.")
    if not (agent or (pass_as and login_file)):
        raise BadInput(
            "For this agent, --config-dir needs --pass-as, the variable that names its directory, "
            "and --login-file, the file there that holds its login."
        )
    path = PurePosixPath(login_file or "login")
    if path.is_absolute() or ".." in path.parts or not path.name:
        raise BadInput("--login-file takes a path within the config directory, such as auth.json.")
