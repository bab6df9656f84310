"""pre-commit's hooks may rewrite any file, so those that are known are run without it."""

import re
import shlex
from collections.abc import Iterator

from foreman.onboarding.detect.folder import Folder, listed, table

_HOOKS = {
    "ruff": "ruff check",
    "ruff-check": "ruff check",
    "ruff-format": "ruff format",
    "black": "black",
    "isort": "isort",
    "flake8": "flake8",
}


def hooks(folder: Folder) -> Iterator[str]:
    """A script for each. One that is kept from some files would fail on those, and is left out."""
    config = folder.document(".pre-commit-config.yaml")
    for repository in map(table, listed(config.get("repos"))):
        version = re.fullmatch(r"v?(\d+(?:\.\d+)+)", str(repository.get("rev")))
        for hook in map(table, listed(repository.get("hooks"))):
            is_own = hook.get("language") in ("system", "script", "unsupported")
            if is_own and hook.get("pass_filenames") == "false" and "stages" not in hook:
                yield f"{hook.get('entry')} {shlex.join(map(str, listed(hook.get('args'))))}"
                continue
            line = _HOOKS.get(str(hook.get("id")))
            if not line or {"files", "exclude", "stages"} & {*hook, *config}:
                continue
            package = line.split()[0] + (f"=={version[1]}" if version else "")
            wanted = (package, *map(str, listed(hook.get("additional_dependencies"))))
            arguments = shlex.join([*map(str, listed(hook.get("args"))), "."])
            yield f"pip install {shlex.join(wanted)}\n{line} {arguments}"
