"""A sandbox around a directory of the user's own, for the `debug` commands."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from foreman.errors import ForemanError
from foreman.git.runner import Git
from foreman.home import Home
from foreman.model.fleet.refusal import Refusal
from foreman.model.secrets.environment import untrusted_environment
from foreman.sandbox import levels
from foreman.sandbox.files import Files
from foreman.sandbox.sandbox import Sandbox, Site


@dataclass(frozen=True)
class Opened:
    sandbox: Sandbox
    site: Site
    env: dict[str, str]


@contextmanager
def by_hand(
    home: Home,
    directory: Path,
    key_variables: Collection[str],
    logins: Collection[Path],
    on_refusal: Callable[[Refusal], object],
) -> Iterator[Opened]:
    environ = dict(os.environ)
    confinement = levels.choose(home, home.settings(), environ)
    if problem := levels.why_unavailable(confinement):
        raise ForemanError(f"Nothing can run on this machine: {problem}")
    confinement.logins = frozenset(logins)
    # The same each time, so that a session can be resumed.
    private = home.path / "debug" / sha256(bytes(directory)).hexdigest()[:16]
    private.mkdir(parents=True, exist_ok=True)
    git, config = Git(private, environ), private / "agent-gitconfig"
    config.write_bytes(git.agent_config)
    env = untrusted_environment(environ, key_variables, confinement.pass_env)
    env |= {"GIT_CONFIG_GLOBAL": str(config), "PWD": str(directory)}
    site = Site(private, Files([config, *git.agent_files], [directory]))
    with closing(Sandbox(confinement, on_refusal)) as sandbox:
        yield Opened(sandbox, site, env)
