"""Reading what a command was pointed at: a plan's bytes, and a repository."""

import subprocess
import sys
from pathlib import Path

import click

from foreman.api.generated import runs_pb2 as pb
from foreman.errors import BadInput

_FORMATS = {".yaml": "yaml", ".yml": "yaml", ".json": "json"}


format_option = click.option(
    "--format",
    "plan_format",
    type=click.Choice(["markdown", "md", "yaml", "json"], case_sensitive=False),
    help="The plan's format [by its extension, else Markdown].",
)


def read_plan_file(source: str, plan_format: str | None) -> pb.PlanFile:
    from foreman.model.plans.plan import MAX_BYTES, check_size

    name = "stdin" if source == "-" else Path(source).name
    try:
        with sys.stdin.buffer if source == "-" else open(source, "rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"Cannot read the plan {source}: {error.strerror}.") from None
    check_size(len(content))
    plan_format = "markdown" if plan_format == "md" else plan_format
    return pb.PlanFile(
        content=content,
        format=plan_format or _FORMATS.get(Path(source).suffix.lower(), "markdown"),
        name=name,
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
