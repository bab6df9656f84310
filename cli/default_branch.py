"""What whoever submits should know of the default branch, as far as this machine can see it."""

import os
import subprocess
from functools import partial
from pathlib import Path

from cli.plan_file import repository_of
from foreman.errors import BadInput
from foreman.git.prompt_files import DIRECTORY, BadPromptFile, read_prompt_files
from foreman.model.repository import is_path, parse_repository

_PATIENCE_SECONDS = 5
_USUAL_DEFAULTS = ("origin/HEAD", "origin/main", "origin/master")


def unpushed_recipe(repository: str) -> str | None:
    """A warning, if this checkout of `repository` has a recipe or a prompt that its default
    branch lacks."""
    top = Path(_git("rev-parse", "--show-toplevel"))
    if not ((top / ".opsee").is_dir() and _is_origin(repository)):
        return None
    from foreman.model.recipe.recipe import RECIPE_FILES

    prompts = (f"{DIRECTORY}/{it.name}" for it in sorted((top / DIRECTORY).glob("[!.]*")))
    names = [name for name in (*RECIPE_FILES, *prompts) if (top / name).is_file()]
    blobs = {name: _git("-C", str(top), "hash-object", "--", name) for name in names}

    def lacking(default: str) -> list[str]:
        """A version that the branch has had is merely old here."""
        search = ("-C", str(top), "log", "-1", "--format=%H", "--ignore-missing", default)
        return [it for it in names if not _git(*search, f"--find-object={blobs[it]}", "--", it)]

    # The remote is asked only if what was last fetched from it does not settle the matter.
    fetched = _git("rev-list", "--no-walk=unsorted", "--ignore-missing", *_USUAL_DEFAULTS, "--")
    if not names or (fetched and not lacking(fetched.split()[0])):
        return None
    tips = [*_git("ls-remote", "origin", "HEAD").split()[:1], *fetched.split()[:1]]
    default = next((tip for tip in tips if _git("cat-file", "-t", tip)), None)
    if not (default and (missing := lacking(default))):
        return None
    if missing[0] not in RECIPE_FILES:
        return f"This checkout's {missing[0]} is not used until it is on the default branch."
    return (
        f"This checkout has a Run Recipe, {missing[0]}, that the default branch lacks. Only the "
        "default branch's recipe is used, so push it there. Work in review is then rechecked."
    )


def refuse_bad_prompts(repository: str) -> None:
    """It fetches nothing. What it cannot see, a host finds before the first turn."""
    if is_path(repository):
        where, tip = repository, "HEAD"
    else:
        where = _git("rev-parse", "--show-toplevel")
        if not (Path(where, DIRECTORY).exists() and _is_origin(repository)):
            return
        tip = _git("ls-remote", "origin", "HEAD").partition("\t")[0]
    try:
        read_prompt_files(partial(_git, "-C", where), tip)
    except BadPromptFile as error:
        raise BadInput(f"Nothing was started. On the default branch, {error}") from None


def pushed_path(file: Path, repository: str) -> str | None:
    """Its path in `repository`, if the default branch has it as it is here."""
    git, name = partial(_git, "-C", str(file.parent)), f"./{file.name}"
    path = git("rev-parse", "--show-prefix") + file.name
    if is_path(repository):
        theirs = _git("-C", repository, "rev-parse", "--verify", "--quiet", f"HEAD:{path}")
    elif _is_origin(repository) and git("rev-parse", "--show-toplevel") == _git(
        "rev-parse", "--show-toplevel"
    ):
        found = (git("rev-parse", "--verify", "--quiet", f"{it}:{name}") for it in _USUAL_DEFAULTS)
        theirs = next(filter(None, found), "")
    else:
        return None
    return path if theirs and theirs == git("hash-object", "--", name) else None


def _is_origin(repository: str) -> bool:
    try:
        return (
            parse_repository(repository).identity == parse_repository(repository_of(None)).identity
        )
    except BadInput:
        return False


def _git(*args: str) -> str:
    """Empty if it fails. With no terminal, it cannot stop to ask for a password."""
    try:
        return subprocess.run(
            ["git", *args],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=_PATIENCE_SECONDS,
            start_new_session=True,
            env=os.environ | {"GIT_TERMINAL_PROMPT": "0"},
        ).stdout.strip()
    except (OSError, subprocess.TimeoutExpired):
        return ""
