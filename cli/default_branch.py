"""What whoever submits should know of the default branch, as far as this machine can see it."""

from functools import partial
from pathlib import Path

from cli.checkout import git, is_origin
from foreman.errors import BadInput
from foreman.git.prompt_files import DIRECTORY, BadPromptFile, read_prompt_files
from foreman.model.repository import is_path

_USUAL_DEFAULTS = ("origin/HEAD", "origin/main", "origin/master")


def unpushed_recipe(repository: str) -> str | None:
    """A warning, if this checkout of `repository` has a recipe or a prompt that its default
    branch lacks."""
    top = Path(git("rev-parse", "--show-toplevel"))
    if not ((top / ".opsee").is_dir() and is_origin(repository)):
        return None
    from foreman.model.recipe.recipe import RECIPE_FILES

    prompts = (f"{DIRECTORY}/{it.name}" for it in sorted((top / DIRECTORY).glob("[!.]*")))
    names = [name for name in (*RECIPE_FILES, *prompts) if (top / name).is_file()]
    blobs = {name: git("-C", str(top), "hash-object", "--", name) for name in names}

    def lacking(default: str) -> list[str]:
        """A version that the branch has had is merely old here."""
        search = ("-C", str(top), "log", "-1", "--format=%H", "--ignore-missing", default)
        return [it for it in names if not git(*search, f"--find-object={blobs[it]}", "--", it)]

    # The remote is asked only if what was last fetched from it does not settle the matter.
    fetched = git("rev-list", "--no-walk=unsorted", "--ignore-missing", *_USUAL_DEFAULTS, "--")
    if not names or (fetched and not lacking(fetched.split()[0])):
        return None
    tips = [*git("ls-remote", "origin", "HEAD").split()[:1], *fetched.split()[:1]]
    default = next((tip for tip in tips if git("cat-file", "-t", tip)), None)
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
        where = git("rev-parse", "--show-toplevel")
        if not (Path(where, DIRECTORY).exists() and is_origin(repository)):
            return
        tip = git("ls-remote", "origin", "HEAD").partition("\t")[0]
    try:
        read_prompt_files(partial(git, "-C", where), tip)
    except BadPromptFile as error:
        raise BadInput(f"Nothing was started. On the default branch, {error}") from None


def pushed_path(file: Path, repository: str) -> str | None:
    """Its path in `repository`, if the default branch has it as it is here."""
    beside, name = partial(git, "-C", str(file.parent)), f"./{file.name}"
    path, top = beside("rev-parse", "--show-prefix") + file.name, ("rev-parse", "--show-toplevel")
    if is_path(repository):
        theirs = git("-C", repository, "rev-parse", "--verify", "--quiet", f"HEAD:{path}")
    elif is_origin(repository) and beside(*top) == git(*top):
        found = (beside("rev-parse", "--verify", "-q", f"{it}:{name}") for it in _USUAL_DEFAULTS)
        theirs = next(filter(None, found), "")
    else:
        return None
    return path if theirs and theirs == beside("hash-object", "--", name) else None
