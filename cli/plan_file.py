"""Reading what a command was pointed at: a plan's bytes, and a repository."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import click

from foreman.api.generated import runs_pb2 as pb
from foreman.errors import BadInput

_FORMATS = {".yaml": "yaml", ".yml": "yaml", ".json": "json", ".jsonl": "json"}


format_option = click.option(
    "--format",
    "plan_format",
    type=click.Choice(["markdown", "md", "yaml", "json"], case_sensitive=False),
    help="The plan's format [by its extension, else Markdown].",
)


def read_plan_file(source: str, plan_format: str | None) -> pb.PlanFile:
    from foreman.model.plans.plan import MAX_BYTES, check_size

    path = Path(source)
    plan = pb.PlanFile(name="stdin")
    try:
        if source != "-" and path.is_dir():
            return _read_backlog(path.resolve())
        if source != "-":
            plan.name, plan.path = _text(path.name), path_of(path)
        with sys.stdin.buffer if source == "-" else open(source, "rb") as file:
            plan.content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"Cannot read the plan {source}: {error.strerror}.") from None
    check_size(len(plan.content))
    plan_format = "markdown" if plan_format == "md" else plan_format
    plan.format = plan_format or _FORMATS.get(path.suffix.lower(), "markdown")
    if (home := path.absolute().parent.parent).name == ".taskmaster":
        with suppress(OSError, ValueError, TypeError, KeyError):
            plan.tag = json.loads((home / "state.json").read_bytes())["currentTag"]
    return plan


def path_of(path: Path) -> str:
    """From the top of its checkout or, if it is in none, from the folder above its own."""
    whole = path.resolve() if path.is_dir() else path.absolute().parent.resolve() / path.name
    top = next((it for it in whole.parents if (it / ".git").exists()), whole.parent.parent)
    return _text(whole.relative_to(top).as_posix())


def _text(name: str) -> str:
    return name.encode(errors="replace").decode()


def _read_backlog(folder: Path) -> pb.PlanFile:
    """Backlog.md moves finished tasks from `tasks` to `completed`, beside it."""
    from foreman.model.plans.plan import check_size

    tasks = folder / "tasks" if (folder / "tasks").is_dir() else folder
    folders = [tasks, tasks.parent / "completed"] if tasks.name == "tasks" else [tasks]
    found = (file for it in folders if it.is_dir() for file in sorted(it.iterdir()))
    files = [file for file in found if file.suffix.lower() == ".md" and file.is_file()]
    check_size(sum(file.stat().st_size for file in files))
    return pb.PlanFile(
        name=_text(folder.name),
        format="folder",
        path=path_of(tasks),
        files=(pb.NearbyFile(path=_text(it.name), content=it.read_bytes()) for it in files),
    )


def repository_of(written: str | None) -> str:
    from foreman.model.repository import is_path

    start = Path()
    if written is None:
        written = _git("config", "--get", "remote.origin.url")
        # git reads a relative origin from the top of the checkout.
        start = Path(_git("rev-parse", "--show-toplevel"))
    if not written:
        raise BadInput("This directory is not a checkout with an origin. Name one with --repo URL.")
    if not is_path(written):
        return written
    path = (start / Path(written).expanduser()).resolve()
    if not path.is_dir():
        raise BadInput(f"The repository {path} does not exist. Give --repo a git URL or a path.")
    return str(path)


def _git(*args: str) -> str:
    try:
        return subprocess.run(["git", *args], capture_output=True, text=True).stdout.strip()
    except FileNotFoundError:
        raise BadInput("git is not on PATH, so name the repository with --repo URL.") from None
